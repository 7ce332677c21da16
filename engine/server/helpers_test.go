package server_test

import (
	"bytes"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/config"
	"terrace/engine/server"
	"terrace/engine/servertest"
)

const (
	ok     = "+OK\r\n"
	pong   = "+PONG\r\n"
	null   = "$-1\r\n"
	noAuth = "-NOAUTH Authentication required.\r\n"
)

// clock moves only when a test says so.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time { return time.Unix(1_700_000_000, c.elapsed.Load()) }

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// logBuffer collects a server's log.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func listenOnLoopback(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func portOf(addr net.Addr) string { return strconv.Itoa(addr.(*net.TCPAddr).Port) }

// startBare starts a server without the harness, which brings its own listener.
func startBare(t *testing.T, o server.Options, args ...string) (*server.Server, error) {
	store, err := config.Load(servertest.WithDefaults(args, "--dir", t.TempDir(), "--maxmemory", "64mb", "--port", "0"))
	require.NoError(t, err)
	o.Config = store
	s, err := server.Start(o)
	if err == nil {
		t.Cleanup(func() { require.NoError(t, s.Close()) })
	}
	return s, err
}

// socketPath avoids t.TempDir, whose names can be too long for a socket.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "terrace")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}

func waitForInfo(t *testing.T, c *servertest.Client, field string, want int64) {
	t.Helper()
	servertest.WaitFor(t, field+" to be "+strconv.FormatInt(want, 10), func() bool { return c.InfoInt(field) == want })
}

// body returns the text in a bulk reply.
func body(reply string) string {
	_, text, _ := strings.Cut(reply, "\r\n")
	return strings.TrimSuffix(text, "\r\n")
}

func idOf(c *servertest.Client) string { return strings.Trim(c.Do("CLIENT", "ID"), ":\r\n") }

// listed returns the fields of one connection's line in CLIENT LIST.
func listed(asker *servertest.Client, id string) map[string]string {
	fields := make(map[string]string)
	for _, pair := range strings.Fields(body(asker.Do("CLIENT", "LIST", "ID", id))) {
		name, value, _ := strings.Cut(pair, "=")
		fields[name] = value
	}
	return fields
}

// An exchange is an inline request and its reply.
type exchange struct{ request, reply string }

func converse(t *testing.T, c *servertest.Client, script []exchange) {
	t.Helper()
	for _, e := range script {
		c.Send(e.request + "\r\n")
		require.Equal(t, strings.TrimSuffix(e.reply, "\r\n")+"\r\n", c.Receive(), e.request)
	}
}
