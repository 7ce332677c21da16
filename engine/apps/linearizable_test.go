package apps

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// state is four counters, of which 0 stands for an absent one, and a list with pages.
type state struct {
	counters [4]int64
	list     string // elements, each followed by a space
}

// An effect is what an operation claims, given its reply: it changes the state, and reports
// whether that reply was possible in it.
type effect func(*state) bool

var model = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(before, input, _ any) (bool, any) {
		s := before.(state)
		possible := input.(effect)(&s)
		return possible, s
	},
}

// The script writes before it reads, and declares neither key.
var swapScript = redis.NewScript(`
	local first = redis.call('SET', ARGV[1], ARGV[3], 'GET') or 0
	redis.call('SET', ARGV[1], redis.call('GET', ARGV[2]) or 0)
	redis.call('SET', ARGV[2], first)
	return first + redis.call('LLEN', 'list')`)

type actor struct {
	t      *testing.T
	ctx    context.Context
	db     *redis.Client
	random *rand.Rand
}

func counter(i int) string { return fmt.Sprint("counter", i) }

func (a *actor) number(reply interface{ Int64() (int64, error) }) int64 {
	n, err := reply.Int64()
	a.check(err)
	return n
}

func (a *actor) check(err error) {
	if err != nil && !errors.Is(err, redis.Nil) {
		a.t.Error(err)
	}
}

func (a *actor) act() effect {
	ctx, db := a.ctx, a.db
	order, n := a.random.Perm(4), 1+a.random.Int64N(1e6)
	i, j := order[0], order[1]
	switch a.random.IntN(11) {
	case 0:
		got := a.number(db.Get(ctx, counter(i)))
		return func(s *state) bool { return got == s.counters[i] }
	case 1:
		a.check(db.Set(ctx, counter(i), n, 0).Err())
		return func(s *state) bool { s.counters[i] = n; return true }
	case 2:
		got := a.number(db.Do(ctx, "INCRBY", counter(i), n))
		return func(s *state) bool { s.counters[i] += n; return got == s.counters[i] }
	case 3:
		a.check(db.Del(ctx, counter(i), counter(j)).Err())
		return func(s *state) bool { s.counters[i], s.counters[j] = 0, 0; return true }
	case 4:
		a.check(db.MSet(ctx, counter(i), n, counter(j), -n).Err())
		return func(s *state) bool { s.counters[i], s.counters[j] = n, -n; return true }
	case 5:
		reply := db.MGet(ctx, counter(0), counter(1), counter(2), counter(3))
		a.check(reply.Err())
		got := strings.ReplaceAll(fmt.Sprint(reply.Val()), "<nil>", "0")
		return func(s *state) bool { return got == fmt.Sprint(s.counters) }
	case 6, 7:
		return a.transfer(i, j, n)
	case 8:
		reply := db.LPop(ctx, "list")
		a.check(reply.Err())
		return func(s *state) bool {
			first, rest, _ := strings.Cut(s.list, " ")
			s.list = rest
			return first == reply.Val()
		}
	case 9:
		got := a.number(swapScript.Run(ctx, db, nil, counter(i), counter(j), n))
		return func(s *state) bool {
			s.counters[i], s.counters[j] = s.counters[j], s.counters[i]
			return got == s.counters[j]+int64(strings.Count(s.list, " "))
		}
	}
	return a.copyIfUnchanged(i, j, n)
}

// transfer now and then has a command that makes it take the gate.
func (a *actor) transfer(from, to int, n int64) effect {
	ctx := a.ctx
	tx := a.db.TxPipeline()
	left, got, length := tx.DecrBy(ctx, counter(from), n), tx.IncrBy(ctx, counter(to), n), tx.RPush(ctx, "list", n)
	if n%4 == 0 {
		tx.DBSize(ctx)
	}
	_, err := tx.Exec(ctx)
	a.check(err)
	return func(s *state) bool {
		s.counters[from] -= n
		s.counters[to] += n
		s.list += fmt.Sprint(n, " ")
		return left.Val() == s.counters[from] && got.Val() == s.counters[to] && length.Val() == int64(strings.Count(s.list, " "))
	}
}

// copyIfUnchanged writes a key that it does not watch, so that write skew would show.
func (a *actor) copyIfUnchanged(from, to int, n int64) effect {
	var seen int64
	err := a.db.Watch(a.ctx, func(tx *redis.Tx) error {
		seen = a.number(tx.Get(a.ctx, counter(from)))
		_, err := tx.TxPipelined(a.ctx, func(p redis.Pipeliner) error { return p.Set(a.ctx, counter(to), seen+n, 0).Err() })
		return err
	}, counter(from))
	if errors.Is(err, redis.TxFailedErr) {
		return func(*state) bool { return true }
	}
	a.check(err)
	return func(s *state) bool { s.counters[to] = seen + n; return seen == s.counters[from] }
}

func TestLinearizableWhileKeysMoveBetweenTiers(t *testing.T) {
	t.Parallel()
	const clients, rounds, steps = 5, 60, 8
	s := servertest.Start(t, "--debug-demote-interval", "1", "--list-max-listpack-size", "2")
	c, db := s.Dial(), newClient(t, s)
	var mu sync.Mutex
	var history []porcupine.Operation
	start := time.Now()
	for round := range rounds {
		// Each round starts cold, and runs beside more demotions.
		c.Do("TIER", "DEMOTEALL")
		var running sync.WaitGroup
		for id := range clients {
			a := actor{t, t.Context(), db, rand.New(rand.NewPCG(uint64(round), uint64(id)))}
			running.Go(func() {
				for range steps {
					op := porcupine.Operation{ClientId: id, Call: int64(time.Since(start))}
					op.Input = a.act()
					op.Return = int64(time.Since(start))
					mu.Lock()
					history = append(history, op)
					mu.Unlock()
				}
			})
		}
		running.Wait()
	}
	require.Greater(t, c.InfoInt("tier_disk_reads"), int64(rounds))
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(model, history, servertest.Patience))

	// The check can fail: here is a read of a value that no one wrote.
	history[clients].Input = effect(func(s *state) bool { return s.counters[0] == 1e15 })
	require.Equal(t, porcupine.Illegal, porcupine.CheckOperationsTimeout(model, history[:clients*steps], servertest.Patience))
}
