package command_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// numbered returns a member that is long enough for a page to hold only some dozens.
func numbered(i int) string { return fmt.Sprintf("%040d", i) }

// addNumbered adds every step-th member from one number up to another.
func addNumbered(t *testing.T, c *servertest.Client, key string, from, to, step int) {
	args := []any{"SADD", key}
	for i := from; i < to; i += step {
		args = append(args, numbered(i))
	}
	require.Equal(t, fmt.Sprintf(":%d\r\n", len(args)-2), c.Do(args...))
}

// numbersIn returns the strings of a reply, which must all be numbers.
func numbersIn(t *testing.T, reply string) (numbers []int) {
	for line := range strings.FieldsSeq(reply) {
		if line[0] != '*' && line[0] != '$' {
			n, err := strconv.Atoi(line)
			require.NoError(t, err, "%.200s", reply)
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func coldSetReads(t *testing.T, c *servertest.Client, request, want string) int64 {
	c.Do("TIER", "DEMOTEALL")
	before := c.InfoInt("tier_page_reads")
	converse(t, c, request, want)
	return c.InfoInt("tier_page_reads") - before
}

func TestLargeColdSets(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c := servertest.Start(t).Dial()
	addNumbered(t, c, "even", 0, 120_000, 2)
	addNumbered(t, c, "third", 0, 120_000, 3)
	addNumbered(t, c, "few", 0, 4, 1)
	for request, want := range map[string]string{
		"SISMEMBER even " + numbered(8): "1", "SINTERCARD 2 even few": "2", "SDIFFSTORE d few even": "2", "ZINTERSTORE d 2 even few": "2",
	} {
		reads := coldSetReads(t, c, request, want)
		require.True(t, reads > 0 && reads <= 12, "%s read %d pages", request, reads)
	}
	for request, want := range map[string]string{
		"SUNIONSTORE d even third few": "80001", "SINTERSTORE d even third": "20000", "SDIFFSTORE d even third few": "39999",
		"SDIFFSTORE d third even": "20000", "ZUNIONSTORE d 2 even third": "80000", "ZDIFFSTORE d 2 even third": "40000",
	} {
		require.Greater(t, coldSetReads(t, c, request, want), int64(100))
	}
	require.Len(t, numbersIn(t, c.Do("SUNION", "even", "third")), 80_000)
	ranked := numbersIn(t, c.Do("ZUNION", 2, "even", "third"))
	require.IsIncreasing(t, ranked[:60_000])
	require.Equal(t, []int{0, 6}, ranked[60_000:60_002])

	converse(t, c, "SDIFFSTORE even even third", "40000")
	popped := numbersIn(t, c.Do("SPOP", "even", 39_990))
	converse(t, c, "OBJECT ENCODING even", `"listpack"`)
	seen := map[int]bool{}
	for _, n := range append(popped, numbersIn(t, c.Do("SMEMBERS", "even"))...) {
		seen[n] = true
	}
	require.Len(t, seen, 40_000)
	requireSoundPages(t, c)
}

func TestAlgebraOfManyKeys(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c := servertest.Start(t).Dial()
	const inputs = 2000
	keys := ""
	for i := range inputs {
		key := fmt.Sprint("s", i)
		addNumbered(t, c, key, i, i+1, 1)
		addNumbered(t, c, key, inputs, inputs+2+i%50/49*200, 1) // every fiftieth is a tree
		keys += " " + key
	}
	addNumbered(t, c, "all", 0, 5000, 1)
	c.Do("TIER", "DEMOTEALL")
	converse(t, c,
		"SUNIONSTORE d"+keys, "2202", "SINTERSTORE d"+keys, "2", "SDIFFSTORE d all"+keys, "2798",
		"ZUNIONSTORE d 2000"+keys, "2202", "ZSCORE d "+numbered(inputs), `"2000"`, "ZSCORE d "+numbered(inputs+100), `"40"`)
	requireSoundPages(t, c)
}

func TestSmoveIsAtomicForSunionstore(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	c, mover := server.Dial(), server.Dial()
	addNumbered(t, c, "a", 0, 3000, 1)
	addNumbered(t, c, "b", 3000, 6000, 1)
	for round := range 30 {
		c.Do("TIER", "DEMOTEALL")
		var moves strings.Builder
		for i := round * 50; i < (round+1)*50; i++ {
			moves.WriteString(servertest.Request("SMOVE", "a", "b", numbered(i)) + servertest.Request("SMOVE", "b", "a", numbered(3000+i)))
		}
		mover.Send(moves.String())
		converse(t, c, "SUNIONSTORE d a b", "6000", "SINTERCARD 2 a b", "0", "SUNIONSTORE d a b", "6000")
		for range 100 {
			require.Equal(t, ":1\r\n", mover.Receive())
		}
	}
	require.Greater(t, c.InfoInt("tier_page_reads"), int64(300))
	requireSoundPages(t, c)
}

// requireEven fails a fair choice about once in a hundred million times.
func requireEven(t *testing.T, picks []int, members int) {
	counts, expected, chiSquared := make([]float64, members), float64(len(picks))/float64(members), 0.0
	for _, n := range picks {
		counts[n]++
	}
	for _, count := range counts {
		chiSquared += (count - expected) * (count - expected) / expected
	}
	require.Less(t, chiSquared, float64(members)+7*math.Sqrt(2*float64(members)))
}

func TestRandomMembersAreFair(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	const members, total = 600, 24_000
	c := servertest.Start(t).Dial()
	addNumbered(t, c, "s", 0, members, 1)
	for _, how := range []struct {
		name  string
		count int
	}{{"SRANDMEMBER", -total}, {"SRANDMEMBER", 10}, {"SRANDMEMBER", 150}, {"SPOP", 10}, {"SPOP", 150}} {
		var picks []int
		for len(picks) < total {
			some := numbersIn(t, c.Do(how.name, "s", how.count))
			require.Len(t, some, max(how.count, -how.count))
			picks = append(picks, some...)
			args, distinct := []any{"SADD", "s"}, map[int]bool{}
			for _, n := range some {
				args, distinct[n] = append(args, numbered(n)), true
			}
			require.True(t, how.count < 0 || len(distinct) == how.count)
			if how.name == "SPOP" {
				require.Equal(t, fmt.Sprintf(":%d\r\n", how.count), c.Do(args...))
			}
		}
		requireEven(t, picks, members)
	}
}

func TestRandomMembersDoNotFavourMemory(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c := servertest.Start(t).Dial()
	addNumbered(t, c, "s", 0, 2000, 1)
	const rounds = 100
	warmPicks := 0
	for range rounds {
		c.Do("TIER", "DEMOTEALL")
		warm := map[int]bool{}
		for _, n := range numbersIn(t, c.Do("SSCAN", "s", 0, "COUNT", 500))[1:] {
			warm[n] = true
		}
		if warm[numbersIn(t, c.Do("SRANDMEMBER", "s"))[0]] {
			warmPicks++
		}
	}
	require.Less(t, warmPicks, rounds*55/100, "a quarter of the members were in memory")
}

func TestSpopIsLoggedAsItsEffect(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	c := server.Dial()
	addNumbered(t, c, "paged", 0, 1000, 1)
	addNumbered(t, c, "packed", 0, 100, 1)
	converse(t, c, "SADD ints 1 2 3 4 5 6 7 8 9 10 11 12", "12")
	for key, count := range map[string]int{"paged": 300, "packed": 70, "ints": 5} {
		require.Len(t, numbersIn(t, c.Do("SPOP", key)+c.Do("SPOP", key, count)), 1+count)
	}
	require.Equal(t, dump(t, c), dump(t, servertest.Start(t, "--dir", copyOfLiveFolder(t, server)).Dial()))
}

func TestEndlessRandomReplyHoldsNoLock(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	c, greedy := server.Dial(), server.Dial()
	converse(t, c, "SADD s a", "1")
	greedy.Send(servertest.Request("SRANDMEMBER", "s", -1<<62))
	_, err := greedy.Conn.Read(make([]byte, 1))
	require.NoError(t, err)
	converse(t, c, "SADD s b", "1")
	greedy.Close()
}

func TestSscanWhileTheSetChanges(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	c := server.Dial()
	const staying, passing = 3000, 400
	addNumbered(t, c, "s", 0, staying, 1)
	seen := make([]int, staying)
	for cursor, call := 0, 0; call == 0 || cursor != 0; call++ {
		reply := numbersIn(t, c.Do("SSCAN", "s", cursor, "COUNT", 100))
		require.Less(t, len(reply), 110)
		cursor = reply[0]
		for _, n := range reply[1:] {
			if n < staying {
				seen[n]++
			}
		}
		from := staying + call/4*passing
		switch call % 4 {
		case 0:
			addNumbered(t, c, "s", from, from+passing, 1)
		case 1:
			c.Do("TIER", "DEMOTEALL")
		case 2:
			addNumbered(t, c, "gone", from, from+passing, 1)
			c.Do(append([]any{"SREM", "s"}, words(t, strings.Trim(say(t, c, "SPOP gone 1000"), "[]"))...)...)
		}
		if call == 10 {
			server.Restart()
			c = server.Dial()
		}
	}
	for n, times := range seen {
		require.Equal(t, 1, times, "member %d", n)
	}
}
