package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"terrace/engine/servertest"
)

// Each client checks an invariant that a stale load, a lost write or a torn view would break.
func TestConcurrentClientsWhileEverythingIsDemoted(t *testing.T) {
	const rounds, counters, counting, owning = 1500, 20, 4, 3
	s := servertest.Start(t, "--debug-demote-interval", "2")
	c := s.Dial()
	require.Equal(t, ok, c.Do("MSET", "left", 0, "right", 0))
	require.Equal(t, []string{ok, ok, ok}, c.Pipeline([][]any{{"SELECT", 1}, {"SET", "token:0", "t"}, {"SELECT", 0}}))

	var group errgroup.Group
	run := func(db int, step func(i int, random *rand.Rand, do func(args ...any) string) (got, want any)) {
		client := s.Dial()
		require.Equal(t, ok, client.Do("SELECT", db))
		random := rand.New(rand.NewPCG(uint64(db), 1))
		group.Go(func() (err error) {
			do := func(args ...any) (reply string) {
				if err == nil {
					reply, err = client.Try(args...)
				}
				return reply
			}
			for i := 0; i < rounds && err == nil; i++ {
				if got, want := step(i, random, do); got != want && err == nil {
					err = fmt.Errorf("round %d: got %#v, want %#v", i, got, want)
				}
			}
			return err
		})
	}
	type doer = func(args ...any) string
	for range counting {
		run(0, func(i int, _ *rand.Rand, do doer) (any, any) { return do("INCR", key(i%counters))[:1], ":" })
	}
	for n := range owning {
		own, last := fmt.Sprint("own", n), null
		run(2+n, func(i int, random *rand.Rand, do doer) (any, any) {
			switch random.IntN(8) {
			case 0, 1:
				do("SET", own, i)
				last = servertest.Bulk(strconv.Itoa(i))
			case 2:
				do("DEL", own)
				last = null
			case 3:
				do("FLUSHDB")
				last = null
			case 4:
				return do("DBSIZE") == integer(0), last == null
			}
			return do("GET", own), last
		})
		// Another client keeps loads of that key in flight.
		run(2+n, func(_ int, _ *rand.Rand, do doer) (any, any) { return do("GET", own)[:1], "$" })
	}
	run(0, func(i int, _ *rand.Rand, do doer) (any, any) { return do("MSET", "left", i, "right", i), ok })
	run(0, func(_ int, _ *rand.Rand, do doer) (any, any) {
		pair := append(bulks(do("MGET", "left", "right")), "missing", "")
		return pair[0], pair[1]
	})
	run(1, func(i int, _ *rand.Rand, do doer) (any, any) {
		return do("RENAME", fmt.Sprint("token:", i), fmt.Sprint("token:", i+1)), ok
	})
	run(1, func(_ int, _ *rand.Rand, do doer) (any, any) {
		return do("DBSIZE") + do("KEYS", "*")[:2], integer(1) + "*1"
	})
	require.NoError(t, group.Wait())

	require.Positive(t, c.InfoInt("tier_disk_reads"))
	s.Restart()
	each(t, s.Dial(), counters, func(i int) ([]any, string) {
		return []any{"GET", key(i)}, servertest.Bulk(strconv.Itoa(counting * rounds / counters))
	})
}
