//go:build linux

package main

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func requireValkey(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("valkey-server"); err != nil {
		require.Empty(t, os.Getenv("CI"), "CI needs valkey-server on PATH")
		t.Skip("valkey-server is not on PATH")
	}
}

func startValkey(t *testing.T, data *dataset) (*bench, *server) {
	t.Helper()
	requireValkey(t)
	b := &bench{
		options: options{connections: 4}, workDir: t.TempDir(),
		programs: map[string]program{valkey: {valkey, "valkey-server", redisArguments}},
	}
	t.Cleanup(func() {
		for _, s := range b.started {
			s.kill()
		}
	})
	servers, err := b.startServers(t.Context(), suite{servers: []string{valkey}}, data, 0, false)
	require.NoError(t, err)
	return b, servers[0]
}

// runTiny runs the bench on a few keys, and checks that it leaves no files.
func runTiny(ctx context.Context, t *testing.T, out io.Writer, args ...string) error {
	t.Helper()
	dir := t.TempDir()
	args = append([]string{"-dir", dir, "-scale", "0.001", "-seconds", "0.05", "-rounds", "2", "-rest", "0", "-warm-up", "10ms"}, args...)
	err := run(ctx, args, out, io.Discard)
	left, _ := os.ReadDir(dir)
	assert.Empty(t, left)
	return err
}

func requireValkeyAndDisk(t *testing.T) {
	t.Helper()
	requireValkey(t)
	if err := requireDisk(t.TempDir()); err != nil {
		t.Skip(err)
	}
}

// standIn returns a script that takes terrace's arguments and starts Valkey.
func standIn(t *testing.T) string {
	t.Helper()
	requireValkeyAndDisk(t)
	path := filepath.Join(t.TempDir(), "terrace")
	script := "#!/bin/sh\nshift\nexec valkey-server \"$@\" --bind 127.0.0.1\n"
	require.NoError(t, os.WriteFile(path, []byte(script), 0o700))
	return path
}

func TestGeneratorChecksARealServer(t *testing.T) {
	// Pipelines of these values overflow the socket's buffers in both directions.
	b, s := startValkey(t, textData(37, mib))
	sweep := func(c command) (outcome, error) {
		l := b.pipelined(s, c, countFrom(0))
		l.count = s.data.keys
		return generate(t.Context(), s.port, l)
	}
	for _, c := range []command{set, get} {
		o, err := sweep(c)
		require.NoError(t, err)
		assert.Equal(t, s.data.keys, o.answered)
		assert.Empty(t, o.unanswered)
	}

	_, err := s.do(t.Context(), "SETRANGE", keyName(20), 500_000, "!")
	require.NoError(t, err)
	_, err = sweep(get)
	require.ErrorIs(t, err, errWrongReply)
	assert.ErrorContains(t, err, keyName(20))
}

func TestPeerAlone(t *testing.T) {
	requireValkey(t)
	var out strings.Builder
	require.NoError(t, runTiny(t.Context(), t, &out, "-servers", "valkey", "-rows", "get16,set1"))
	assert.Regexp(t, "`GET`, P16 \\| - \\| [0-9.]+[kM]? valkey", out.String())
	assert.Contains(t, out.String(), "`SET`, P1 |")
	assert.NotContains(t, out.String(), "`SET`, P16 |")
}

func TestEverySuite(t *testing.T) {
	requireValkeyAndDisk(t)
	var out strings.Builder
	require.NoError(t, runTiny(t.Context(), t, &out,
		"-servers", "terrace,valkey", "-data", "100b", "-suites", "beyond,hot,rss,waits,restart,tenfold"))
	for _, line := range []string{
		"Zipf, 50% `GET`", "disk at rest", "page cache warm", "RSS per hot key", "20k x 10 B, tiny",
		"during the expiry of 1k keys", "after `kill -9`", "terrace with 10k x 100 B", "Every reply was right",
	} {
		assert.Contains(t, out.String(), line)
	}
}

func TestLostWritesFailTheRun(t *testing.T) {
	// With snapshots alone, the data survives a clean stop but not a kill.
	err := runTiny(t.Context(), t, io.Discard, "-terrace", standIn(t), "-with", "terrace --save 3600 1", "-suites", "restart")
	require.ErrorIs(t, err, errWrongReply)
	assert.ErrorContains(t, err, "after a kill")
}

func TestInterruptCleansUp(t *testing.T) {
	requireValkey(t)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, runTiny(ctx, t, io.Discard, "-servers", "valkey", "-seconds", "3600"), context.DeadlineExceeded)
}

func TestMistakesAreExplained(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for args, message := range map[string]string{
		"-suites cold":                "not one of beyond, hot",
		"-scale NaN":                  "-scale must be",
		"-value-size 3":               "-value-size must be from 10",
		"hot":                         "unexpected argument",
		"-suites rss -servers valkey": "no suite among rss runs valkey",
		"-servers kvrocks":            "-c conda-forge kvrocks",
	} {
		assert.ErrorContains(t, runTiny(t.Context(), t, io.Discard, strings.Fields(args)...), message)
	}
}

func TestReportJudgesAgainstTheFasterPeer(t *testing.T) {
	var out strings.Builder
	r := report{out: &out, title: "In memory"}
	ours, peer := contenders([]measurement{
		{server: terrace, rate: 199_900, p99: time.Millisecond},
		{server: valkey, rate: 50_000, p99: time.Microsecond},
		{server: redis, rate: 100_000, p99: 2 * time.Millisecond},
	})
	r.comparison(row{title: "GET", depth: 1, target: 2}, ours, peer, true)
	assert.Contains(t, out.String(), "| GET, P1 | 200k | 100k redis | 1.99x | 2x | **no** | 1 / 2 | yes |")
	assert.Equal(t, []string{"In memory: GET, P1"}, r.missed)
}
