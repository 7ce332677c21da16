package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

func TestAThousandMissesOnOneKeyCauseOneRead(t *testing.T) {
	s := servertest.Start(t)
	c := s.Dial()
	fill(t, c, 5000, 100)
	demoteAll(t, c)
	clients := make([]*servertest.Client, 1000)
	for i := range clients {
		clients[i] = s.Dial()
	}
	loads := growth(c, "tier_loads", func() {
		for _, client := range clients {
			client.Send(servertest.Request("GET", key(42)))
		}
		for _, client := range clients {
			require.Equal(t, servertest.Bulk(noise(42, 100)), client.Receive())
		}
	})
	require.EqualValues(t, 1, loads)
}

func TestAbsentKeysRarelyReachTheDisk(t *testing.T) {
	servertest.AboutVolume(t)
	const n = 20_000
	for _, direct := range []string{"yes", "no"} {
		t.Run("direct "+direct, func(t *testing.T) {
			s := servertest.Start(t, "--disk-direct-io", direct)
			c := s.Dial()
			fill(t, c, n, 1000)
			demoteAll(t, c)
			reads := growth(c, "tier_disk_reads", func() {
				each(t, c, n, func(i int) ([]any, string) { return []any{"GET", key(n + i)}, null })
			})
			require.Less(t, reads, int64(n/20))
			require.Greater(t, growth(c, "tier_disk_reads", func() { readBack(t, c, n, 1000) }), int64(n/2))
		})
	}
}

func TestTierCommands(t *testing.T) {
	const inMemory, onDisk = "+memory\r\n", "+disk\r\n"
	c := servertest.Start(t).Dial()
	fill(t, c, 100, 10)
	require.Equal(t, inMemory, c.Do("TIER", "WHERE", key(1)))
	require.Equal(t, integer(2), c.Do("TIER", "DEMOTE", key(1), key(2), "absent"))
	require.Equal(t, onDisk, c.Do("TIER", "WHERE", key(1)))
	require.Equal(t, inMemory, c.Do("TIER", "WHERE", key(3)))
	require.Equal(t, integer(98), c.Do("TIER", "DEMOTEALL"))

	// A newer version in memory, or a delete, wins over what WARM finds on disk.
	require.Equal(t, ok, c.Do("SET", key(10), "newer"))
	require.Equal(t, integer(1), c.Do("DEL", key(11)))
	require.Equal(t, integer(9), c.Do("TIER", "WARM", "key:1*"))
	require.Equal(t, servertest.Bulk("newer"), c.Do("GET", key(10)))
	require.Equal(t, null, c.Do("GET", key(11)))
	require.Equal(t, inMemory, c.Do("TIER", "WHERE", key(12)))
	require.Equal(t, onDisk, c.Do("TIER", "WHERE", key(20)))
}

func TestRestartWarmsTheHotKeys(t *testing.T) {
	const n, hot = 10_000, 500
	s := servertest.Start(t)
	c := s.Dial()
	fill(t, c, n, 100)
	demoteAll(t, c)
	readBack(t, c, hot, 100)
	for range 2 {
		s.Restart()
		c = s.Dial()
		servertest.WaitFor(t, "the warm-up", func() bool { return c.InfoInt("tier_warming") == 0 })
		require.EqualValues(t, hot, c.InfoInt("tier_hot_keys"))
		require.Zero(t, growth(c, "tier_loads", func() { readBack(t, c, hot, 100) }))
	}
}

func TestDbsizeIsExactAfterWritesThatSkipTheDisk(t *testing.T) {
	const n = 3000
	c := servertest.Start(t).Dial()
	fill(t, c, n, 10, "EX", 10_000)
	demoteAll(t, c)
	loads := growth(c, "tier_loads", func() {
		each(t, c, n, func(i int) ([]any, string) { return []any{"SET", key(n/2 + i), "again"}, ok })
	})
	require.Zero(t, loads)
	each(t, c, 10, func(i int) ([]any, string) {
		return []any{"DEL", key(i), key(n - 1 - i), key(n + i), "absent"}, integer(3)
	})
	require.Equal(t, integer(n+n/2-30), c.Do("DBSIZE"))
	require.Contains(t, c.Info("db0"), keyspace(n+n/2-30, n/2-10))
}

func TestScanSeesEveryKeyWhileKeysMove(t *testing.T) {
	const n = 5000
	s := servertest.Start(t)
	c := s.Dial()
	fill(t, c, n, 20)
	clients := []*servertest.Client{s.Dial(), s.Dial()}
	seen := map[string]int{}
	for cursor, round := "0", 0; round == 0 || cursor != "0"; round++ {
		reply := bulks(clients[round%2].Do("SCAN", cursor, "COUNT", 100))
		cursor = reply[0]
		require.Regexp(t, `^\d{1,16}$`, cursor)
		for _, k := range reply[1:] {
			seen[k]++
		}
		switch round % 4 {
		case 0:
			demoteAll(t, c)
		case 1:
			c.Do("TIER", "WARM", fmt.Sprint("key:*", round%10))
		default:
			each(t, c, 200, func(i int) ([]any, string) { return []any{"SET", key((round*200 + i) % n), "new"}, ok })
		}
	}
	require.Len(t, seen, n)
	for k, times := range seen {
		require.Equal(t, 1, times, k)
	}
}

func TestScansLeaveTheTiersAlone(t *testing.T) {
	const n, hot = 5000, 100
	c := servertest.Start(t).Dial()
	fill(t, c, n, 20)
	demoteAll(t, c)
	readBack(t, c, hot, 20)
	require.Len(t, bulks(c.Do("KEYS", "*")), n)
	require.Len(t, bulks(c.Do("SCAN", 0, "COUNT", 2*n)), 1+n)
	require.Len(t, bulks(c.Do("RANDOMKEY")), 1)
	require.EqualValues(t, hot, c.InfoInt("tier_hot_keys"))
}
