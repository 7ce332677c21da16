package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

func TestDefaults(t *testing.T) {
	p := startProcess(t)
	c := p.dial()
	assert.Contains(t, c.Do("CONFIG", "GET", "bind"), servertest.Bulk("127.0.0.1 -::1"))
	assert.Equal(t, "1", c.Info("aof_enabled"))
	assert.Positive(t, c.InfoInt("maxmemory"))
	assert.LessOrEqual(t, c.InfoInt("maxmemory"), c.InfoInt("total_system_memory")/2)
	assert.Contains(t, p.output(), "address="+p.addr)

	folder, err := os.Stat(p.path("data"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), folder.Mode().Perm())
}

func TestConfigFile(t *testing.T) {
	p := newProcess(t)
	settings := fmt.Sprintf("maxmemory 64mb\nhz 20\nlogfile %q\njemalloc-bg-thread yes\nactivedefrag no\n", p.path("log"))
	require.NoError(t, os.WriteFile(p.path("terrace.conf"), []byte(settings), 0o600))
	p.start("terrace.conf", "--hz", "30")
	c := p.dial()
	assert.EqualValues(t, 64<<20, c.InfoInt("maxmemory"))
	assert.EqualValues(t, 30, c.InfoInt("hz"))
	assert.Empty(t, p.output())
	assert.Regexp(t, "no effect.*(jemalloc-bg-thread activedefrag|activedefrag jemalloc-bg-thread)", p.read("log"))

	require.Equal(t, "+OK\r\n", c.Do("CONFIG", "SET", "loglevel", "warning"))
	require.Zero(t, p.stop(syscall.SIGTERM))
	assert.NotContains(t, p.read("log"), "Stopping")
}

func TestEveryWayToStopKeepsTheData(t *testing.T) {
	p := newProcess(t)
	p.args = []string{"--maxmemory", "64mb", "--pidfile", p.path("pid")}
	shutdown := func() int {
		c := p.dial()
		c.Send("SHUTDOWN NOSAVE\r\n")
		assert.Empty(t, c.ReceiveUntilClosed())
		return p.wait()
	}
	starts := 0
	start := func() {
		p.start()
		starts++
		require.Equal(t, fmt.Sprintf(":%d\r\n", starts), p.dial().Do("INCR", "starts"))
		servertest.WaitFor(t, "the pidfile", func() bool {
			text, _ := os.ReadFile(p.path("pid"))
			return string(text) == fmt.Sprintln(p.pid())
		})
	}
	for name, stop := range map[string]func() int{
		"SIGTERM":  func() int { return p.stop(syscall.SIGTERM) },
		"SIGINT":   func() int { return p.stop(syscall.SIGINT) },
		"SHUTDOWN": shutdown,
	} {
		start()
		assert.Zero(t, stop(), name)
		assert.NoFileExists(t, p.path("pid"), name)
		assert.Contains(t, p.output(), "Stopped", name)
	}
	start()
	p.kill()
	start()
}

func TestSecondServerOnAFolderIsRefused(t *testing.T) {
	first := startProcess(t, "--maxmemory", "64mb", "--pidfile", "pid")
	output := newProcess(t).refusal("--dir", first.path("data"), "--pidfile", first.path("pid"))
	assert.Regexp(t, "terrace: .*"+first.path("data"), output)
	assert.Equal(t, fmt.Sprintln(first.pid()), first.read("pid"))
	assert.Equal(t, "+OK\r\n", first.dial().Do("SET", "k", 1))
}

func TestFailedStartSaysWhatToDo(t *testing.T) {
	_, takenPort, _ := strings.Cut(servertest.Start(t).Addr(), ":")
	p := newProcess(t)
	require.NoError(t, os.WriteFile(p.path("typo.conf"), []byte("hz 10\nmaxmemroy 1gb\n"), 0o600))
	assert.Regexp(t, `(?s)typo\.conf.*2.*maxmemroy.*--help`, p.refusal("typo.conf"))
	assert.Contains(t, p.refusal("missing.conf"), "missing.conf")
	assert.Contains(t, p.refusal("--port", takenPort), "choose another with --port")
	assert.Contains(t, p.refusal("--logfile", "no/such/folder"), "give logfile a path")
	assert.NoDirExists(t, p.path("data"))
}

func TestHelp(t *testing.T) {
	path, err := binary()
	require.NoError(t, err)
	for args, want := range map[string]string{
		"--help": "serve", "serve --help": "--maxmemory", "serve -h": "--maxmemory", "help serve": "--maxmemory", "--version": "terrace version",
	} {
		cmd := exec.Command(path, strings.Fields(args)...)
		cmd.Dir = t.TempDir()
		output, err := cmd.Output()
		require.NoError(t, err, args)
		assert.Contains(t, string(output), want, args)
	}
}

func TestCPUProfile(t *testing.T) {
	p := newProcess(t)
	p.env = []string{"TERRACE_CPU_PROFILE=cpu.pprof"}
	p.start("--maxmemory", "64mb")
	require.Zero(t, p.stop(syscall.SIGTERM))
	assert.True(t, strings.HasPrefix(p.read("cpu.pprof"), "\x1f\x8b"), "a profile is a gzip file")
}

func TestLogfileInANewDataFolder(t *testing.T) {
	p := startProcess(t, "--dir", "new", "--logfile", "messages")
	require.Contains(t, p.read("new/messages"), "Ready to accept connections")
}
