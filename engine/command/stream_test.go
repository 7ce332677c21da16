package command_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// addEntries appends the entries 1-0 to last-0.
func addEntries(t *testing.T, c *servertest.Client, last int, options ...any) {
	for from := 1; from <= last; from += 1000 {
		var adds [][]any
		for i := from; i <= min(last, from+999); i++ {
			adds = append(adds, append(append([]any{"XADD", "s"}, options...), i, "text", fmt.Sprintf("%040d", i)))
		}
		for i, reply := range c.Pipeline(adds) {
			require.Equal(t, servertest.Bulk(fmt.Sprint(from+i, "-0")), reply)
		}
	}
}

// entriesReply is the reply that holds such entries, in either direction, but for one.
func entriesReply(from, to, without int) string {
	var body strings.Builder
	n, step := 0, min(max(to-from, -1), 1)
	for i := from; i != to+step; i += step {
		if i != without {
			n++
			fmt.Fprint(&body, "*2\r\n", servertest.Bulk(fmt.Sprint(i, "-0")), servertest.Request("text", fmt.Sprintf("%040d", i)))
		}
	}
	return fmt.Sprint("*", n, "\r\n", body.String())
}

// requireFewPages runs a command on cold data.
func requireFewPages(t *testing.T, c *servertest.Client, line, want string, most int64) {
	c.Do("TIER", "DEMOTEALL")
	before := c.InfoInt("tier_page_reads")
	require.Equal(t, want, say(t, c, line))
	read := c.InfoInt("tier_page_reads") - before
	require.True(t, read > 0 && read <= most, "%s read %d pages", line, read)
}

func TestLongStream(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c := servertest.Start(t).Dial()
	addEntries(t, c, 40_000)
	for _, without := range []int{0, 5000} {
		c.Do("XDEL", "s", without)
		c.Do("TIER", "DEMOTEALL")
		require.True(t, entriesReply(1, 40_000, without) == c.Do("XRANGE", "s", "-", "+"))
		require.True(t, entriesReply(30_001, 17, without) == c.Do("XREVRANGE", "s", 30_001, 17))
		require.True(t, entriesReply(7000, 15_999, 0) == c.Do("XRANGE", "s", 7000, "+", "COUNT", 9000))
		require.True(t, "*1\r\n*2\r\n$1\r\ns\r\n"+entriesReply(11, 40_000, without) == c.Do("XREAD", "STREAMS", "s", 10))
	}
	requireFewPages(t, c, "XRANGE s 20000 + COUNT 1", fmt.Sprintf(`[["20000-0" ["text" "%040d"]]]`, 20_000), 4)
	requireFewPages(t, c, "XTRIM s MINID 20001", "19999", 40)
	requireFewPages(t, c, "XTRIM s MAXLEN 1000", "19000", 40)
	require.True(t, entriesReply(39_001, 40_000, 0) == c.Do("XRANGE", "s", "-", "+"))
	requireSoundPages(t, c)
}

func TestLongTrimsAgreeWithValkey(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	var transcripts [2][]string
	for i, s := range []*servertest.Server{servertest.Peer(t, smallLimits...), servertest.Start(t, smallLimits...)} {
		c := s.Dial()
		addEntries(t, c, 3000)
		for _, line := range []string{
			"XTRIM s MAXLEN ~ 0", "XTRIM s MAXLEN ~ 0 LIMIT 103", "XTRIM s MINID ~ 703", "XDEL s 750 801 802 803 804 1100",
			"XTRIM s MAXLEN ~ 2001", "XTRIM s MINID 1303", "XTRIM s MAXLEN 1501", "XDEL s 3000 2999 2998 2997 2996",
			"XADD s 3001 a b", "XTRIM s MAXLEN ~ 1001 LIMIT 0", "XTRIM s MINID 9999",
		} {
			transcripts[i] = append(transcripts[i], line, say(t, c, line), say(t, c, "XLEN s"), say(t, c, "XRANGE s - + COUNT 1"))
		}
	}
	require.Equal(t, transcripts[0], transcripts[1])
}

func TestCappedStreamStaysSmall(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	for _, sign := range []string{"=", "~"} {
		c := servertest.Start(t, "--stream-node-max-entries", "0", "--stream-node-max-bytes", "0").Dial()
		addEntries(t, c, 20_000, "MAXLEN", sign, 500)
		require.Regexp(t, `"radix-tree-keys" [23] `, say(t, c, "XINFO STREAM s"))
		require.True(t, entriesReply(20_000, 19_501, 0) == c.Do("XREVRANGE", "s", "+", "-", "COUNT", 500))
		require.Regexp(t, `^\["pages" \d `, say(t, c, "TIER CHECK"))
	}
}

func TestLongPendingLists(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	s := servertest.Start(t)
	c := s.Dial()
	addEntries(t, c, 20_000)
	c.Do("XGROUP", "CREATE", "s", "g", 0)
	c.Do("TIER", "DEMOTEALL")
	for _, id := range []string{">", "0"} {
		require.True(t, "*1\r\n*2\r\n$1\r\ns\r\n"+entriesReply(1, 20_000, 0) == c.Do("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", id))
	}
	require.True(t, strings.HasPrefix(say(t, c, "XAUTOCLAIM s g bob 0 1001 COUNT 5000 JUSTID"), `["6001-0" ["1001-0" `))

	replayed := servertest.Start(t, "--dir", copyOfLiveFolder(t, s)).Dial()
	everything := []any{"XINFO", "STREAM", "s", "FULL", "COUNT", 0}
	require.True(t, withoutStreamTimes(everything, c.Do(everything...)) == withoutStreamTimes(everything, replayed.Do(everything...)))

	requireFewPages(t, c, "XPENDING s g", `[20000 "1-0" "20000-0" [["ann" "15000"] ["bob" "5000"]]]`, 20)
	requireFewPages(t, c, "XACK s g 15000", "1", 10)
	require.Equal(t, "5000", say(t, c, "XGROUP DELCONSUMER s g bob"))
	require.Equal(t, `[14999 "1-0" "20000-0" [["ann" "14999"]]]`, say(t, c, "XPENDING s g"))
	requireFewPages(t, c, "XGROUP DESTROY s g", "1", 20)
	requireSoundPages(t, c)
}

func TestStreamEffectsAndTimes(t *testing.T) {
	t.Parallel()
	var clock atomic.Int64
	s := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(clock.Load()) }})
	c := s.Dial()
	var want []string
	for _, step := range []struct {
		at               int64
		request, effects string
	}{
		{1000, "XGROUP CREATE s g $ MKSTREAM", "XGROUP CREATE s g $ MKSTREAM"},
		{1000, "XREADGROUP GROUP g ann STREAMS s >", "XGROUP CREATECONSUMER s g ann"},
		{1000, "XADD s * a 1", "XADD s 1000-0 a 1"},
		{1000, "XADD s NOMKSTREAM MAXLEN ~ 1 LIMIT 500 * a 2", "XADD s MAXLEN 2 1000-1 a 2"},
		{2000, "XREADGROUP GROUP g ann STREAMS s >",
			"XCLAIM s g ann 0 1000-0 1000-1 TIME 2000 RETRYCOUNT 1 FORCE JUSTID,XGROUP SETID s g 1000-1 ENTRIESREAD 2"},
		{2000, "XTRIM s MINID 1000-1", "XTRIM s MINID 1000-1"},
		{2000, "XTRIM s MAXLEN 5", ""},
		{2400, "XCLAIM s g ann 500 1000-1", ""},
		{2500, "XAUTOCLAIM s g ann 500 -", "XACK s g 1000-0,XCLAIM s g ann 0 1000-1 TIME 2500 RETRYCOUNT 2 FORCE JUSTID"},
		{3000, "XREADGROUP GROUP g ann STREAMS s >", ""},
		{3100, "SET after 1", "SET after 1"},
	} {
		clock.Store(step.at)
		require.NotRegexp(t, "^-", say(t, c, step.request))
		want = append(want, strings.FieldsFunc(step.effects, func(r rune) bool { return r == ',' })...)
	}
	require.Equal(t, want, loggedCommands(t, s))
	require.Equal(t, `[["name" "ann" "pending" 1 "idle" 100 "inactive" 600]]`, say(t, c, "XINFO CONSUMERS s g"))
	require.Equal(t, `[["1000-1" "ann" 600 2]]`, say(t, c, "XPENDING s g IDLE 600 - + 9"))

	// A change that is not logged still reaches the disk tier, though the log has not grown.
	c.Do("TIER", "DEMOTEALL")
	say(t, c, "XREADGROUP GROUP g ann STREAMS s >")
	c.Do("TIER", "DEMOTEALL")
	s.Restart()
	c = s.Dial()
	require.Equal(t, `[["name" "ann" "pending" 1 "idle" 0 "inactive" 600]]`, say(t, c, "XINFO CONSUMERS s g"))
	requireSoundPages(t, c)
}

// blockedReaders sends each line from a new client, and waits for it to block before the next.
func blockedReaders(t *testing.T, s *servertest.Server, lines ...string) (readers []*servertest.Client) {
	observer := s.Dial()
	for i, line := range lines {
		readers = append(readers, s.Dial())
		readers[i].Send(servertest.Request(words(t, line)...))
		servertest.WaitFor(t, "the reader to block", func() bool { return observer.InfoInt("blocked_clients") == int64(i+1) })
	}
	return readers
}

func nextRead(c *servertest.Client) string { return readable([]any{"XREAD"}, c.Receive()) }

func TestBlockedStreamReaders(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c := s.Dial()
	say(t, c, "XADD s 1 a b")
	say(t, c, "XGROUP CREATE s g $")
	say(t, c, "XGROUP CREATE s h $")
	const each = 10
	var lines []string
	for i := range each {
		lines = append(lines, "XREAD BLOCK 0 STREAMS other s $ $", fmt.Sprint("XREADGROUP GROUP g c", i, " BLOCK 0 STREAMS s >"))
	}
	readers := blockedReaders(t, s, append(lines, "XREADGROUP GROUP h c BLOCK 0 STREAMS s >", "XREAD BLOCK 0 STREAMS s 6")...)
	c.Do("TIER", "DEMOTEALL")
	var adds [][]any
	for i := range each {
		adds = append(adds, []any{"XADD", "s", 2 + i, "a", "b"})
	}
	c.Pipeline(adds)
	entry := func(time int) string { return fmt.Sprintf(`[["s" [["%d-0" ["a" "b"]]]]]`, time) }
	for i := range each {
		require.Equal(t, entry(2), nextRead(readers[2*i]))
		require.Equal(t, entry(2+i), nextRead(readers[2*i+1]), "consumers are served in order of arrival")
	}
	require.Equal(t, entry(2), nextRead(readers[2*each]))
	require.Equal(t, entry(7), nextRead(readers[2*each+1]))
	requireSoundPages(t, c)
}

func TestBlockedReadersOfAChangedKey(t *testing.T) {
	t.Parallel()
	const noGroup = "-NOGROUP No such key 's' or consumer group 'g' in XREADGROUP with GROUP option"
	s := servertest.Start(t)
	c := s.Dial()
	for change, want := range map[string]string{
		"DEL s": noGroup, "XGROUP DESTROY s g": noGroup, "FLUSHALL": noGroup, "SWAPDB 0 1": noGroup, "RENAME other s": noGroup,
		"SET s text":         "-WRONGTYPE Operation against a key holding the wrong kind of value",
		"XGROUP SETID s g 0": `[["s" [["1-0" ["a" "b"]]]]]`,
	} {
		for _, line := range []string{"FLUSHALL", "XADD s 1 a b", "XGROUP CREATE s g $", "XADD other 1 a b", "XGROUP CREATE other h $"} {
			say(t, c, line)
		}
		readers := blockedReaders(t, s, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XREAD BLOCK 0 STREAMS s $")
		say(t, c, change)
		require.Equal(t, want, nextRead(readers[0]), change)

		// A plain reader waits on, for whichever stream comes to have the key.
		for _, line := range []string{"SELECT 2", "XADD s 2 c d", "SWAPDB 0 2", "SELECT 0"} {
			say(t, c, line)
		}
		require.Equal(t, `[["s" [["2-0" ["c" "d"]]]]]`, nextRead(readers[1]), change)
	}
}
