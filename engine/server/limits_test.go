package server_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// echoes returns a pipeline that, like its replies, overflows any socket's buffers.
func echoes() (requests, replies string) {
	var in, out strings.Builder
	for i := range 4800 {
		text := strings.Repeat(fmt.Sprintf("%10d", i), 1000)
		in.WriteString("*2\r\n$4\r\nECHO\r\n" + servertest.Bulk(text))
		out.WriteString(servertest.Bulk(text))
	}
	return in.String(), out.String()
}

// bigGets stores a value and asks for 32 MB of replies in a few bytes.
func bigGets(t *testing.T, c *servertest.Client) (count int, reply string) {
	value := strings.Repeat("v", 256<<10)
	require.Equal(t, ok, c.Do("SET", "big", value))
	c.Send(strings.Repeat("GET big\r\n", 128))
	return 128, servertest.Bulk(value)
}

func waitForBacklog(t *testing.T, observer *servertest.Client, least int64) {
	servertest.WaitFor(t, "a backlog", func() bool { return observer.InfoInt("client_unsent_bytes") >= least })
}

func TestPipelineSentBeforeAnyRead(t *testing.T) {
	requests, replies := echoes()
	s := servertest.Start(t)
	observer := s.Dial()

	t.Run("twice on one connection", func(t *testing.T) {
		c := s.Dial()
		for range 2 {
			spools := observer.InfoInt("client_output_spools")
			c.Send(requests)
			assert.Greater(t, observer.InfoInt("client_output_spools"), spools)
			assert.Less(t, observer.InfoInt("mem_clients_normal"), int64(1<<20))
			entries, err := os.ReadDir(s.Dir())
			require.NoError(t, err)
			assert.NotContains(t, fmt.Sprint(entries), "spool")

			got := make([]byte, len(replies))
			_, err = io.ReadFull(c.Conn, got)
			require.NoError(t, err)
			require.True(t, replies == string(got))
			require.Equal(t, pong, c.Do("PING"))
			waitForInfo(t, observer, "client_unsent_bytes", 0)
		}
	})
	t.Run("then a half close", func(t *testing.T) {
		c := s.Dial()
		c.Send(requests)
		require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
		assert.True(t, replies == c.ReceiveUntilClosed())
	})
	t.Run("with a malformed request in the middle", func(t *testing.T) {
		c := s.Dial()
		c.Send(requests + "*x\r\n" + requests)
		assert.True(t, replies+"-ERR Protocol error: invalid multibulk length\r\n" == c.ReceiveUntilClosed())
	})
	t.Run("and never read", func(t *testing.T) {
		c := s.Dial()
		id := idOf(c)
		c.Send(requests)
		c.Close()
		servertest.WaitFor(t, "the connection to end", func() bool { return len(listed(observer, id)) == 0 })
	})
}

func TestSlowReaderOnlyBlocks(t *testing.T) {
	s := servertest.Start(t)
	c, observer := s.Dial(), s.Dial()
	count, reply := bigGets(t, c)
	waitForBacklog(t, observer, 1)
	time.Sleep(200 * time.Millisecond) // a spool would have begun by now
	assert.Zero(t, observer.InfoInt("client_output_spools"))
	assert.Less(t, observer.InfoInt("mem_clients_normal"), int64(1<<20))
	for range count {
		require.True(t, reply == c.Receive())
	}
}

func TestStopIsNotHeldUpByClients(t *testing.T) {
	s := servertest.Start(t)
	blocked, spooled, partial, observer := s.Dial(), s.Dial(), s.Dial(), s.Dial()
	bigGets(t, blocked)
	waitForBacklog(t, observer, 1)
	requests, _ := echoes()
	spooled.Send(requests)
	partial.Send("*2\r\n$3\r\nGET")
	s.Stop()
	assert.Empty(t, partial.ReceiveUntilClosed())
}

func TestHardOutputLimit(t *testing.T) {
	s := servertest.Start(t)
	c, observer := s.Dial(), s.Dial()
	require.Equal(t, ok, observer.Do("CONFIG", "SET", "client-output-buffer-limit", "normal 2mb 0 0"))
	count, reply := bigGets(t, c)
	waitForInfo(t, observer, "client_output_buffer_limit_disconnections", 1)
	got := c.ReceiveUntilClosed()
	assert.Less(t, len(got), count*len(reply))
	assert.True(t, strings.HasPrefix(strings.Repeat(reply, count), got))
}

func TestSoftOutputLimit(t *testing.T) {
	var clock clock
	s := servertest.StartWith(t, server.Options{Now: clock.now}, "--client-output-buffer-limit", "normal", "0", "1mb", "10")
	c, observer := s.Dial(), s.Dial()
	count, reply := bigGets(t, c)
	waitForBacklog(t, observer, 1<<20)
	for range count {
		require.True(t, reply == c.Receive(), "a passing backlog is allowed")
	}

	bigGets(t, c)
	servertest.WaitFor(t, "the limit to strike", func() bool {
		clock.advance(time.Second)
		return observer.InfoInt("client_output_buffer_limit_disconnections") == 1
	})
	assert.Less(t, len(c.ReceiveUntilClosed()), count*len(reply))
}

func TestQueryBufferLimit(t *testing.T) {
	s := servertest.Start(t, "--client-query-buffer-limit", "1500000")
	c := s.Dial()
	fits := []any{"SET", "k", strings.Repeat("v", 1_499_900)}
	assert.Equal(t, []string{ok, ok, ok}, c.Pipeline([][]any{fits, fits, fits}), "the limit is for one request")

	_, err := c.Try("SET", "too-big", strings.Repeat("v", 1_500_000))
	require.Error(t, err)
	unfinished := s.Dial()
	unfinished.Send("PING\r\n*1\r\n$9000000\r\n" + strings.Repeat("v", 1_500_000))
	assert.Equal(t, pong, unfinished.ReceiveUntilClosed())
	observer := s.Dial()
	assert.Equal(t, null, observer.Do("GET", "too-big"))
	assert.EqualValues(t, 2, observer.InfoInt("client_query_buffer_limit_disconnections"))
}

func TestMaxBulkChangesLive(t *testing.T) {
	c := servertest.Start(t).Dial()
	c.Send("CONFIG SET proto-max-bulk-len 1mb\r\nSETRANGE k 1048576 x\r\n")
	assert.Equal(t, ok, c.Receive())
	assert.Contains(t, c.Receive(), "exceeds maximum allowed size")
	c.Send("*1\r\n$1048577\r\n")
	assert.Equal(t, "-ERR Protocol error: invalid bulk length\r\n", c.ReceiveUntilClosed())
}

func TestMaxClients(t *testing.T) {
	s := servertest.Start(t, "--maxclients", "2")
	first, second := s.Dial(), s.Dial()
	assert.Equal(t, "-ERR max number of clients reached\r\n", s.Dial().ReceiveUntilClosed())
	assert.EqualValues(t, 1, first.InfoInt("rejected_connections"))

	second.Send("QUIT\r\n")
	assert.Equal(t, ok, second.ReceiveUntilClosed())
	assert.Equal(t, pong, s.Dial().Do("PING"))
	assert.Equal(t, ok, first.Do("CONFIG", "SET", "maxclients", 3))
	assert.Equal(t, pong, s.Dial().Do("PING"))
}

func TestIdleTimeout(t *testing.T) {
	var clock clock
	s := servertest.StartWith(t, server.Options{Now: clock.now}, "--timeout", "1000")
	idle, stuck, active := s.Dial(), s.Dial(), s.Dial()
	id := idOf(idle)
	bigGets(t, stuck)

	var longest string
	servertest.WaitFor(t, "the quiet clients to go", func() bool {
		if seconds, found := listed(active, id)["idle"]; found {
			longest = seconds
		}
		clock.advance(5 * time.Second)
		return active.InfoInt("connected_clients") == 1
	})
	assert.Regexp(t, `^1\d\d\d$`, longest)
	assert.Empty(t, idle.ReceiveUntilClosed())
}
