package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// binary builds terrace on its first call, and returns its path.
var binary func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "terrace-binary")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = sync.OnceValues(func() (string, error) {
		path := filepath.Join(dir, "terrace")
		if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, ".").CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build: %w\n%s", err, output)
		}
		return path, nil
	})
	m.Run()
}

// process runs the built binary, again and again if need be, in one working
// directory. Unless a flag says otherwise, its data is in workDir/data.
type process struct {
	t       *testing.T
	workDir string
	args    []string // for serve
	env     []string // added to the test's own
	addr    string

	cmd    *exec.Cmd
	exited chan struct{}
}

// startProcess runs "terrace serve args..." on a free loopback port, and returns
// once it answers. The process is killed when the test ends.
func startProcess(t *testing.T, args ...string) *process {
	t.Helper()
	p := newProcess(t)
	p.start(args...)
	return p
}

func newProcess(t *testing.T) *process {
	p := &process{t: t, workDir: t.TempDir()}
	t.Cleanup(func() {
		if p.cmd != nil {
			p.kill()
			if t.Failed() {
				t.Logf("the server's output:\n%s", p.output())
			}
		}
	})
	return p
}

// start runs the server, on a new port, with args added to those it had before.
func (p *process) start(args ...string) {
	p.t.Helper()
	p.args = append(p.args, args...)
	p.launch()
	servertest.WaitFor(p.t, "the server to listen", func() bool {
		select {
		case <-p.exited:
			p.t.Fatalf("the server ended at its start: %v", p.cmd.ProcessState)
		default:
		}
		probe, err := net.Dial("tcp", p.addr)
		if err == nil {
			probe.Close()
		}
		return err == nil
	})
	// It listens before it recovers. Any reply, NOAUTH too, shows that it serves.
	c := p.dial()
	defer c.Close()
	c.Do("PING")
}

// refusal runs a server that must fail to start, and returns what it printed.
func (p *process) refusal(args ...string) string {
	p.t.Helper()
	kept := p.args
	p.args = append(p.args, args...)
	p.launch()
	p.args = kept
	require.Equal(p.t, 1, p.wait(), "exit code")
	return p.output()
}

func (p *process) launch() {
	p.t.Helper()
	path, err := binary()
	require.NoError(p.t, err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(p.t, err)
	p.addr = free.Addr().String()
	require.NoError(p.t, free.Close())
	output, err := os.Create(p.path("output"))
	require.NoError(p.t, err)
	defer output.Close()

	_, port, _ := strings.Cut(p.addr, ":")
	cmd := exec.Command(path, append([]string{"serve"}, servertest.WithDefaults(p.args, "--port", port)...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.workDir, append(os.Environ(), p.env...), output, output
	require.NoError(p.t, cmd.Start())
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // wait reads the exit code
	}()
}

func (p *process) dial() *servertest.Client {
	p.t.Helper()
	return servertest.Dial(p.t, p.addr)
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// path returns the path of a name in the working directory.
func (p *process) path(name string) string { return filepath.Join(p.workDir, name) }

func (p *process) read(name string) string {
	p.t.Helper()
	text, err := os.ReadFile(p.path(name))
	require.NoError(p.t, err)
	return string(text)
}

// output returns what the latest run has printed.
func (p *process) output() string { return p.read("output") }

// kill is kill -9; start brings the server back.
func (p *process) kill() { p.stop(syscall.SIGKILL) }

// stop sends a signal, and returns the exit code.
func (p *process) stop(signal syscall.Signal) int {
	p.t.Helper()
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	return p.wait()
}

// wait returns the exit code once the process has ended; -1 if a signal ended it.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(servertest.Patience):
		p.t.Fatal("the server did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}
