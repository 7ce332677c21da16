package server_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func TestRequestsSplitAnywhere(t *testing.T) {
	c := servertest.Start(t).Dial()
	random := rand.New(rand.NewPCG(1, 2))
	var stream strings.Builder
	var want []string
	for i := range 3000 {
		size := random.IntN(50)
		if i%100 == 0 {
			size = random.IntN(600_000)
		}
		value := strings.Repeat(string(rune('a'+i%26)), size)
		stream.WriteString(servertest.Request("SET", "k", value) + "\r\n*0\r\nGET k\r\n")
		want = append(want, ok, servertest.Bulk(value))
	}
	for rest := stream.String(); rest != ""; {
		n := min(len(rest), 1+random.IntN(1<<random.IntN(17)))
		c.Send(rest[:n])
		rest = rest[n:]
	}
	for i, reply := range want {
		require.True(t, reply == c.Receive(), "reply %d", i)
	}
}

func TestRequestWithManyArguments(t *testing.T) {
	c := servertest.Start(t).Dial()
	request := []any{"EXISTS"}
	for range 100_000 {
		request = append(request, "k")
	}
	assert.Equal(t, []string{ok, ":100000\r\n", pong}, c.Pipeline([][]any{{"SET", "k", 1}, request, {"PING"}}))
}

func TestClientsDoNotShareBytes(t *testing.T) {
	s := servertest.Start(t)
	var clients sync.WaitGroup
	for id := range 20 {
		c := s.Dial()
		clients.Go(func() {
			for i := range 200 {
				text := strings.Repeat(fmt.Sprint(id, "/", i, " "), 1+i*i%3000)
				reply, err := c.Try("ECHO", text)
				if !assert.NoError(t, err) || !assert.True(t, reply == servertest.Bulk(text)) {
					return
				}
			}
		})
	}
	clients.Wait()
}

// A close that arrives with the last bytes causes no wake-up of its own.
func TestCloseBehindTheLastBytesIsSeen(t *testing.T) {
	for name, test := range map[string]struct{ sent, replies string }{
		"whole requests":  {"PING\r\nPING\r\n", pong + pong},
		"partial request": {"PING\r\n*2\r\n$4\r\nECHO\r\n$5\r\nab", pong},
	} {
		t.Run(name, func(t *testing.T) {
			// Connections made before the start have it all queued when they are accepted.
			l := listenOnLoopback(t)
			var clients []*servertest.Client
			for range 10 {
				c := servertest.Dial(t, l.Addr().String())
				c.Send(test.sent)
				require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
				clients = append(clients, c)
			}
			_, err := startBare(t, server.Options{Listener: l})
			require.NoError(t, err)
			for range 50 {
				c := servertest.Dial(t, l.Addr().String())
				require.Equal(t, pong, c.Do("PING"))
				c.Send(test.sent)
				require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
				clients = append(clients, c)
			}
			for _, c := range clients {
				assert.Equal(t, test.replies, c.ReceiveUntilClosed())
			}
			waitForInfo(t, servertest.Dial(t, l.Addr().String()), "connected_clients", 1)
		})
	}
}

func TestMalformedRequestCostsOnlyItsConnection(t *testing.T) {
	s := servertest.Start(t, "--proto-max-bulk-len", "1mb")
	bystander := s.Dial()
	for request, cause := range map[string]string{
		"*x\r\n":                           "invalid multibulk length",
		"*1\r\n$-2\r\n":                    "invalid bulk length",
		"*1\r\n$1048577\r\n":               "invalid bulk length",
		"*1\r\n$9223372036854775807\r\n":   "invalid bulk length",
		"*1\r\nPING\r\n":                   "expected '$', got 'P'",
		"ECHO \"a\r\n":                     "unbalanced quotes in request",
		strings.Repeat("a", 70_000):        "too big inline request",
		"*" + strings.Repeat("1", 200_000): "too big mbulk count string",
	} {
		c := s.Dial()
		c.Send("PING\r\n" + request + "SET after 1\r\n")
		assert.Equal(t, pong+"-ERR Protocol error: "+cause+"\r\n", c.ReceiveUntilClosed())
		assert.Equal(t, null, bystander.Do("GET", "after"))
	}
}

func TestHTTPRequestIsCutOff(t *testing.T) {
	var log logBuffer
	s := servertest.StartWith(t, server.Options{Logger: log.logger()})
	for _, head := range []string{"POST / HTTP/1.1\r\n", "host: localhost\r\n"} {
		c := s.Dial()
		c.Send(head + "\r\nSET body 1\r\n")
		assert.Empty(t, c.ReceiveUntilClosed())
	}
	assert.Equal(t, null, s.Dial().Do("GET", "body"))
	assert.Equal(t, 1, strings.Count(log.String(), "POST or Host:"), "one warning a minute")
}

func TestQuitEndsThePipeline(t *testing.T) {
	s := servertest.Start(t)
	c := s.Dial()
	c.Send("SET a 1\r\nQUIT\r\nSET a 2\r\n*x\r\n")
	assert.Equal(t, ok+ok, c.ReceiveUntilClosed())
	assert.Equal(t, servertest.Bulk("1"), s.Dial().Do("GET", "a"))
}

func TestUnloggedWriteIsNotAcknowledged(t *testing.T) {
	var failing atomic.Bool
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && strings.Contains(op.Path, "/log/") &&
			(op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt) {
			return errorfs.ErrInjected
		}
		return nil
	}))
	s := servertest.StartWith(t, server.Options{FS: fs}, "--disk-direct-io", "no")
	c, observer := s.Dial(), s.Dial()
	require.Equal(t, ok, c.Do("SET", "a", 1))

	failing.Store(true)
	c.Send("SET b 1\r\nSET c 1\r\n")
	assert.Regexp(t, "^-MISCONF [^\r]*injected error[^\r]*\r\n$", c.ReceiveUntilClosed())
	assert.Equal(t, "err", observer.Info("aof_last_write_status"))

	failing.Store(false)
	servertest.WaitFor(t, "the log to recover", func() bool { return observer.Info("aof_last_write_status") == "ok" })
	assert.Equal(t, ok, observer.Do("SET", "d", 1))
}

func TestBuffersFollowTheBytesReceived(t *testing.T) {
	s := servertest.Start(t)
	c, observer := s.Dial(), s.Dial()
	id := idOf(c)
	const size = 8 << 20
	head := fmt.Sprintf("*2\r\n$4\r\nECHO\r\n$%d\r\n", size)
	value := strings.Repeat("v", size)
	waitForField := func(name string, want int) {
		servertest.WaitFor(t, name, func() bool { return listed(observer, id)[name] == fmt.Sprint(want) })
	}

	c.Send(head + value[:300_000])
	waitForField("qbuf", len(head)+300_000)
	assert.Less(t, observer.InfoInt("client_recent_max_input_buffer"), int64(700_000))

	c.Send(value[300_000:] + "\r\n")
	assert.True(t, servertest.Bulk(value) == c.Receive())
	waitForField("qbuf-free", 0)
	waitForField("rbs", 0)
}

func TestIdleConnectionsAreSmall(t *testing.T) {
	s := servertest.Start(t)
	heap := func() int64 {
		runtime.GC()
		runtime.GC() // the second empties the pools
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	const count = 200
	request := servertest.Request("ECHO", strings.Repeat("v", 100_000))
	before := heap()
	for range count {
		c := s.Dial()
		c.Send(request)
		c.Receive()
	}
	assert.Less(t, (heap()-before)/count, int64(8<<10), "bytes for both ends of a connection")
}

func TestPipelineDoesNotAllocate(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools forget")
	}
	c := servertest.Start(t).Dial()
	request := []byte(strings.Repeat(servertest.Request("SET", "k", "value")+servertest.Request("GET", "k"), 8))
	want := strings.Repeat(ok+servertest.Bulk("value"), 8)
	reply := make([]byte, len(want))
	var err error
	allocations := testing.AllocsPerRun(2000, func() {
		if _, err = c.Conn.Write(request); err == nil {
			_, err = io.ReadFull(c.Conn, reply)
		}
	})
	require.NoError(t, err)
	assert.Equal(t, want, string(reply))
	assert.Zero(t, allocations)
}
