package engine_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// The process's resident size is measured by bench. These tests check the engine's own books.
func requireWithinBudget(t *testing.T, c *servertest.Client, budget int64) {
	t.Helper()
	servertest.WaitFor(t, "memory to be within the budget", func() bool {
		return c.InfoInt("used_memory") <= budget
	})
}

func TestTenTimesTheMemoryOfRandomValues(t *testing.T) {
	servertest.AboutVolume(t)
	const budget, size = 16 << 20, 4096
	const n = 10 * budget / size
	s := servertest.Start(t, "--maxmemory", "16mb")
	c, watcher := s.Dial(), s.Dial()
	each(t, c, n, func(i int) ([]any, string) {
		if i%1000 == 0 {
			require.Less(t, watcher.InfoInt("tier_hot_bytes"), int64(budget))
		}
		return []any{"SET", key(i), noise(i, size)}, ok
	})
	require.Equal(t, integer(n), c.Do("DBSIZE"))
	require.Greater(t, growth(c, "tier_disk_reads", func() { readBack(t, c, n, size) }), int64(n/2))
	requireWithinBudget(t, c, budget)
	require.Zero(t, c.InfoInt("evicted_keys"))
}

func TestTinyKeysNeedNoMemoryEach(t *testing.T) {
	servertest.AboutVolume(t)
	const n = 1_000_000
	c := servertest.Start(t, "--maxmemory", "16mb").Dial()
	const perCommand = 100
	each(t, c, n/perCommand, func(i int) ([]any, string) {
		args := []any{"MSET"}
		for j := range perCommand {
			args = append(args, key(i*perCommand+j), "v")
		}
		return args, ok
	})
	each(t, c, 5000, func(i int) ([]any, string) { return []any{"GET", key(i * 199 % n)}, servertest.Bulk("v") })
	requireWithinBudget(t, c, 16<<20)
	require.Equal(t, integer(n), c.Do("DBSIZE"))
	hot, cold := c.InfoInt("tier_hot_keys"), c.InfoInt("tier_cold_keys")
	require.Greater(t, cold, int64(n/3))
	require.InDelta(t, n, hot+cold, n/100) // demotion goes on between the two
}

func TestLoweringMaxmemoryLive(t *testing.T) {
	servertest.AboutVolume(t)
	const n, size = 45_000, 1000
	s := servertest.Start(t)
	c, reader := s.Dial(), s.Dial()
	fill(t, c, n, size)
	require.Greater(t, c.InfoInt("tier_hot_bytes"), int64(40<<20))

	stop := make(chan struct{})
	var readers sync.WaitGroup
	readers.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
			}
			if reply, err := reader.Try("GET", key(7)); !assert.NoError(t, err) || !assert.True(t, reply == servertest.Bulk(noise(7, size))) {
				return
			}
		}
	})
	require.Equal(t, ok, c.Do("CONFIG", "SET", "maxmemory", "32mb"))
	requireWithinBudget(t, c, 32<<20)
	close(stop)
	readers.Wait()
	readBack(t, c, n, size)
}

func TestEveryPolicyDemotesAndDeletesNothing(t *testing.T) {
	servertest.AboutVolume(t)
	const n, size = 12_000, 2000
	for _, policy := range []string{
		"noeviction", "allkeys-lru", "allkeys-lfu", "allkeys-random",
		"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
	} {
		t.Run(policy, func(t *testing.T) {
			c := servertest.Start(t, "--maxmemory", "16mb", "--maxmemory-policy", policy).Dial()
			const lasting = 200
			each(t, c, lasting, func(i int) ([]any, string) { return []any{"SET", fmt.Sprint("lasting", i), i}, ok })
			fill(t, c, n, size, "EX", 10_000)
			require.Positive(t, c.InfoInt("tier_demotions"))
			if policy[0] == 'v' {
				each(t, c, lasting, func(i int) ([]any, string) { return []any{"TIER", "WHERE", fmt.Sprint("lasting", i)}, "+memory\r\n" })
			}
			readBack(t, c, n, size)
			require.Equal(t, integer(n+lasting), c.Do("DBSIZE"))
		})
	}
}

func TestValueLargerThanMemory(t *testing.T) {
	servertest.AboutVolume(t)
	s := servertest.Start(t, "--maxmemory", "16mb")
	c := s.Dial()
	fill(t, c, 2, 20<<20)
	requireWithinBudget(t, c, 16<<20)
	s.Restart()
	readBack(t, s.Dial(), 2, 20<<20)
}
