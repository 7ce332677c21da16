package server_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// A link is a server of its own, and one way to reach it.
type link struct {
	dial     func() *servertest.Client
	observer *servertest.Client
	clock    *clock
}

// overEachTransport runs a test over TCP, a Unix socket and TLS.
func overEachTransport(t *testing.T, test func(*testing.T, link)) {
	t.Parallel()
	for _, transport := range []string{"tcp", "unix", "tls"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			l, path := link{clock: new(clock)}, socketPath(t)
			s := startTLS(t, server.Options{Now: l.clock.now}, "--unixsocket", path, "--maxmemory", "32mb")
			settings := s.client("app")
			l.observer = s.Dial()
			l.dial = map[string]func() *servertest.Client{
				"tcp":  s.Dial,
				"unix": func() *servertest.Client { return servertest.Dial(t, path) },
				"tls":  func() *servertest.Client { return s.dialTLS(settings) },
			}[transport]
			test(t, l)
		})
	}
}

func resp3Subscriber(t *testing.T, c *servertest.Client) *servertest.Client {
	c.Do("HELLO", 3)
	return newsSubscriber(t, c)
}

func asResp3(push string) string { return ">" + push[1:] }

func TestBigRequestsAndUnreadPipelines(t *testing.T) {
	servertest.AboutVolume(t)
	overEachTransport(t, func(t *testing.T, l link) {
		c, value := l.dial(), strings.Repeat("0123456789", 100_000)
		require.Equal(t, ok, c.Do("SET", "k", value))
		require.True(t, servertest.Bulk(value) == c.Do("GET", "k"))

		const count = 24
		c.Send(strings.Repeat(servertest.Request("ECHO", value), count) + "QUIT\r\n")
		assert.Positive(t, l.observer.InfoInt("client_output_spools"))
		require.True(t, strings.Repeat(servertest.Bulk(value), count)+ok == c.ReceiveUntilClosed())
	})
}

func TestPushesReachIdleAndBlockedClients(t *testing.T) {
	overEachTransport(t, func(t *testing.T, l link) {
		c, want := resp3Subscriber(t, l.dial()), asResp3(pushed("message", "news", "hello"))
		require.Equal(t, ":1\r\n", l.observer.Do("PUBLISH", "news", "hello"))
		require.Equal(t, want, c.Receive())

		c.Send("BLPOP queue 0\r\n")
		waitForInfo(t, l.observer, "blocked_clients", 1)
		l.observer.Do("PUBLISH", "news", "hello")
		require.Equal(t, want, c.Receive())
		l.observer.Do("RPUSH", "queue", "job")
		require.Equal(t, pushed("queue", "job"), c.Receive())

		c.Send("BLPOP queue 0\r\n")
		waitForInfo(t, l.observer, "blocked_clients", 1)
		c.Close()
		waitForInfo(t, l.observer, "connected_clients", 1)
	})
}

func TestBacklogOfPushesWaitsOnDisk(t *testing.T) {
	overEachTransport(t, func(t *testing.T, l link) {
		if !strings.HasSuffix(t.Name(), "unix") { // whose buffers are small
			servertest.AboutVolume(t)
		}
		count, size := 1000, 12<<20
		if testing.Short() {
			count, size = 200, 1<<20
		}
		idle, midReply := resp3Subscriber(t, l.dial()), resp3Subscriber(t, l.dial())
		value := strings.Repeat("v", size)
		require.Equal(t, ok, l.observer.Do("CONFIG", "SET", "client-output-buffer-limit", "pubsub 0 0 0"))
		require.Equal(t, ok, l.observer.Do("SET", "big", value))
		midReply.Send("GET big\r\n")
		waitForBacklog(t, l.observer, 1)

		want := publishMany(t, l.observer, "news", count)
		assert.Greater(t, l.observer.InfoInt("client_unsent_bytes"), int64(count*10_000))
		require.True(t, servertest.Bulk(value) == midReply.Receive())
		for _, c := range []*servertest.Client{idle, midReply} {
			c.Send("PING\r\n")
			for i := range count {
				require.True(t, asResp3(want(i)) == c.Receive(), i)
			}
			require.Equal(t, pong, c.Receive())
		}
		waitForInfo(t, l.observer, "client_unsent_bytes", 0)
	})
}

// With 32mb there are 128 seats, so some of these clients wait in the lobby after
// every request, and all do once they have been idle.
func TestManyIdleClients(t *testing.T) {
	overEachTransport(t, func(t *testing.T, l link) {
		if strings.HasSuffix(t.Name(), "tls") {
			servertest.AboutVolume(t)
		}
		clients := make([]*servertest.Client, 150)
		for i := range clients {
			clients[i] = resp3Subscriber(t, l.dial())
			clients[i].Send(fmt.Sprintf("MULTI\r\nSET key%d %[1]d\r\nGET ke", i))
		}
		for range 3 {
			time.Sleep(110 * time.Millisecond) // a round of housekeeping
			l.clock.advance(time.Minute)
		}
		for i, c := range clients {
			c.Send(fmt.Sprintf("y%d\r\nEXEC\r\n", i))
			require.Equal(t, "+OK\r\n+QUEUED\r\n+QUEUED\r\n", c.Receive()+c.Receive()+c.Receive())
			require.Equal(t, "*2\r\n+OK\r\n"+servertest.Bulk(fmt.Sprint(i)), c.Receive())
		}
		require.Equal(t, ":150\r\n", l.observer.Do("PUBLISH", "news", "bye"))
		for i, c := range clients {
			require.Equal(t, asResp3(pushed("message", "news", "bye")), c.Receive())
			if i%2 == 0 {
				c.Close()
			}
		}
		waitForInfo(t, l.observer, "connected_clients", 76)
		require.Equal(t, ":75\r\n", l.observer.Do("CLIENT", "KILL", "USER", "default"))
		for i := 1; i < len(clients); i += 2 {
			require.Empty(t, clients[i].ReceiveUntilClosed())
		}
	})
}
