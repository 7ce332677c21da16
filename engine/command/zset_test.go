package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// addInBulk sends a command with the arguments for each of n members, a thousand at a time.
func addInBulk(t *testing.T, c *servertest.Client, command, key string, n int, member func(i int) []any) {
	for start := 0; start < n; start += 1000 {
		args := []any{command, key}
		for i := start; i < start+1000; i++ {
			args = append(args, member(i)...)
		}
		require.Equal(t, ":1000\r\n", c.Do(args...))
	}
}

// ladder starts a server with the set z, in which the member m<i> has the score i.
func ladder(t *testing.T, n int) *servertest.Client {
	t.Parallel()
	c := servertest.Start(t).Dial()
	addInBulk(t, c, "ZADD", "z", n, func(i int) []any { return []any{i, fmt.Sprint("m", i)} })
	return c
}

func TestColdZSetReadsFewPages(t *testing.T) {
	servertest.AboutVolume(t)
	c := ladder(t, 50_000)
	// Each tree has three levels.
	for _, step := range []struct {
		request, reply string
		pages          int64
	}{
		{"ZCARD z", "50000", 0},
		{"ZSCORE z m31000", `"31000"`, 3},
		{"ZRANK z m31000", "31000", 6},
		{"ZREVRANGE z 0 3", `["m49999" "m49998" "m49997" "m49996"]`, 4},
		{"ZRANGE z 25000 25001", `["m25000" "m25001"]`, 4},
		{"ZCOUNT z 100 (45000", "44900", 5},
		{"ZRANGEBYSCORE z 100 45000 LIMIT 20000 1", `["m20100"]`, 7},
		{"ZADD z CH 40000.5 m100", "1", 9},
		{"ZPOPMIN z", `["m0" "0"]`, 6},
		{"ZREMRANGEBYSCORE z -inf inf", "49999", 5},
	} {
		say(t, c, "TIER DEMOTEALL")
		before := c.InfoInt("tier_page_reads")
		require.Equal(t, step.reply, say(t, c, step.request))
		reads := c.InfoInt("tier_page_reads") - before
		require.LessOrEqual(t, reads, step.pages, step.request)
		require.Equal(t, step.pages > 0, reads > 0, step.request)
	}
	requireSoundPages(t, c)
}

func TestColdZSetRanges(t *testing.T) {
	servertest.AboutVolume(t)
	c := ladder(t, 30_000)
	for _, step := range [][2]string{
		{"ZRANGESTORE copy z 0 -1", "30000"},
		{"ZREMRANGEBYRANK z 10000 19999", "10000"},
		{"ZMSCORE z m9999 m10000 m19999 m20000", `["9999" nil nil "20000"]`},
		{"ZREMRANGEBYSCORE z 100 (29900", "19800"},
		{"ZMSCORE z m99 m100 m29899 m29900", `["99" nil nil "29900"]`},
		{"ZRANK z m29900", "100"},
		{"ZRANK copy m29900", "29900"},
	} {
		say(t, c, "TIER DEMOTEALL")
		require.Equal(t, step[1], say(t, c, step[0]), step[0])
	}

	scanned, calls := map[string]bool{}, 0
	for cursor := "0"; cursor != "0" || calls == 0; calls++ {
		fields := strings.Fields(strings.NewReplacer("[", "", "]", "", `"`, "").Replace(say(t, c, "ZSCAN z "+cursor)))
		for cursor, fields = fields[0], fields[1:]; len(fields) > 0; fields = fields[2:] {
			require.Equal(t, "m"+fields[1], fields[0])
			scanned[fields[0]] = true
		}
	}
	require.Len(t, scanned, 200)
	require.Greater(t, calls, 10)

	want := []any{}
	for i := 29_999; i >= 0; i-- {
		want = append(want, fmt.Sprint("m", i), i)
	}
	array := servertest.Request(want...)
	require.True(t, array == c.Do("ZREVRANGE", "copy", 0, -1, "WITHSCORES"), "ZREVRANGE")
	require.Equal(t, unordered(array, 2), unordered(c.Do("ZRANDMEMBER", "copy", 30_000, "WITHSCORES"), 2))
	say(t, c, "TIER DEMOTEALL")
	require.True(t, array == c.Do("ZPOPMAX", "copy", 40_000), "ZPOPMAX")
	requireSoundPages(t, c)
}

func TestCappedZSetDoesNotGrow(t *testing.T) {
	servertest.AboutVolume(t)
	c := ladder(t, 1000)
	// Newcomers land all over the set, and push out the highest.
	round := func(n int) (size int) {
		var requests [][]any
		for i := n * 2000; i < (n+1)*2000; i++ {
			requests = append(requests, []any{"ZADD", "z", i*7919%500 - i, fmt.Sprintf("n%06d", i)}, []any{"ZREMRANGEBYRANK", "z", 500, -1})
		}
		c.Pipeline(requests)
		require.Equal(t, "500", say(t, c, "ZCARD z"))
		_, err := fmt.Sscan(say(t, c, "MEMORY USAGE z"), &size)
		require.NoError(t, err)
		return size
	}
	first := round(0)
	for n := 1; n < 15; n++ {
		require.Less(t, round(n), first*11/10)
	}
	say(t, c, "TIER DEMOTEALL")
	before := c.InfoInt("tier_page_reads")
	say(t, c, "ZRANGE z 0 -1")
	say(t, c, "ZSCAN z 0 COUNT 1000")
	require.Less(t, c.InfoInt("tier_page_reads")-before, int64(20))
	requireSoundPages(t, c)
}

func TestBlockedZSetPops(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c := s.Dial()
	steps := [][2]string{
		{"BZPOPMIN other z 0", `["z" "a" "1"]`},
		{"BZMPOP 0 2 other z MAX COUNT 2", `["z" [["d" "4"] ["c" "3"]]]`},
		{"BZPOPMAX z 0", `["z" "b" "2"]`},
	}
	var waiters []*servertest.Client
	for i, step := range steps {
		waiters = append(waiters, s.Dial())
		waiters[i].Send(step[0] + "\r\n")
		servertest.WaitFor(t, "the client to block", func() bool { return c.InfoInt("blocked_clients") == int64(i+1) })
	}
	require.Equal(t, "OK", say(t, c, "SET other text"))
	require.Equal(t, "1", say(t, c, "DEL other"))
	require.Equal(t, "4", say(t, c, "ZADD z 1 a 2 b 3 c 4 d"))
	for i, step := range steps {
		require.Equal(t, step[1], readable([]any{""}, waiters[i].Receive()))
	}
	require.Equal(t, "0", say(t, c, "EXISTS z"))
	require.Subset(t, loggedCommands(t, s), []string{"ZPOPMIN z", "ZPOPMAX z 2", "ZPOPMAX z"})
}

func TestGeoSearchOfManyColdPlaces(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c := servertest.Start(t).Dial()
	// The places lie along the equator, and their names are too much to sort in memory.
	const n = 20_000
	name := func(i int) string { return fmt.Sprintf("%0200d", i) }
	addInBulk(t, c, "GEOADD", "g", n, func(i int) []any { return []any{fmt.Sprint(float64(i) / 1000), 0, name(i)} })
	var names []any
	for i := range n {
		names = append(names, name(n-1-i))
	}
	say(t, c, "TIER DEMOTEALL")
	search := func(line string) string { return c.Do(words(t, line)...) }
	require.True(t, servertest.Request(names...) == search("GEOSEARCH g FROMLONLAT 21 0 BYRADIUS 3000 km ASC"))
	require.Equal(t, servertest.Request(names[:3]...), search("GEORADIUS g 0 0 3000 km DESC COUNT 3"))
	require.Equal(t, unordered(servertest.Request(names...), 1), unordered(search("GEORADIUS_RO g 0 0 3000 km"), 1))
	require.Equal(t, ":20000\r\n", search("GEOSEARCHSTORE g g FROMLONLAT 21 0 BYBOX 6000 1 km STOREDIST"))
	require.True(t, servertest.Request(names...) == search("ZRANGE g 0 -1"))
	requireSoundPages(t, c)
}
