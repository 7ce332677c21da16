package aof

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/stretchr/testify/require"
)

// loadCopy starts a stock server on a copy of a log folder. It returns a
// connection once the data is loaded, or the server's output if it exits.
func loadCopy(t *testing.T, program string, files image) (redis.Conn, string) {
	dir, err := os.MkdirTemp("", "peer") // short enough for a socket's path
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	o := diskOptions(t)
	o.Dir = filepath.Join(dir, "log")
	files.store(t, o)

	socket := filepath.Join(dir, "socket")
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "--port", "0", "--unixsocket", socket, "--dir", dir,
		"--save", "", "--appendonly", "yes", "--appenddirname", "log", "--aof-load-truncated", "no")
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() { <-exited })

	for {
		select {
		case <-exited:
			return nil, output.String()
		case <-time.After(10 * time.Millisecond):
		}
		if conn, err := redis.Dial("unix", socket); err == nil {
			if _, err := conn.Do("DBSIZE"); err == nil {
				t.Cleanup(func() { _ = conn.Close() })
				return conn, ""
			}
			_ = conn.Close()
		}
	}
}

func TestStockServers(t *testing.T) {
	o := diskOptions(t)
	o.Reserve = 1 << 20
	l := create(t, o)
	values := map[string]string{"file": "file", "hash": "\r\n#F 1\r\n#", "large": strings.Repeat("x", 2*chunkSize)}
	for key, value := range values {
		commitSet(t, l, 3, key, value)
		cut(t, l)
	}
	last := cut(t, l)
	values["log"] = string(snapshot(t, o)[segmentName(1)])
	commitSet(t, l, 3, "log", values["log"])
	commitSet(t, l, 0, "other", "database")
	require.NoError(t, l.PrepareCut())
	complete := snapshot(t, o)
	require.NoError(t, l.Trim(last))
	trimmed := snapshot(t, o)

	for _, name := range []string{"valkey-server", "redis-server"} {
		t.Run(name, func(t *testing.T) {
			program := tool(t, name)
			conn, output := loadCopy(t, program, complete)
			require.NotNil(t, conn, output)
			do := func(command string, args ...any) string {
				reply, err := redis.String(conn.Do(command, args...))
				require.NoError(t, err)
				return reply
			}
			require.Equal(t, "database", do("GET", "other"))
			do("SELECT", 3)
			for key, value := range values {
				require.True(t, value == do("GET", key), key)
			}

			conn, output = loadCopy(t, program, trimmed)
			require.Nil(t, conn)
			require.Contains(t, output, "Unknown AOF file type")
		})
	}
}
