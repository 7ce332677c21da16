package server_test

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

var monitorLine = regexp.MustCompile(`^\+\d{10}\.\d{6} (\[.*)\r\n$`)

func monitorOf(t *testing.T, c *servertest.Client) (nextLine func() string) {
	require.Equal(t, ok, c.Do("MONITOR"))
	return func() string { return monitorLine.ReplaceAllString(c.Receive(), "$1") }
}

func TestMonitorLines(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c, waiter := s.Dial(), s.Dial()
		next := monitorOf(t, s.Dial())
		c.Do("set", "k", "a \"b\"\\\r\n\t\a\b\x00\x7f\xff")
		doAll(c, "select 2", "CONFIG GET port", "nosuch", "get", "incrby k x", "auth secret", "hello 2 auth u secret",
			"multi", "set a 1", "exec", "multi", "nosuch", "exec", `eval "redis.call('select',3) redis.call('get','a')" 0`)
		from := strings.NewReplacer("ME", c.Conn.LocalAddr().String(), "WAITER", waiter.Conn.LocalAddr().String())
		expect := func(lines ...string) {
			for _, want := range lines {
				require.Equal(t, from.Replace(want), next())
			}
		}
		expect(`[0 ME] "set" "k" "a \"b\"\\\r\n\t\a\b\x00\x7f\xff"`, `[2 ME] "select" "2"`, `[2 ME] "incrby" "k" "x"`,
			`[2 ME] "auth" "(redacted)"`, `[2 ME] "hello" "2" "auth" "(redacted)" "(redacted)"`,
			`[2 ME] "multi"`, `[2 ME] "set" "a" "1"`, `[2 ME] "exec"`, `[2 ME] "multi"`, `[2 ME] "exec"`,
			`[2 ME] "eval" "redis.call('select',3) redis.call('get','a')" "0"`, `[3 lua] "select" "3"`, `[3 lua] "get" "a"`)

		waiter.Send("blpop l 0\r\n")
		expect(`[0 WAITER] "blpop" "l" "0"`)
		doAll(c, "select 0", "lpush l v")
		waiter.Receive()
		doAll(c, "ping")
		expect(`[0 ME] "select" "0"`, `[0 ME] "lpush" "l" "v"`, `[0 ME] "ping"`)
	})
}

func TestAMonitorsOwnCommands(t *testing.T) {
	path := socketPath(t)
	s := servertest.Start(t, "--unixsocket", path)
	m, other := servertest.Dial(t, path), s.Dial()
	assert.Equal(t, "*1\r\n-ERR MONITOR isn't allowed for DENY BLOCKING client\r\n", doAll(m, "MULTI", "MONITOR", "EXEC"))
	id := idOf(m)
	next := monitorOf(t, m)
	assert.Equal(t, "OU", listed(other, id)["flags"])
	m.Send("GET k\r\nPING\r\nRESET\r\nGET k\r\n")
	for _, want := range []string{"-ERR Replica can't interact with the keyspace\r\n", pong, `[0 unix:` + path + `] "PING"`, "+RESET\r\n", null} {
		assert.Equal(t, want, next())
	}
	other.Do("PING")
	assert.Equal(t, pong, m.Do("PING"))
}

func TestMonitorShowsWritesInTheirTrueOrder(t *testing.T) {
	t.Parallel()
	const writes = 1000
	s := servertest.Start(t)
	next := monitorOf(t, s.Dial())
	var writers sync.WaitGroup
	for _, letter := range []string{"a", "b", "c"} {
		c := s.Dial()
		writers.Go(func() {
			for range writes {
				_, err := c.Try("APPEND", "k", letter)
				assert.NoError(t, err)
			}
		})
	}
	writers.Wait() // the monitor has read nothing yet
	var replayed []byte
	for range 3 * writes {
		line := next()
		replayed = append(replayed, line[len(line)-2])
	}
	assert.True(t, servertest.Bulk(string(replayed)) == s.Dial().Do("GET", "k"))
}

func TestASlowMonitorBlocksNoOne(t *testing.T) {
	t.Parallel()
	const writes = 200 // of 64 KB, which is more than a socket holds
	s := servertest.Start(t)
	c, next, value := s.Dial(), monitorOf(t, s.Dial()), strings.Repeat("v", 64<<10)
	for range writes {
		require.Equal(t, ok, c.Do("SET", "k", value))
	}
	assert.True(t, strings.HasSuffix(next(), `"k" "`+value+`"`))
}
