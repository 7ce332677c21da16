package script_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

const (
	ok   = "+OK\r\n"
	pong = "+PONG\r\n"
	null = "$-1\r\n"
)

var bulk = servertest.Bulk

func integer(n int) string { return fmt.Sprintf(":%d\r\n", n) }

func array(items ...string) string {
	return fmt.Sprintf("*%d\r\n%s", len(items), strings.Join(items, ""))
}

// body returns the text in a bulk reply.
func body(reply string) string {
	_, text, _ := strings.Cut(reply, "\r\n")
	return strings.TrimSuffix(text, "\r\n")
}

// library is the source of one that holds a single function.
func library(name, function, code string) string {
	return fmt.Sprintf("#!lua name=%s\nredis.register_function('%s', function(KEYS, ARGV) %s end)", name, function, code)
}

func startOn(t *testing.T, files vfs.FS, args ...string) *servertest.Server {
	return servertest.StartWith(t, server.Options{FS: files}, append(args, "--dir", "/data", "--disk-direct-io", "no", "--appendfsync", "always")...)
}

// afterPowerCut starts another server on what has been synced, which it must find in the log.
func afterPowerCut(t *testing.T, files *vfs.MemFS, args ...string) *servertest.Client {
	return startOn(t, files.CrashClone(vfs.CrashCloneCfg{}), args...).Dial()
}

// startEndless sends requests that do not end, and returns once other clients get BUSY.
func startEndless(t *testing.T, s *servertest.Server, requests ...[]any) (caller, other *servertest.Client) {
	t.Helper()
	caller, other = s.Dial(), s.Dial()
	require.Equal(t, ok, other.Do("CONFIG", "SET", "lua-time-limit", 10))
	for _, request := range requests {
		caller.Send(servertest.Request(request...))
	}
	servertest.WaitFor(t, "BUSY", func() bool { return strings.HasPrefix(other.Do("PING"), "-BUSY") })
	return caller, other
}
