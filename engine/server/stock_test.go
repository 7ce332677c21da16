package server_test

import (
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// runTool runs a stock program against s, and returns all that it printed.
func runTool(t *testing.T, s *servertest.Server, name, input string, args ...string) string {
	t.Helper()
	host, port, err := net.SplitHostPort(s.Addr())
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), servertest.Tool(t, name), append([]string{"-h", host, "-p", port}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestStockCLI(t *testing.T) {
	s := servertest.Start(t, "--requirepass", "secret")
	cli := func(input string, args ...string) string {
		return runTool(t, s, "valkey-cli", input, append([]string{"--no-auth-warning", "-a", "secret"}, args...)...)
	}
	assert.Equal(t, "OK\n", cli("", "-n", "2", "SET", "k", "v"))
	assert.Equal(t, "v\n1\n", cli("GET k\nDBSIZE\n", "-3", "-n", "2"))
	assert.Equal(t, "k\n", cli("", "-n", "2", "--scan"))
	assert.Contains(t, cli("", "INFO"), "# Tier")
	assert.Contains(t, cli(strings.Repeat(servertest.Request("INCR", "n"), 50_000), "--pipe"), "errors: 0, replies: 50000")
	assert.Empty(t, cli("", "SHUTDOWN"))
	s.Restart()
	assert.Equal(t, "50000\n", cli("", "GET", "n"))
}

func TestStockBenchmark(t *testing.T) {
	s := servertest.Start(t)
	for _, depth := range []string{"1", "16"} {
		output := runTool(t, s, "valkey-benchmark", "", "-q", "-n", "1600", "-c", "10", "-P", depth, "-t", "ping,set,get,incr,mset")
		assert.Equal(t, 6, strings.Count(output, "requests per second"), output)
		assert.NotContains(t, output, "WARNING")
	}
	c := s.Dial()
	assert.Equal(t, servertest.Bulk("3200"), c.Do("GET", "counter:__rand_int__"))
	assert.Zero(t, c.InfoInt("total_error_replies"))
}

func TestConnectionRepliesMatchValkey(t *testing.T) {
	theirs, ours := servertest.Peer(t).Dial(), servertest.Start(t).Dial()
	script := [][]any{
		{"CLIENT", "GETNAME"}, {"CLIENT", "SETNAME", "a b"}, {"CLIENT", "SETNAME", "me"}, {"CLIENT", "GETNAME"},
		{"HELLO", 4}, {"CONFIG", "GET", "maxmemory-policy"}, {"CONFIG", "SET", "requirepass", "p"},
		{"RESET"}, {"PING"}, {"AUTH", "q"}, {"AUTH", "p"}, {"SHUTDOWN", "ABORT"}, {"QUIT"},
	}
	assert.Equal(t, theirs.Pipeline(script), ours.Pipeline(script))
}
