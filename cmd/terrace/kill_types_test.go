package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// typeSteps each add one element to a value that soon has pages. Its length counts them.
var typeSteps = []struct {
	length string
	step   func(key string, n int) []any
}{
	{"LLEN", func(key string, n int) []any { return []any{"RPUSH", key, killValue(n)[:300]} }},
	{"HLEN", func(key string, n int) []any { return []any{"HSET", key, n, killValue(n)[:300]} }},
	{"SCARD", func(key string, n int) []any { return []any{"SADD", key, killValue(n)[:80]} }},
	{"ZCARD", func(key string, n int) []any { return []any{"ZADD", key, n * 7919 % 10007, killValue(n)[:80]} }},
	{"XLEN", func(key string, n int) []any { return []any{"XADD", key, "*", "field", killValue(n)[:300]} }},
}

// churn frees pages in every way.
func churn(random *rand.Rand) []any {
	scratch, source := fmt.Sprint("scratch", random.IntN(4)), typeSteps[random.IntN(len(typeSteps))].length
	return [][]any{
		{"COPY", source, scratch, "REPLACE"}, {"COPY", source, scratch, "DB", 1, "REPLACE"}, {"DEL", scratch}, {"SET", scratch, "x"},
		{"RENAME", scratch, "scratch0"}, {"MOVE", scratch, 1}, {"PEXPIRE", scratch, 1}, {"LTRIM", scratch, 100, -100},
		{"ZREMRANGEBYRANK", scratch, 10, 500}, {"SPOP", scratch, 200}, {"XTRIM", scratch, "MAXLEN", 50}, {"SETRANGE", scratch, random.IntN(1 << 20), "x"},
		{"SUNIONSTORE", scratch, "SCARD", "none"}, {"ZUNIONSTORE", scratch, 2, "SCARD", "ZCARD"}, {"TIER", "DEMOTEALL"},
	}[random.IntN(15)]
}

func TestKillsLeakNoPageAndLoseNoElement(t *testing.T) {
	const depth = 20
	p := startProcess(t, "--maxmemory", "32mb")
	random := rand.New(rand.NewPCG(3, 3))
	acked := make([]int, len(typeSteps))
	for round := range 6 {
		var progress atomic.Int64
		var running sync.WaitGroup
		for i, kind := range typeSteps {
			c := p.dial()
			running.Go(func() {
				for {
					var requests strings.Builder
					for n := range depth {
						requests.WriteString(servertest.Request(kind.step(kind.length, acked[i]+n)...))
					}
					_, _ = c.Conn.Write([]byte(requests.String())) // the reads fail too
					for range depth {
						if reply, err := c.TryReceive(); err != nil || reply[0] == '-' {
							return
						}
						acked[i]++
					}
				}
			})
		}
		c, churning := p.dial(), rand.New(rand.NewPCG(uint64(round), 4))
		running.Go(func() {
			for err := error(nil); err == nil; progress.Add(1) {
				if _, err = c.Try(churn(churning)...); churning.IntN(10) == 0 {
					_, _ = c.Try("SELECT", 1)
					_, _ = c.Try("FLUSHDB")
					_, _ = c.Try("SELECT", 0)
				}
			}
		})
		steps := int64(10 + random.IntN(60))
		servertest.WaitFor(t, "the writers", func() bool { return progress.Load() > steps })
		p.kill()
		running.Wait()

		p.start()
		c = p.dial()
		for i, kind := range typeSteps {
			var length int
			_, err := fmt.Sscanf(c.Do(kind.length, kind.length), ":%d", &length)
			require.NoError(t, err)
			require.GreaterOrEqual(t, length, acked[i], "%s: an acknowledged write is lost", kind.length)
			require.LessOrEqual(t, length, acked[i]+depth, "%s: a write was applied twice", kind.length)
			acked[i] = length
		}
		require.Regexp(t, `^\*4\s+\$5\s+pages\s+:[1-9]`, c.Do("TIER", "CHECK"))
	}
}
