// Package servertest starts servers for tests and talks to them: terrace in the
// test's own process, or a real Valkey to compare with. Both listen on loopback
// and stop when the test ends. Whatever goes wrong fails the test.
//
// A Server may be dialled from any goroutine; a Client belongs to one at a time.
package servertest

import (
	"cmp"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/config"
	"terrace/engine/server"
)

// Patience bounds every wait, so that a hang fails with a message.
const Patience = time.Minute

const anyPort = "127.0.0.1:0"

// Server is a server under test.
type Server struct {
	t     testing.TB
	dir   string
	args  []string
	start func(l net.Listener, args []string) (stop func())

	mu   sync.Mutex
	addr string
	stop func()
}

// Start runs terrace with a new data folder and maxmemory 64mb. args are as for
// "terrace serve", and override those.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return StartWith(t, server.Options{}, args...)
}

// StartWith is Start with a file system, a clock or a logger of the test's own.
// It sets the options' Config and Listener.
func StartWith(t testing.TB, o server.Options, args ...string) *Server {
	t.Helper()
	o.Logger = cmp.Or(o.Logger, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	return launch(t, args, func(l net.Listener, args []string) func() {
		store, err := config.Load(args)
		if err != nil {
			l.Close()
		}
		require.NoError(t, err)
		o.Config, o.Listener = store, l
		running, err := server.Start(o)
		require.NoError(t, err)

		stopped := make(chan struct{})
		go func() {
			select {
			case <-running.Done():
				running.Close() // the call below reports the error
			case <-stopped:
			}
		}()
		return func() {
			close(stopped)
			assert.NoError(t, running.Close())
		}
	}, "--maxmemory", "64mb")
}

// Peer runs valkey-server from PATH, without snapshots.
func Peer(t testing.TB, args ...string) *Server {
	t.Helper()
	program := Tool(t, "valkey-server")
	return launch(t, args, func(l net.Listener, args []string) func() {
		l.Close()
		cmd := exec.Command(program, args...)
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		return runProcess(t, cmd, l.Addr().String())
	}, "--save", "", "--loglevel", "warning")
}

// AboutVolume skips a test under -short, which is how the race detector runs.
func AboutVolume(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it only adds volume")
	}
}

// runProcess starts cmd and waits until addr accepts connections. The function
// that it returns interrupts the process and waits for its end.
func runProcess(t testing.TB, cmd *exec.Cmd, addr string) (stop func()) {
	t.Helper()
	require.NoError(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	stop = func() {
		_ = cmd.Process.Signal(os.Interrupt)
		<-exited
	}
	t.Cleanup(stop)
	WaitFor(t, cmd.Path+" to listen", func() bool {
		select {
		case <-exited:
			t.Fatalf("%s ended at its start: %v", cmd.Path, cmd.ProcessState)
		default:
		}
		probe, err := net.Dial("tcp", addr)
		if err == nil {
			probe.Close()
		}
		return err == nil
	})
	return stop
}

func launch(t testing.TB, args []string, start func(net.Listener, []string) func(), defaults ...string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir(), addr: anyPort, stop: func() {}}
	s.start = func(l net.Listener, args []string) func() {
		port := strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
		return start(l, WithDefaults(args, append(defaults, "--dir", s.dir, "--bind", "127.0.0.1", "--port", port)...))
	}
	t.Cleanup(s.Stop)
	s.Restart(args...)
	return s
}

// WithDefaults puts flags where they override the config file in args, if there
// is one, and are overridden by the flags in args.
func WithDefaults(args []string, flags ...string) []string {
	if len(args) > 0 && !strings.HasPrefix(args[0], "--") {
		return slices.Concat(args[:1], flags, args[1:])
	}
	return slices.Concat(flags, args)
}

// Restart stops the server cleanly, if it runs, and starts it on the same folder
// and, if that is still free, the same port. args are added to those that it had.
// Clients must dial again.
func (s *Server) Restart(args ...string) {
	s.t.Helper()
	s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	l, err := net.Listen("tcp", s.addr)
	if err != nil {
		l, err = net.Listen("tcp", anyPort)
	}
	require.NoError(s.t, err)
	s.addr, s.args = l.Addr().String(), append(s.args, args...)
	s.stop = sync.OnceFunc(s.start(l, s.args))
}

// Stop stops the server cleanly; Restart starts it again.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
}

// Addr returns the server's host and port.
func (s *Server) Addr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr
}

// Dir returns the data folder.
func (s *Server) Dir() string { return s.dir }

// Dial connects a new client.
func (s *Server) Dial() *Client {
	s.t.Helper()
	return Dial(s.t, s.Addr())
}

// Tool returns the path of a program on PATH. Without it the test is skipped,
// or fails if the environment variable CI is set.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not on PATH", name)
	}
	require.NoError(t, err)
	return path
}

// WaitFor polls until done returns true. Unlike require.Eventually it stays on
// the test's goroutine, so done may use a Client.
func WaitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
