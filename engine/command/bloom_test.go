package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// numberedItems is a request with the items from one number up to another.
func numberedItems(name, key string, from, to int) []any {
	request := []any{name, key}
	for i := from; i < to; i++ {
		request = append(request, fmt.Sprint("item", i))
	}
	return request
}

func TestBloomErrorRateHolds(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c := servertest.Start(t).Dial()
	const strangers = 100_000
	for i, f := range []struct {
		rate            float64
		options         string
		items, subCount int
	}{
		{0.01, "100", 51_000, 9},
		{0.02, "20 EXPANSION 1", 1000, 50},
		{0.25, "1", 20_000, 15},
		{0.001, "1000 EXPANSION 10", 110_000, 3},
		{0.01, "100000 NONSCALING", 100_000, 1},
		{0.25, "50000 NONSCALING", 50_000, 1},
		{0.01, "100 NONSCALING", 100, 1},
	} {
		key := fmt.Sprint("f", i)
		converse(t, c, fmt.Sprint("BF.RESERVE ", key, " ", f.rate, " ", f.options), "OK")
		require.NotContains(t, c.Do(numberedItems("BF.MADD", key, 0, f.items)...), "-ERR")
		converse(t, c, "BF.INFO "+key+" FILTERS", fmt.Sprint([]int{f.subCount}))
		require.Equal(t, f.items, strings.Count(c.Do(numberedItems("BF.MEXISTS", key, 0, f.items)...), ":1"), "%v", f)
		mistaken := strings.Count(c.Do(numberedItems("BF.MEXISTS", key, -strangers, 0)...), ":1")
		t.Logf("%v: measured %v", f, float64(mistaken)/strangers)
		require.LessOrEqual(t, float64(mistaken)/strangers, f.rate, "%v", f)
	}
	requireSoundPages(t, c)
}

func TestBloomIsTheSameEverywhere(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	fill := func(s *subject) (replies []string) {
		converse(t, s.client, "BF.RESERVE f 0.1 500", "OK")
		for i := range 30 {
			s.disturb()
			replies = append(replies, s.client.Do(numberedItems("BF.MADD", "f", i*900, i*900+1000)...))
		}
		return replies
	}
	describe := func(c *servertest.Client) string {
		requireSoundPages(t, c)
		return c.Do("BF.INFO", "f") + c.Do(numberedItems("BF.MEXISTS", "f", 20_000, 40_000)...)
	}
	hot := newSubject(t, tiering{}, servertest.Start(t))
	replies, want := fill(hot), describe(hot.client)
	for _, how := range []tiering{{demoteEvery: 1, restartEvery: 8}, {demoteEvery: 20}, {}} {
		s := newSubject(t, how, servertest.Start(t))
		require.Equal(t, replies, fill(s))
		require.Equal(t, want, describe(servertest.Start(t, "--dir", copyOfLiveFolder(t, s.server)).Dial()))
		require.Equal(t, want, describe(s.client))
	}
}

func TestColdBloomReadsOnePageForEachSubFilter(t *testing.T) {
	servertest.AboutVolume(t)
	c := servertest.Start(t).Dial()
	converse(t, c, "BF.RESERVE f 0.000001 10000", "OK")
	c.Do(numberedItems("BF.MADD", "f", 0, 50_000)...)
	converse(t, c, "BF.INFO f FILTERS", "[3]")
	const root = 1
	require.EqualValues(t, root+3, pagesReadCold(t, c, "BF.EXISTS f stranger", "0"))
	require.EqualValues(t, root+3, pagesReadCold(t, c, "BF.ADD f stranger", "1"))
	require.Zero(t, pagesReadCold(t, c, "BF.CARD f", "50001"))
}

func TestBloomStopsScalingAtItsLimit(t *testing.T) {
	servertest.AboutVolume(t)
	c := servertest.Start(t).Dial()
	converse(t, c, "BF.RESERVE f 1e-9 1 EXPANSION 1", "OK")
	reply := c.Do(numberedItems("BF.MADD", "f", 0, 2050)...)
	require.Equal(t, 2, strings.Count(reply, "-ERR problem inserting into filter"))
	converse(t, c, "BF.CARD f", "2048", "BF.MEXISTS f item0 item2047 item2048", "[1 1 0]")
	requireSoundPages(t, c)
}

func TestBloomInRESP3(t *testing.T) {
	c := servertest.Start(t).Dial()
	c.Do("HELLO", 3)
	converse(t, c, "BF.ADD f a", "#t", "BF.MADD f a b", "[#f #t]", "BF.EXISTS f c", "#f", "BF.MEXISTS f a c", "[#t #f]")
	require.Equal(t, "%1\r\n+Number of items inserted\r\n:2\r\n", c.Do("BF.INFO", "f", "ITEMS"))
	require.Regexp(t, `^%5\r\n\+Capacity\r\n:100\r\n`, c.Do("BF.INFO", "f"))
}
