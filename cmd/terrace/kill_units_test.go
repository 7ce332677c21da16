package main

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// Each unit pushes a batch, one command for each element, and counts it in another database.
func TestKillsLeaveWholeTransactionsAndScripts(t *testing.T) {
	const batch = 40
	element := strings.Repeat("e", 8000) // a unit is larger than a usual frame of the log
	units := map[string]string{
		"multi": servertest.Request("MULTI") + strings.Repeat(servertest.Request("RPUSH", "multi", element), batch) +
			servertest.Request("SELECT", 1) + servertest.Request("INCR", "multi") + servertest.Request("SELECT", 0) + servertest.Request("EXEC"),
		"script": servertest.Request("EVAL", `for i = 1, ARGV[1] do redis.call('RPUSH', 'script', i) end
			redis.call('SELECT', 1) return {redis.call('INCR', 'script')}`, 0, batch),
	}
	p := startProcess(t, "--maxmemory", "48mb")
	acked := map[string]*atomic.Int64{"multi": {}, "script": {}}
	for round := range int64(4) {
		var running sync.WaitGroup
		for name, unit := range units {
			c := p.dial()
			running.Go(func() {
				for reply, err := "*", error(nil); err == nil; reply, err = c.TryReceive() {
					if reply[0] == '*' && len(reply) > 1 {
						acked[name].Add(1)
					}
					if reply[0] == '*' {
						_, _ = c.Conn.Write([]byte(unit)) // a failure shows in the read
					}
				}
			})
		}
		servertest.WaitFor(t, "the writers", func() bool { return min(acked["multi"].Load(), acked["script"].Load()) > 50*(round+1) })
		p.kill()
		running.Wait()

		p.start()
		for name := range units {
			replies := p.dial().Pipeline([][]any{{"LLEN", name}, {"SELECT", 1}, {"INCRBY", name, 0}})
			var length, count int64
			_, err := fmt.Sscanf(replies[0]+replies[2], ":%d\r\n:%d", &length, &count)
			require.NoError(t, err)
			require.Equal(t, count*batch, length, name)
			require.Contains(t, []int64{0, 1}, count-acked[name].Swap(count), name)
		}
	}
	require.Contains(t, p.dial().Do("TIER", "CHECK"), "pages")
}
