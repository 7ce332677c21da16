package server_test

import (
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// hookedListener passes each loopback connection through a function.
type hookedListener struct {
	net.Listener
	hook func(*net.TCPConn) (net.Conn, error)
}

func (l hookedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.hook(conn.(*net.TCPConn))
}

// farConn claims to come from another machine.
type farConn struct{ *net.TCPConn }

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7), Port: 5000} }

func TestProtectedMode(t *testing.T) {
	l := hookedListener{listenOnLoopback(t), func(c *net.TCPConn) (net.Conn, error) { return farConn{c}, nil }}
	path := socketPath(t)
	_, err := startBare(t, server.Options{Listener: l}, "--unixsocket", path)
	require.NoError(t, err)
	local := servertest.Dial(t, path)
	far := func() *servertest.Client { return servertest.Dial(t, l.Addr().String()) }

	denied := far()
	denied.Send("SET k 1\r\n")
	assert.Regexp(t, "^-DENIED [^\r]*requirepass[^\r]*\r\n$", denied.ReceiveUntilClosed())
	assert.Equal(t, null, local.Do("GET", "k"))
	assert.EqualValues(t, 1, local.InfoInt("rejected_connections"))

	require.Equal(t, ok, local.Do("CONFIG", "SET", "requirepass", "secret"))
	converse(t, far(), []exchange{{"PING", noAuth}, {"AUTH secret", ok}, {"PING", pong}})

	require.Equal(t, ok, local.Do("CONFIG", "SET", "requirepass", "", "protected-mode", "no"))
	assert.Contains(t, far().Do("CLIENT", "INFO"), " addr=192.0.2.7:5000 ")
}

func TestPassword(t *testing.T) {
	const wrong = "-WRONGPASS invalid username-password pair or user is disabled."
	s := servertest.Start(t, "--requirepass", "secret")
	c := s.Dial()
	converse(t, c, []exchange{
		{"SET k 1", noAuth},
		{"SHUTDOWN", noAuth},
		{"CONFIG GET requirepass", noAuth},
		{"AUTH secre", wrong},
		{"AUTH secrets", wrong},
		{`AUTH ""`, wrong},
		{"AUTH other secret", wrong},
		{"HELLO 3 AUTH default no SETNAME x", wrong},
		{"PING", noAuth},
		{"AUTH default secret", ok},
		{"CLIENT GETNAME", null},
		{"AUTH no", wrong},
		{"GET k", null},
	})
	assert.EqualValues(t, 6, c.InfoInt("acl_access_denied_auth"))

	c.Send("RESET\r\nGET k\r\nHELLO 3\r\nHELLO 3 AUTH default secret\r\nGET k\r\n")
	for _, prefix := range []string{"+RESET", noAuth, "-NOAUTH HELLO must", "%7\r\n", "_\r\n"} {
		reply := c.Receive()
		assert.True(t, strings.HasPrefix(reply, prefix), reply)
	}
}

func TestLoginLiftsTheSmallLimits(t *testing.T) {
	s := servertest.Start(t, "--requirepass", "secret")
	many := []any{"EXISTS", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	long := []any{"SET", "k", strings.Repeat("v", 16385)}
	assert.Equal(t, []string{ok, ":0\r\n", ok}, s.Dial().Pipeline([][]any{{"AUTH", "secret"}, many, long}))
	assert.Equal(t, "-ERR Protocol error: unauthenticated multibulk length\r\n", s.Dial().Do(many...))
	assert.Equal(t, "-ERR Protocol error: unauthenticated bulk length\r\n", s.Dial().Do(long...))
}

func TestPasswordChangesLive(t *testing.T) {
	s := servertest.Start(t)
	early := s.Dial()
	converse(t, early, []exchange{{"CONFIG SET requirepass one", ok}, {"PING", pong}})
	late := s.Dial()
	assert.Equal(t, noAuth, late.Do("PING"))

	// Without a password everyone is let in, but that is no login.
	require.Equal(t, ok, early.Do("CONFIG", "SET", "requirepass", ""))
	assert.Equal(t, []string{ok, noAuth}, late.Pipeline([][]any{{"CONFIG", "SET", "requirepass", "two"}, {"PING"}}))
	assert.Contains(t, late.Do("AUTH", "one"), "WRONGPASS")
	assert.Equal(t, ok, late.Do("AUTH", "two"))
	assert.Equal(t, pong, early.Do("PING"))
}

func TestRenameCommand(t *testing.T) {
	s := servertest.Start(t, "--rename-command", "CONFIG", "", "--rename-command", "SET", "put")
	c := s.Dial()
	assert.Contains(t, c.Do("CONFIG", "GET", "port"), "-ERR unknown command")
	assert.Contains(t, c.Do("SET", "k", 1), "-ERR unknown command")
	assert.Equal(t, ok, c.Do("PUT", "k", 2))

	_, err := startBare(t, server.Options{Listener: listenOnLoopback(t)}, "--rename-command", "nosuch", "x")
	assert.ErrorContains(t, err, "nosuch")
}

func TestUnixSocket(t *testing.T) {
	path := socketPath(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	stale.SetUnlinkOnClose(false)
	require.NoError(t, stale.Close())

	s, err := startBare(t, server.Options{}, "--unixsocket", path, "--unixsocketperm", "660")
	require.NoError(t, err)
	assert.Equal(t, path, s.Addr().String())
	stat, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o660), stat.Mode().Perm())

	_, err = startBare(t, server.Options{}, "--unixsocket", path)
	require.ErrorIs(t, err, syscall.EADDRINUSE, "a live server keeps its socket")

	c := servertest.Dial(t, path)
	fields := listed(c, idOf(c))
	assert.Equal(t, []string{path + ":0", "U"}, []string{fields["addr"], fields["flags"]})
	assert.Zero(t, c.InfoInt("tcp_port"))

	require.NoError(t, s.Close())
	assert.NoFileExists(t, path)

	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	_, err = startBare(t, server.Options{}, "--unixsocket", path)
	require.Error(t, err)
	assert.FileExists(t, path)
}

func TestBindAndPort(t *testing.T) {
	_, err := startBare(t, server.Options{})
	require.ErrorContains(t, err, "nothing to listen on")

	taken := listenOnLoopback(t)
	args := []string{"--bind", "-127.0.0.1", "-::1", "--port", portOf(taken.Addr())}
	_, err = startBare(t, server.Options{}, args...)
	require.ErrorContains(t, err, "choose another with --port", "optional does not excuse a port in use")

	require.NoError(t, taken.Close())
	s, err := startBare(t, server.Options{}, args...)
	require.NoError(t, err)
	assert.Equal(t, portOf(taken.Addr()), servertest.Dial(t, s.Addr().String()).Info("tcp_port"))
}

func TestAcceptErrorsAreOutlasted(t *testing.T) {
	const failures = 3
	accepts := 0
	l := hookedListener{listenOnLoopback(t), func(c *net.TCPConn) (net.Conn, error) {
		if accepts++; accepts <= failures {
			c.Close()
			return nil, syscall.EMFILE
		}
		return c, nil
	}}
	var log logBuffer
	_, err := startBare(t, server.Options{Listener: l, Logger: log.logger()})
	require.NoError(t, err)
	for range failures {
		assert.Empty(t, servertest.Dial(t, l.Addr().String()).ReceiveUntilClosed())
	}
	assert.Equal(t, pong, servertest.Dial(t, l.Addr().String()).Do("PING"))
	assert.Regexp(t, `(?s)too many open files.*retry_in=5ms.*retry_in=10ms.*retry_in=20ms`, log.String())
}

func TestKeepAlive(t *testing.T) {
	var sockets sync.Map
	l := hookedListener{listenOnLoopback(t), func(c *net.TCPConn) (net.Conn, error) {
		sockets.Store(c.RemoteAddr().String(), c)
		return c, nil
	}}
	_, err := startBare(t, server.Options{Listener: l})
	require.NoError(t, err)
	for _, want := range []bool{true, false} {
		c := servertest.Dial(t, l.Addr().String())
		require.Equal(t, ok, c.Do("CONFIG", "SET", "tcp-keepalive", 0))
		accepted, _ := sockets.Load(c.Conn.LocalAddr().String())
		raw, err := accepted.(*net.TCPConn).SyscallConn()
		require.NoError(t, err)
		require.NoError(t, raw.Control(func(fd uintptr) {
			enabled, err := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE)
			assert.NoError(t, err)
			assert.Equal(t, want, enabled != 0)
		}))
	}
}
