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

// A killWriter's nth step sets one of its keys to n, and then counts itself with
// APPEND, which shows if it is replayed twice.
type killWriter struct {
	name string
	// Steps that were answered, and that were sent.
	acked, sent int
}

const keysPerWriter, stepsPerPipeline = 3000, 10

func (w *killWriter) key(step int) string { return fmt.Sprint(w.name, ":", step%keysPerWriter) }

func killValue(step int) string { return strings.Repeat(fmt.Sprintf("%08d", step), 250) }

// run writes until the connection breaks.
func (w *killWriter) run(c *servertest.Client, progress *atomic.Int64) {
	for {
		var requests strings.Builder
		for range stepsPerPipeline {
			w.sent++
			requests.WriteString(servertest.Request("SET", w.key(w.sent), killValue(w.sent)) + servertest.Request("APPEND", w.name, "x"))
		}
		if _, err := c.Conn.Write([]byte(requests.String())); err != nil {
			return
		}
		for w.acked < w.sent {
			for _, want := range []string{"+OK\r\n", fmt.Sprintf(":%d\r\n", w.acked+1)} {
				if reply, err := c.TryReceive(); err != nil || reply != want {
					return
				}
			}
			w.acked++
			progress.Add(1)
		}
	}
}

// check wants a prefix of the writer's steps that has every acknowledged one, and
// returns how many keys that makes.
func (w *killWriter) check(t *testing.T, c *servertest.Client) int {
	var counted int
	_, err := fmt.Sscanf(c.Do("APPEND", w.name, ""), ":%d", &counted)
	require.NoError(t, err)
	require.GreaterOrEqual(t, counted, w.acked, "an acknowledged write is lost")
	require.LessOrEqual(t, counted, w.sent, "a write was applied twice")
	set := counted
	if c.Do("GET", w.key(counted+1)) == servertest.Bulk(killValue(counted+1)) {
		set++
	}
	var reads [][]any
	first := max(set-keysPerWriter, 0) + 1
	for step := first; step <= set; step++ {
		reads = append(reads, []any{"GET", w.key(step)})
	}
	for i, reply := range c.Pipeline(reads) {
		require.True(t, reply == servertest.Bulk(killValue(first+i)), "%s holds %.30q", w.key(first+i), reply)
	}
	w.acked, w.sent = counted, counted
	return len(reads) + 1
}

func TestKillUnderLoadLosesNothing(t *testing.T) {
	p := startProcess(t, "--maxmemory", "48mb")
	writers := make([]killWriter, 6)
	for i := range writers {
		writers[i].name = fmt.Sprint("writer", i)
	}
	random := rand.New(rand.NewPCG(9, 9))
	for _, settings := range [][]string{
		nil, nil, nil, {"--appendfsync", "always"}, {"--appendfsync", "no"}, {"--appendonly", "no"}, {"--debug-demote-interval", "5"}, nil,
	} {
		var progress atomic.Int64
		var running sync.WaitGroup
		for i := range writers {
			c := p.dial()
			running.Go(func() { writers[i].run(c, &progress) })
		}
		steps := int64(2000 + random.IntN(25_000))
		servertest.WaitFor(t, "the writers", func() bool { return progress.Load() > steps })
		p.kill()
		running.Wait()

		p.start(settings...)
		c, keys := p.dial(), 0
		size := c.Do("DBSIZE")
		for i := range writers {
			if c.Do("EXISTS", writers[i].name) == ":0\r\n" {
				keys-- // check makes the counter
			}
			keys += writers[i].check(t, c)
		}
		require.Equal(t, fmt.Sprintf(":%d\r\n", keys), size)
	}
	require.Positive(t, p.dial().InfoInt("tier_disk_reads"))
}
