package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func TestUnreadKeysExpireInEveryState(t *testing.T) {
	const n = 3000
	for name, prepare := range map[string]func(*testing.T, *servertest.Server){
		"not yet on disk": func(*testing.T, *servertest.Server) {},
		"cold":            func(t *testing.T, s *servertest.Server) { demoteAll(t, s.Dial()) },
		"in both tiers":   func(t *testing.T, s *servertest.Server) { demoteAll(t, s.Dial()); readBack(t, s.Dial(), n, 10) },
		"after a restart": func(_ *testing.T, s *servertest.Server) { s.Restart() },
		"in a swapped database": func(t *testing.T, s *servertest.Server) {
			demoteAll(t, s.Dial())
			require.Equal(t, ok, s.Dial().Do("SWAPDB", 0, 5))
		},
	} {
		t.Run(name, func(t *testing.T) {
			var clock clock
			s := servertest.StartWith(t, server.Options{Now: clock.now})
			fill(t, s.Dial(), n, 10, "EX", 1000)
			prepare(t, s)
			c := s.Dial()
			clock.skip(1001 * time.Second)
			servertest.WaitFor(t, "expiry", func() bool { return c.InfoInt("expired_keys") == n })
			require.NotContains(t, c.Do("INFO", "keyspace"), "keys=")
		})
	}
}

func TestAChangedDeadlineReplacesTheOldOne(t *testing.T) {
	var clock clock
	c := servertest.StartWith(t, server.Options{Now: clock.now}).Dial()
	fill(t, c, 5, 10, "EX", 1000)
	demoteAll(t, c)
	require.Equal(t, integer(1), c.Do("PERSIST", key(0)))
	require.Equal(t, ok, c.Do("SET", key(1), "no deadline"))
	require.Equal(t, integer(1), c.Do("EXPIRE", key(2), 3000))
	require.Equal(t, ok, c.Do("SET", key(3), "same deadline", "KEEPTTL"))
	demoteAll(t, c)

	clock.skip(2000 * time.Second)
	servertest.WaitFor(t, "the first deadline", func() bool { return c.Do("DBSIZE") == integer(3) })
	require.ElementsMatch(t, []string{key(0), key(1), key(2)}, bulks(c.Do("KEYS", "*")))
	clock.skip(2000 * time.Second)
	servertest.WaitFor(t, "the second deadline", func() bool { return c.Do("DBSIZE") == integer(2) })
}

func TestDiskSpaceComesBackUnaided(t *testing.T) {
	servertest.AboutVolume(t)
	const n, size = 20_000, 2000
	for name, remove := range map[string]func(*testing.T, *servertest.Client, *clock){
		"expiry":   func(_ *testing.T, _ *servertest.Client, clock *clock) { clock.skip(time.Hour) },
		"FLUSHALL": func(t *testing.T, c *servertest.Client, _ *clock) { require.Equal(t, ok, c.Do("FLUSHALL")) },
		"DEL": func(t *testing.T, c *servertest.Client, _ *clock) {
			each(t, c, n, func(i int) ([]any, string) { return []any{"DEL", key(i)}, integer(1) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var clock clock
			s := servertest.StartWith(t, server.Options{Now: clock.now}, "--maxmemory", "16mb")
			c := s.Dial()
			fill(t, c, n, size, "EX", 1000)
			demoteAll(t, c)
			require.Greater(t, folderSize(s.Dir()), int64(n*size))
			remove(t, c, &clock)
			servertest.WaitFor(t, "the folder to shrink", func() bool { return folderSize(s.Dir()) < n*size/5 })
		})
	}
}
