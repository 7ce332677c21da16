package config

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startValkey runs a real server on a Unix socket, and returns a connection and its config file.
func startValkey(t *testing.T) (redis.Conn, string) {
	program, err := exec.LookPath("valkey-server")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("valkey-server is not on PATH")
	}
	require.NoError(t, err)
	// A socket's path must be shorter than t.TempDir's can be.
	dir, err := os.MkdirTemp("", "peer")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	file, socket := filepath.Join(dir, "valkey.conf"), filepath.Join(dir, "s")
	require.NoError(t, os.WriteFile(file, []byte("port 0\n"+"dir "+quote(dir)+"\nunixsocket "+quote(socket)+"\n"), 0o600))
	server := exec.Command(program, file)
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	var conn redis.Conn
	require.Eventually(t, func() bool {
		conn, err = redis.Dial("unix", socket)
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	t.Cleanup(func() { conn.Close() })
	return conn, file
}

func TestEverySettingOfValkeyIsKnown(t *testing.T) {
	conn, _ := startValkey(t)
	theirs, err := redis.StringMap(conn.Do("CONFIG", "GET", "*"))
	require.NoError(t, err)
	require.Greater(t, len(theirs), 150)
	for name, value := range theirs {
		s := byName[name]
		if assert.NotNil(t, s, name) && value != s.initial {
			parsed, err := s.kind.update(s.initial, value)
			assert.NoError(t, err, name)
			assert.Equal(t, value, parsed, name)
		}
	}
}

func TestSetAnswersAsValkeyDoes(t *testing.T) {
	conn, _ := startValkey(t)
	s := mustLoad(t, "/cwd")
	compare := func(words ...string) {
		_, want := conn.Do("CONFIG", redis.Args{"SET"}.AddFlat(words)...)
		if err := set(s, words...); err != nil {
			assert.EqualError(t, want, "ERR "+err.Error(), "%q", words)
			return
		}
		assert.NoError(t, want, "%q", words)
		theirs, err := redis.StringMap(conn.Do("CONFIG", "GET", words[0]))
		require.NoError(t, err)
		assert.Equal(t, theirs[words[0]], get(t, s, words[0]), "%q", words)
	}
	for _, name := range []string{
		"timeout", "tcp-keepalive", "hz", "maxmemory-samples", "lfu-log-factor", "lfu-decay-time", "protected-mode",
		"proto-max-bulk-len", "client-query-buffer-limit", "maxmemory-policy", "appendfsync", "loglevel",
		"databases", "dir", "dbfilename", "appendfilename", "logfile", "unixsocketperm", "daemonize",
		"list-max-ziplist-size", "hash-max-listpack-value", "lazyfree-lazy-expire", "lua-time-limit", "nonsense",
	} {
		for _, value := range []string{
			"0", "1", "-1", "+1", " 1", "65", "501", "2147483648", "1.5", "2m", "2MB", "3Gb", "2tb", "1 2",
			"YES", "no", "Always", "ALLKEYS-LFU", "warning",
		} {
			compare(name, value)
		}
	}
	for _, words := range [][]string{
		{"MAXCLIENTS", "0"}, {"Databases", "1"}, {"hz", "1", "HZ", "2"}, {"hz", "x", "nonsense", "1"},
		{"slave-priority", "1", "replica-priority", "2"}, {"maxmemory", "1g"}, {"maxmemory", "-1"},
		{"save", ""}, {"save", "1"}, {"maxmemory-clients", "101%"}, {"maxmemory-clients", "x"},
		{"latency-tracking-info-percentiles", "50.0 99.90"}, {"latency-tracking-info-percentiles", "101"},
		{"client-output-buffer-limit", "PubSub 1mb 2k 3 replica 4 5 6"}, {"client-output-buffer-limit", "normal 1"},
		{"client-output-buffer-limit", "master 1 1 1"}, {"client-output-buffer-limit", "normal 1 1 -1"},
	} {
		compare(words...)
	}
}

func TestFileRewrittenByValkeyLoads(t *testing.T) {
	conn, file := startValkey(t)
	const password = "a \"b\"\n\xff"
	_, err := conn.Do("CONFIG", "SET", "requirepass", password, "maxmemory", "100mb", "slave-read-only", "no")
	require.NoError(t, err)
	_, err = conn.Do("CONFIG", "REWRITE")
	require.NoError(t, err)
	require.Contains(t, contents(t, file), "user default")
	c := mustLoad(t, "/cwd", file).Current()
	require.Equal(t, password, c.RequirePass)
	require.EqualValues(t, 100<<20, c.MaxMemory)
}
