package command_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func TestSortLargerThanTheSortersMemory(t *testing.T) {
	servertest.AboutVolume(t)
	const n, stride = 30_000, 7919
	element := func(i int) string { return fmt.Sprintf("%0200d", i) }
	s := newStage(t)
	s.fill("RPUSH l", n, func(i int) []any { return []any{element(i * stride % n)} })
	s.demote()
	s.expectElements("SORT_RO l ALPHA", n, element)
	s.expect("SORT l DESC LIMIT 10 -1 STORE l", fmt.Sprint(n-10))
	requireSoundPages(t, s.client)
	s.killed().expectElements("LRANGE l 0 -1", n-10, func(i int) string { return element(n - 11 - i) })
}

func TestSortLeavesPatternKeysCold(t *testing.T) {
	const n = 5000
	s := newStage(t)
	s.fill("SADD s", n, func(i int) []any { return []any{i} })
	s.fill("MSET", n, func(i int) []any {
		return []any{fmt.Sprint("weight:", i), -i, fmt.Sprint("name:", i), fmt.Sprint("n", i)}
	})
	s.demote()
	before := s.client.InfoInt("tier_promotions")
	name := func(i int) string { return fmt.Sprint("n", n-1-i) }
	s.expectElements("SORT s BY weight:* GET name:*", n, name)
	require.LessOrEqual(t, s.client.InfoInt("tier_promotions")-before, int64(1))
	s.expect("SORT s BY weight:* GET name:* STORE weight:7; DBSIZE", fmt.Sprint(n, "; ", 2*n+1))
	requireSoundPages(t, s.client)
	s.killed().expectElements("LRANGE weight:7 0 -1", n, name)
}

// The sweeper has no time to delete what has expired, and a replay takes it for alive.
func TestStoredSortReplaysAfterExpiry(t *testing.T) {
	var ahead atomic.Int64
	live := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
	s := &stage{t, live, live.Dial()}
	s.expect("RPUSH l a b c; MSET w_a 1 w_b 2 w_c 3; EXPIRE w_c 100", "3; OK; 1")
	s.expect("HSET h_a f A other 1; HSET h_b f B; HSET h_c f C", "2; 1; 1")
	s.expect("HEXPIRE h_a 100 FIELDS 1 f; HEXPIRE h_b 100 FIELDS 1 f", "[1]; [1]")
	ahead.Store(int64(time.Hour))
	const result = `["c" "C" "a" "" "b" ""]`
	s.expect("SORT l BY w_* GET # GET h_*->f STORE out; LRANGE out 0 -1", "6; "+result)
	s.killed().expect("LRANGE out 0 -1; HGETALL h_a", result+`; ["other" "1"]`)
}

func TestStoredSortOfASetIgnoresItsForm(t *testing.T) {
	s := newStage(t, "--set-max-listpack-entries", "1")
	s.expect("SADD s e b d a c; SORT s BY missing* ALPHA STORE out", "5; 5")
	for _, s := range []*stage{s, s.killed()} {
		s.expect("LRANGE out 0 -1", `["a" "b" "c" "d" "e"]`)
	}
}
