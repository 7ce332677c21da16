package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

func TestClientEviction(t *testing.T) {
	t.Parallel()
	part := strings.Repeat("v", 100<<10)
	repeat := func(command string) (requests string) {
		for i := range 20 {
			requests += servertest.Request(command, fmt.Sprint(i, part))
		}
		return requests
	}
	for name, requests := range map[string]string{
		"input":         "*2\r\n$4\r\nECHO\r\n$9000000\r\n" + strings.Repeat(part, 20),
		"output":        servertest.Request("SET", "k", part) + strings.Repeat("GET k\r\n", 200),
		"transaction":   "MULTI\r\n" + repeat("ECHO"),
		"watches":       repeat("WATCH"),
		"subscriptions": repeat("SUBSCRIBE"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := servertest.Start(t, "--client-output-buffer-limit", "normal 1gb 0 0")
			exempt, greedy, small := s.Dial(), s.Dial(), s.Dial()
			require.Equal(t, ok, exempt.Do("CLIENT", "NO-EVICT", "on"))
			id := idOf(exempt)
			exempt.Send(requests)
			greedy.Send(requests)
			require.Equal(t, ok, small.Do("CONFIG", "SET", "maxmemory-clients", "2%"))
			waitForInfo(t, small, "evicted_clients", 1)
			greedy.ReceiveUntilClosed()
			assert.NotEmpty(t, listed(small, id))
			assert.EqualValues(t, 2, small.InfoInt("connected_clients"))
		})
	}
}

func TestEvictionTakesTheLargestOnly(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "--maxmemory-clients", "1500kb")
	var clients []*servertest.Client
	for _, watches := range []int{5, 9, 3} {
		c := s.Dial()
		for i := range watches {
			require.Equal(t, ok, c.Do("WATCH", fmt.Sprint(i, strings.Repeat("k", 100<<10))))
		}
		clients = append(clients, c)
	}
	assert.Empty(t, clients[1].ReceiveUntilClosed())
	assert.EqualValues(t, 1, clients[0].InfoInt("evicted_clients"))
	assert.Equal(t, pong, clients[2].Do("PING"))
}

func TestOneClientsWatchesAndSubscriptionsAreBounded(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "--maxmemory", "16mb")
	refusalOf := func(c *servertest.Client, command string) (reply string) {
		for i := 0; i < 100 && !strings.HasPrefix(reply, "-"); i++ {
			reply = c.Do(command, fmt.Sprintf("%0100000d", i))
		}
		return reply[:min(len(reply), 200)]
	}
	require.Contains(t, refusalOf(s.Dial(), "SUBSCRIBE"), "-OOM the subscriptions of one client")

	c, transaction := s.Dial(), [][]any{{"MULTI"}, {"INCR", "n"}, {"EXEC"}}
	require.Contains(t, refusalOf(c, "WATCH"), "-ERR the keys that one client watches")
	require.Equal(t, "*-1\r\n", c.Pipeline(transaction)[2], "it must not run unguarded")
	require.Equal(t, "+OK\r\n", c.Do("WATCH", "n"))
	require.Equal(t, "*1\r\n:1\r\n", c.Pipeline(transaction)[2])
}

func TestQueuedCommandsCountAsInput(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "--client-query-buffer-limit", "1mb")
	c, value := s.Dial(), strings.Repeat("v", 600<<10)
	set := []any{"SET", "k", value}
	assert.Equal(t, "*1\r\n"+ok, c.Pipeline([][]any{{"MULTI"}, set, {"EXEC"}})[2])
	assert.Equal(t, []string{ok, ok, "+QUEUED\r\n"}, c.Pipeline([][]any{set, {"MULTI"}, set}))
	_, err := c.Try(set...)
	require.Error(t, err)
	assert.EqualValues(t, 1, s.Dial().InfoInt("client_query_buffer_limit_disconnections"))
}
