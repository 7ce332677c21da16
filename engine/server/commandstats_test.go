package server_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// doAll sends inline requests one by one, and returns the last reply.
func doAll(c *servertest.Client, requests ...string) (reply string) {
	for _, request := range requests {
		c.Send(request + "\r\n")
		reply = c.Receive()
	}
	return reply
}

// callCounts returns a line of commandstats without its times.
func callCounts(c *servertest.Client, name string) string {
	line := regexp.MustCompile(`cmdstat_` + regexp.QuoteMeta(name) + `:(calls=\d+),usec=\d+,usec_per_call=\d+\.\d\d,(\S+)`)
	if m := line.FindStringSubmatch(c.Do("INFO", "commandstats")); m != nil {
		return m[1] + "," + m[2]
	}
	return ""
}

func TestCommandAndErrorStats(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c := s.Dial()
		doAll(c, "GET before", "CONFIG RESETSTAT", "SET k v", "SET k", "INCR k", "LPUSH k v", "NOSUCH", "CLIENT ID",
			"MULTI", "SET k w", "INCR k", "EXEC", "MULTI", "SET k never", "DISCARD", "BLPOP none 0.001",
			`EVAL "return redis.call('lpush','k','v')" 0`, `EVAL "return redis.error_reply('MY:OWN trouble')" 0`)
		for name, want := range map[string]string{
			"set": "calls=2,rejected_calls=1,failed_calls=0", "incr": "calls=2,rejected_calls=0,failed_calls=2",
			"lpush": "calls=2,rejected_calls=0,failed_calls=2", "eval": "calls=2,rejected_calls=0,failed_calls=2",
			"client|id": "calls=1,rejected_calls=0,failed_calls=0", "blpop": "calls=1,rejected_calls=0,failed_calls=0",
			"exec": "calls=1,rejected_calls=0,failed_calls=0", "get": "", "client": "",
		} {
			assert.Equal(t, want, callCounts(c, name), name)
		}
		assert.Equal(t, "# Errorstats\r\nerrorstat_ERR:count=4\r\nerrorstat_MY_OWN:count=1\r\nerrorstat_WRONGTYPE:count=2\r\n",
			body(c.Do("INFO", "errorstats")))
		assert.EqualValues(t, 7, c.InfoInt("total_error_replies"))

		doAll(c, "CONFIG RESETSTAT")
		assert.Equal(t, "# Errorstats\r\n", body(c.Do("INFO", "errorstats")))
		assert.Empty(t, callCounts(c, "set"))
		assert.NotContains(t, c.Do("INFO", "latencystats"), "usec_set")

		for i := range 200 {
			c.Do("EVAL", "return redis.error_reply(ARGV[1])", 0, fmt.Sprintf("CODE%d text", i))
		}
		assert.Equal(t, 129, strings.Count(c.Do("INFO", "errorstats"), "errorstat_"))
		assert.Contains(t, c.Do("INFO", "errorstats"), "errorstat_ERRORSTATS_OVERFLOW:count=72\r\n")
	})
}

func TestNoCallIsLostAmongConnections(t *testing.T) {
	t.Parallel()
	const clients, rounds = 20, 50
	names := strings.Fields("get strlen ttl pttl type exists llen hlen scard zcard xlen") // more than a tally holds
	s := servertest.Start(t)
	var requests strings.Builder
	for range rounds {
		for _, name := range names {
			requests.WriteString(name + " k\r\n")
		}
	}
	var all sync.WaitGroup
	for range clients {
		c := s.Dial()
		c.Send("CLIENT REPLY OFF\r\n" + requests.String() + "CLIENT REPLY ON\r\n")
		all.Go(func() {
			reply, _ := c.TryReceive()
			assert.Equal(t, ok, reply)
		})
	}
	all.Wait()
	c := s.Dial()
	for _, name := range names {
		assert.Equal(t, "calls=1000,rejected_calls=0,failed_calls=0", callCounts(c, name), name)
		assert.Regexp(t, `(?s)calls\r\n:1000\r\n.*histogram_usec\r\n\*\d+\r\n(:\d+\r\n)+:1000\r\n$`, c.Do("LATENCY", "HISTOGRAM", name))
	}
}

func TestLatencyTracking(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c := s.Dial()
		doAll(c, "CONFIG RESETSTAT", "GET k", `CONFIG SET latency-tracking-info-percentiles "0 50.5 100"`)
		assert.Regexp(t, `latency_percentiles_usec_get:p0=\d+\.\d{3},p50.5=\d+\.\d{3},p100=\d+\.\d{3}\r\n`, c.Do("INFO", "latencystats"))
		assert.Regexp(t, `^\*2\r\n\$3\r\nget\r\n\*4\r\n\$5\r\ncalls\r\n:1\r\n\$14\r\nhistogram_usec\r\n\*2\r\n:\d+\r\n:1\r\n$`,
			c.Do("LATENCY", "HISTOGRAM", "GET", "set", "nosuch"))
		assert.Regexp(t, `^\*4\r\n`, c.Do("LATENCY", "HISTOGRAM", "config"), "its subcommands")

		doAll(c, "CONFIG SET latency-tracking no", "CONFIG RESETSTAT", "GET k")
		assert.Equal(t, "# Latencystats\r\n", body(c.Do("INFO", "latencystats")))
		assert.Equal(t, "*0\r\n", c.Do("LATENCY", "HISTOGRAM", "get"))
	})
}

func TestLatencySpikes(t *testing.T) {
	t.Parallel()
	var clock clock
	c := servertest.StartWith(t, server.Options{Now: clock.now}, "--enable-debug-command", "yes").Dial()
	assert.Contains(t, doAll(c, "DEBUG SLEEP 0.002", "LATENCY DOCTOR"), "monitoring is off")
	converse(t, c, []exchange{{"LATENCY LATEST", "*0"}, {"LATENCY HISTORY command", "*0"},
		{"LATENCY GRAPH command", "-ERR No samples available for event 'command'"}})

	doAll(c, "CONFIG SET latency-monitor-threshold 1", "DEBUG SLEEP 0.002", "DEBUG SLEEP 0.012")
	clock.advance(5e9)
	doAll(c, "DEBUG SLEEP 0.002", "CONFIG SET latency-monitor-threshold 0")
	assert.Regexp(t, `^\*2\r\n\*2\r\n:1700000000\r\n:\d{2,}\r\n\*2\r\n:1700000005\r\n:\d+\r\n$`, c.Do("LATENCY", "HISTORY", "command"))
	assert.Regexp(t, `\*4\r\n\$7\r\ncommand\r\n:1700000005\r\n:\d+\r\n:\d{2,}\r\n`, c.Do("LATENCY", "LATEST"))
	assert.Regexp(t, `command - high \d{2,} ms.*\n +5s ago +\d+ ms #+\n +0s ago`, c.Do("LATENCY", "GRAPH", "command"))
	assert.Contains(t, c.Do("LATENCY", "DOCTOR"), "command: spikes in 2 different seconds")
	converse(t, c, []exchange{{"LATENCY RESET nosuch command", ":1"}, {"LATENCY HISTORY command", "*0"}})
}

func TestSlowlog(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c := s.Dial()
		newest := func() string { return c.Do("SLOWLOG", "GET", 1) }
		doAll(c, "CLIENT SETNAME me", "CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 3", "SET k v")
		assert.Regexp(t, `^\*1\r\n\*6\r\n:\d+\r\n:\d{10}\r\n:\d+\r\n`+regexp.QuoteMeta(
			servertest.Request("SET", "k", "v")+servertest.Bulk(c.Conn.LocalAddr().String())+servertest.Bulk("me"))+`$`, newest())

		doAll(c, "MGET "+strings.Repeat("k ", 40))
		assert.Contains(t, newest(), servertest.Bulk("k")+servertest.Bulk("... (10 more arguments)"))
		c.Do("ECHO", strings.Repeat("x", 130))
		assert.Contains(t, newest(), servertest.Bulk(strings.Repeat("x", 128)+"... (2 more bytes)"))
		doAll(c, "MULTI", "GET k", "EXEC")
		assert.Contains(t, newest(), servertest.Request("GET", "k"))
		for _, request := range []string{"AUTH u secret", "HELLO 2 AUTH u secret", "ACL SETUSER u >secret", "CONFIG SET masterauth secret"} {
			doAll(c, request)
			entry := newest()
			assert.Contains(t, entry, "(redacted)", request)
			assert.NotContains(t, entry, "secret", request)
		}
		assert.Regexp(t, `^\*3\r\n`, c.Do("SLOWLOG", "GET", -1))
		converse(t, c, []exchange{
			{"SLOWLOG LEN", ":3"}, {"SLOWLOG GET 0", "*0"}, {"SLOWLOG GET -2", "-ERR count should be greater than or equal to -1"},
			{"CONFIG SET slowlog-log-slower-than -1", ok}, {"SLOWLOG RESET", ok}, {"SLOWLOG LEN", ":0"},
		})
	})
}

func TestMemoryReports(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c := s.Dial()
	c.Do("SET", "large", strings.Repeat("v", 1<<20))
	c.Do("SET", "small", "v")
	large, small := c.Do("MEMORY", "USAGE", "large"), c.Do("MEMORY", "USAGE", "small")
	assert.Regexp(t, `^:1\d{6}\r\n$`, large)
	doAll(c, "TIER DEMOTEALL", "CONFIG RESETSTAT")
	converse(t, c, []exchange{{"MEMORY USAGE large", large}, {"MEMORY USAGE small SAMPLES 0", small}, {"MEMORY USAGE none", null}})
	for _, field := range []string{"tier_hot_keys", "tier_promotions", "tier_page_reads"} {
		assert.Zero(t, c.InfoInt(field), field)
	}
	stats := c.Do("MEMORY", "STATS")
	assert.Contains(t, stats, "keys.count\r\n:2\r\n")
	assert.Contains(t, stats, "tier.cold.keys\r\n:2\r\n")
	assert.Contains(t, c.Do("MEMORY", "DOCTOR"), "0 keys are in memory, and 2 only on disk")
	assert.Regexp(t, `/memory/classes/total:bytes [1-9]`, c.Do("MEMORY", "MALLOC-STATS"))
}

func TestServerCommandsRunInsideATransaction(t *testing.T) {
	t.Parallel()
	requests := strings.Split(`INFO everything,CONFIG GET port,CONFIG SET maxmemory 48mb,CONFIG RESETSTAT,CLIENT LIST,CLIENT INFO,`+
		`CLIENT KILL ID 999,CLIENT UNBLOCK 999,CLIENT SETNAME a,CLIENT NO-TOUCH on,CLIENT PAUSE 1 WRITE,CLIENT UNPAUSE,SLOWLOG GET,SLOWLOG RESET,`+
		`LATENCY DOCTOR,LATENCY HISTOGRAM,MEMORY STATS,MEMORY DOCTOR,MEMORY PURGE,MEMORY MALLOC-STATS,MEMORY USAGE k,`+
		`WAIT 1 0,WAITAOF 1 1 0,ROLE,LOLWUT,MODULE LIST`, ",")
	c := servertest.Start(t, "--slowlog-log-slower-than", "0", "--latency-monitor-threshold", "1").Dial()
	for _, request := range requests {
		reply := doAll(c, "MULTI", "SET k v", request, "EXEC")
		require.Regexp(t, `^\*2\r\n\+OK\r\n[^-]`, reply, request)
	}
}

// Runs of one command in a pipeline are timed in groups.
func TestSlowCallIsFoundInAPipeline(t *testing.T) {
	var slow atomic.Bool
	disk := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if slow.Load() && op.Kind == errorfs.OpFileReadAt {
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	}))
	c := servertest.StartWith(t, server.Options{FS: disk}, "--slowlog-log-slower-than", "100000", "--disk-direct-io", "no").Dial()
	doAll(c, "HSET cold f "+strings.Repeat("v", 100), "TIER DEMOTEALL", "TOUCH cold", "SET wrong x")
	var requests [][]any
	for _, key := range strings.Fields("a b c wrong d e cold f g h") {
		requests = append(requests, []any{"HGET", key, "f"})
	}
	slow.Store(true)
	c.Pipeline(requests)
	slow.Store(false)
	require.Equal(t, "calls=10,rejected_calls=0,failed_calls=1", callCounts(c, "hget"))
	require.Contains(t, c.Do("SLOWLOG", "GET"), servertest.Request("HGET", "cold", "f"))
}
