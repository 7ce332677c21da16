package engine_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

const elementSize = 1000

// push makes a list of n elements that do not compress.
func push(t *testing.T, c *servertest.Client, list string, n int) {
	t.Helper()
	each(t, c, n, func(i int) ([]any, string) { return []any{"RPUSH", list, noise(i, elementSize)}, integer(i + 1) })
}

func listReply(from, to int) string {
	var reply strings.Builder
	fmt.Fprintf(&reply, "*%d\r\n", to-from)
	for i := from; i < to; i++ {
		reply.WriteString(servertest.Bulk(noise(i, elementSize)))
	}
	return reply.String()
}

func awaitShrinking(t *testing.T, s *servertest.Server, before int64) {
	t.Helper()
	servertest.WaitFor(t, "the space to come back", func() bool { return folderSize(s.Dir()) < before/5 })
}

func TestListSeveralTimesTheMemory(t *testing.T) {
	servertest.AboutVolume(t)
	const budget, n = 16 << 20, 64_000
	s := servertest.Start(t, "--maxmemory", "16mb")
	c := s.Dial()
	push(t, c, "list", n)
	requireWithinBudget(t, c, budget)
	require.Equal(t, integer(1), c.Do("COPY", "list", "copy"))
	requireWithinBudget(t, c, budget)
	require.Equal(t, ok, c.Do("LTRIM", "list", 10, 19))
	s.Restart()
	c = s.Dial()
	require.True(t, listReply(0, n) == c.Do("LRANGE", "copy", 0, -1))
	require.Equal(t, listReply(10, 20), c.Do("LRANGE", "list", 0, -1))
	requireWithinBudget(t, c, budget)
	requireSoundPages(t, c)
}

func TestPagesComeBackUnaided(t *testing.T) {
	servertest.AboutVolume(t)
	const lists, n = 4, 4000
	names := []any{"a", "b", "c", "d"}
	onEach := func(command ...any) func(*servertest.Client, *clock) {
		return func(c *servertest.Client, _ *clock) {
			for _, name := range names {
				c.Do(append([]any{command[0], name}, command[1:]...)...)
			}
		}
	}
	for name, remove := range map[string]func(*servertest.Client, *clock){
		"DEL":       onEach("DEL"),
		"blind SET": onEach("SET", "short"),
		"LTRIM":     onEach("LTRIM", 0, 0),
		"LPOP":      onEach("LPOP", n),
		"FLUSHALL":  func(c *servertest.Client, _ *clock) { c.Do("FLUSHALL") },
		"expiry":    func(_ *servertest.Client, clock *clock) { clock.skip(2 * farAway * 1e9) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var clock clock
			s := servertest.StartWith(t, server.Options{Now: clock.now}, "--maxmemory", "16mb")
			c := s.Dial()
			for _, name := range names {
				push(t, c, name.(string), n)
				require.Equal(t, integer(1), c.Do("EXPIRE", name, farAway))
			}
			demoteAll(t, c)
			before := folderSize(s.Dir())
			require.Greater(t, before, int64(lists*n*elementSize))
			remove(c, &clock)
			awaitShrinking(t, s, before)
			require.LessOrEqual(t, requireSoundPages(t, c), lists)
		})
	}
}

func TestDeletingAHugeValueReadsNoPage(t *testing.T) {
	servertest.AboutVolume(t)
	c := servertest.Start(t).Dial()
	push(t, c, "list", 5000)
	require.Equal(t, ok, c.Do("SET", "string", noise(1, 5<<20)))
	demoteAll(t, c)
	require.Zero(t, growth(c, "tier_page_reads", func() {
		require.Equal(t, []string{"+string\r\n", integer(-1), integer(5 << 20), integer(5000), ok, integer(1), integer(1)}, c.Pipeline([][]any{
			{"TYPE", "string"}, {"TTL", "string"}, {"STRLEN", "string"}, {"LLEN", "list"}, {"RENAME", "list", "l"}, {"MOVE", "l", 1}, {"DEL", "string"},
		}))
	}))
	requireSoundPages(t, c)
}

func TestASlowReaderSeesTheValueAsItWasAndDelaysNoOne(t *testing.T) {
	const n = 30_000
	s := servertest.Start(t, "--maxmemory", "16mb")
	c, slow := s.Dial(), s.Dial()
	push(t, c, "list", n)
	push(t, c, "other", 6000)
	demoteAll(t, c)
	slow.Send(servertest.Request("LRANGE", "list", 0, -1))
	servertest.WaitFor(t, "the reader to stall", func() bool { return c.InfoInt("client_unsent_bytes") > 0 })

	require.Equal(t, ok, c.Do("LSET", "list", -1, "changed"))
	require.Equal(t, integer(2), c.Do("DEL", "list", "other"))
	requireSoundPages(t, c)
	// What was made after the reader began need not wait for it.
	push(t, c, "later", 6000)
	demoteAll(t, c)
	require.Equal(t, integer(1), c.Do("DEL", "later"))
	servertest.WaitFor(t, "reclaiming", func() bool { return c.InfoInt("tier_pages_reclaimed") > 0 })

	before := folderSize(s.Dir())
	require.True(t, listReply(0, n) == slow.Receive())
	awaitShrinking(t, s, before)
	require.Zero(t, requireSoundPages(t, c))
}

// startWithReadHook calls hook before each read of a table, once it is set.
func startWithReadHook(t *testing.T) (*servertest.Server, *atomic.Pointer[func() error]) {
	hook := new(atomic.Pointer[func() error])
	files := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if h := hook.Load(); h != nil && op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".sst") {
			return (*h)()
		}
		return nil
	}))
	s := servertest.StartWith(t, server.Options{FS: files, Logger: quiet})
	t.Cleanup(func() { hook.Store(nil) })
	return s, hook
}

func TestReadsOfOneColdValueRunInParallel(t *testing.T) {
	const n, readers, apart = 4000, 8, 40
	for _, connections := range []int{readers, 1} {
		s, hook := startWithReadHook(t)
		c := s.Dial()
		push(t, c, "list", n)
		demoteAll(t, c)
		servertest.WaitFor(t, "the first page to be cached", func() bool {
			return growth(c, "tier_page_reads", func() { c.Do("LINDEX", "list", 0) }) == 0
		})

		var reading atomic.Int64
		stalled, release := context.WithCancel(t.Context())
		stall := func() error { reading.Add(1); <-stalled.Done(); return t.Context().Err() }
		hook.Store(&stall)
		var clients sync.WaitGroup
		for first := range connections {
			reader := s.Dial()
			clients.Go(func() {
				var commands [][]any
				for i := first; i < readers; i += connections {
					commands = append(commands, []any{"LINDEX", "list", (i + 1) * apart})
				}
				for i, reply := range reader.Pipeline(commands) {
					assert.True(t, reply == servertest.Bulk(noise(commands[i][2].(int), elementSize)))
				}
			})
		}
		servertest.WaitFor(t, "all reads to be under way", func() bool { return reading.Load() >= readers })
		require.Equal(t, ok, c.Do("LSET", "list", 0, "the key is not locked"))
		release()
		clients.Wait()
	}
}

func TestMissesOnOnePageShareItsRead(t *testing.T) {
	const n, readers = 100, 30
	s, hook := startWithReadHook(t)
	c := s.Dial()
	push(t, c, "list", n)
	demoteAll(t, c)
	servertest.WaitFor(t, "the root to be cached", func() bool {
		return growth(c, "tier_page_reads", func() { c.Do("LINDEX", "list", 0) }) == 0
	})
	stalled, release := context.WithCancel(t.Context())
	stall := func() error { <-stalled.Done(); return t.Context().Err() }
	hook.Store(&stall)
	require.Less(t, growth(c, "tier_page_reads", func() {
		hits := c.InfoInt("keyspace_hits")
		var clients []*servertest.Client
		for range readers {
			clients = append(clients, s.Dial())
			clients[len(clients)-1].Send(servertest.Request("LINDEX", "list", n/2))
		}
		servertest.WaitFor(t, "all to miss", func() bool { return c.InfoInt("keyspace_hits") == hits+readers })
		release()
		for _, reader := range clients {
			require.True(t, reader.Receive() == servertest.Bulk(noise(n/2, elementSize)))
		}
	}), int64(readers/2))
}

func TestAFailedPageReadChangesNothing(t *testing.T) {
	const n = 20_000
	s, hook := startWithReadHook(t)
	c := s.Dial()
	each(t, c, n, func(i int) ([]any, string) { return []any{"ZADD", "z", i, key(i)}, integer(1) })
	want := c.Do("ZRANGE", "z", 0, -1, "WITHSCORES")
	for _, members := range []int{3, 5000} { // in place, and by copy
		change := []any{"ZADD", "z"}
		for i := range members {
			change = append(change, -1, key(i*(n/members)))
		}
		for _, goodReads := range []int64{0, 1, 2, 4} {
			demoteAll(t, c)
			// The first edits meet pages that may be changed in place.
			require.Equal(t, []string{integer(1), integer(1)}, c.Pipeline([][]any{{"ZREM", "z", key(0)}, {"ZADD", "z", 0, key(0)}}))
			var reads atomic.Int64
			fail := func() error {
				if reads.Add(1) > goodReads/2 {
					return errorfs.ErrInjected
				}
				return nil
			}
			hook.Store(&fail)
			require.Contains(t, c.Do(change...), "injected")
			hook.Store(nil)
			require.True(t, want == c.Do("ZRANGE", "z", 0, -1, "WITHSCORES"))
		}
	}
	requireSoundPages(t, c)
}

func TestDemoteAndWarmCoverPages(t *testing.T) {
	const n = 3000
	c := servertest.Start(t).Dial()
	push(t, c, "list", n)
	push(t, c, "other", n)
	reads := func(list string) int64 {
		return growth(c, "tier_page_reads", func() { require.True(t, listReply(0, n) == c.Do("LRANGE", list, 0, -1)) })
	}
	usage := c.Do("MEMORY", "USAGE", "list")
	require.Zero(t, reads("list"))
	require.Equal(t, integer(1), c.Do("TIER", "DEMOTE", "list"))
	require.Equal(t, "+disk\r\n", c.Do("TIER", "WHERE", "list"))
	require.Equal(t, usage, c.Do("MEMORY", "USAGE", "list"))
	require.Regexp(t, `^:30\d{5}\r`, usage)
	require.Equal(t, servertest.Bulk("quicklist"), c.Do("OBJECT", "ENCODING", "list"))
	require.Zero(t, reads("other"))
	require.Greater(t, reads("list"), int64(n/4))

	demoteAll(t, c)
	require.Zero(t, c.InfoInt("tier_page_cache_bytes"))
	require.Equal(t, integer(1), c.Do("TIER", "WARM", "li*"))
	require.Zero(t, reads("list"))
	require.Greater(t, reads("other"), int64(n/4))
}

func TestAFlushedDatabaseFreesItsPagesAcrossRestarts(t *testing.T) {
	servertest.AboutVolume(t)
	s := servertest.Start(t)
	c := s.Dial()
	for _, name := range []string{"cold", "edited", "overwritten", "deleted", "moved"} {
		push(t, c, name, 100)
	}
	demoteAll(t, c)
	push(t, c, "new", 100)
	c.Pipeline([][]any{{"LSET", "edited", 50, "x"}, {"SET", "overwritten", "x"}, {"DEL", "deleted"}, {"MOVE", "moved", 1}, {"FLUSHDB"}})
	s.Restart()
	c = s.Dial()
	require.Equal(t, []string{integer(0), ok, listReply(0, 100)}, c.Pipeline([][]any{{"DBSIZE"}, {"SELECT", 1}, {"LRANGE", "moved", 0, -1}}))
	inUse := requireSoundPages(t, c)
	servertest.WaitFor(t, "reclaiming", func() bool { return c.InfoInt("tier_pages_reclaimed") > 4*int64(inUse) })
	require.Equal(t, inUse, requireSoundPages(t, c))
	require.Equal(t, listReply(0, 100), c.Do("LRANGE", "moved", 0, -1))
}
