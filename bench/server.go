//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	redigo "github.com/gomodule/redigo/redis"
	"github.com/prometheus/procfs"
)

// A server is a program with a data folder, and its process while one runs.
type server struct {
	program
	label    string // its name in tables and errors
	dir      string
	budget   int64
	settings []string // arguments beyond the usual ones
	data     *dataset
	profile  string // how the paths of its CPU profiles begin; empty for none
	cold     bool   // whether its files are kept out of the page cache

	nextKey uint64 // no key from this number on has been written
	peak    int64  // the greatest VmHWM seen, over all its processes
	starts  int

	emptyDisk int64 // its disk use before a fixture was loaded

	port    int
	process *exec.Cmd
	exited  chan struct{}
}

// start runs the program, and returns the time until ready first succeeded.
func (s *server) start(ctx context.Context, ready func(redigo.Conn) error) (time.Duration, error) {
	var err error
	if s.port, err = freePort(); err != nil {
		return 0, err
	}
	log, err := os.Create(s.logPath())
	if err != nil {
		return 0, err
	}
	defer log.Close()

	s.starts++
	process := exec.Command(s.binary, append(s.arguments(strconv.Itoa(s.port), s.dir, s.budget), s.settings...)...)
	process.Stdout, process.Stderr = log, log
	// The group takes in the server's forks; the signal covers a bench that is killed.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if s.profile != "" {
		process.Env = append(os.Environ(), fmt.Sprintf("TERRACE_CPU_PROFILE=%s-%d.prof", s.profile, s.starts))
	}
	began := time.Now()
	if err := process.Start(); err != nil {
		return 0, err
	}
	exited := make(chan struct{})
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait() // ProcessState tells how it ended
		close(exited)
	}()

	for {
		err := s.withConnection(ctx, ready)
		if err == nil {
			return time.Since(began), nil
		}
		starting := errors.Is(err, syscall.ECONNREFUSED) || strings.HasPrefix(err.Error(), "LOADING")
		if !starting || !s.running() || time.Since(began) > replyTimeout {
			return 0, fmt.Errorf("start: %w", err)
		}
		if err := sleep(ctx, 2*time.Millisecond); err != nil {
			return 0, err
		}
	}
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func (s *server) address() string { return fmt.Sprintf("127.0.0.1:%d", s.port) }

func (s *server) logPath() string { return s.dir + ".log" }

func (s *server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

func (s *server) kill() {
	if s.running() {
		_ = syscall.Kill(-s.process.Process.Pid, syscall.SIGKILL) // it may have just ended
		<-s.exited
	}
}

// stop ends the process cleanly.
func (s *server) stop(ctx context.Context) error {
	if _, err := s.rss(); err != nil {
		return err
	}
	if err := s.process.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(replyTimeout):
		return fmt.Errorf("still running %v after SIGTERM", replyTimeout)
	case <-s.exited:
	}
	if state := s.process.ProcessState; !state.Success() {
		return fmt.Errorf("SIGTERM ended it with %v", state)
	}
	return nil
}

// remove kills the server and deletes its data.
func (s *server) remove() error {
	s.kill()
	return os.RemoveAll(s.dir)
}

// explain adds the server's name and the end of its log to an error, if any.
func (s *server) explain(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(s.logPath()) // without a log, the error stands alone
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return fmt.Errorf("%s: %w\nthe end of its log:\n  %s", s.label, err, strings.Join(lines[max(len(lines)-20, 0):], "\n  "))
}

// withConnection lends use a plain client, for all that is not load.
func (s *server) withConnection(ctx context.Context, use func(redigo.Conn) error) error {
	conn, err := redigo.DialContext(ctx, "tcp4", s.address(), redigo.DialReadTimeout(replyTimeout))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return use(conn)
}

func (s *server) do(ctx context.Context, name string, args ...any) (reply any, err error) {
	err = s.withConnection(ctx, func(conn redigo.Conn) error {
		reply, err = conn.Do(name, args...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return reply, nil
}

func ping(conn redigo.Conn) error {
	_, err := conn.Do("PING")
	return err
}

// getFirstKey reads key 0 and checks its value.
func (s *server) getFirstKey(conn redigo.Conn) error {
	got, err := redigo.Bytes(conn.Do("GET", keyName(0)))
	if err != nil && !errors.Is(err, redigo.ErrNil) {
		return err
	}
	if want := s.data.appendValue(nil, 0); !bytes.Equal(got, want) {
		return wrongReply(0, got, want)
	}
	return nil
}

func (s *server) size(ctx context.Context) (uint64, error) {
	return redigo.Uint64(s.do(ctx, "DBSIZE"))
}

// checkSize requires a DBSIZE from least to most.
func (s *server) checkSize(ctx context.Context, least, most uint64) error {
	size, err := s.size(ctx)
	if err == nil && (size < least || size > most) {
		err = fmt.Errorf("%w for DBSIZE: got %d, want %d to %d", errWrongReply, size, least, most)
	}
	return err
}

// rss returns the resident bytes now, and brings s.peak up to date.
func (s *server) rss() (int64, error) {
	if !s.running() {
		return 0, fmt.Errorf("ended with %v", s.process.ProcessState)
	}
	proc, err := procfs.NewProc(s.process.Process.Pid)
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	s.peak = max(s.peak, int64(status.VmHWM))
	return int64(status.VmRSS), err
}

// forgetPeak makes the peak RSS count from now.
func (s *server) forgetPeak() error {
	s.peak = 0
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.process.Process.Pid), []byte("5"), 0)
}

// bytesRead returns how much the process has fetched from the disk.
func (s *server) bytesRead() (int64, error) {
	proc, err := procfs.NewProc(s.process.Process.Pid)
	if err != nil {
		return 0, err
	}
	counts, err := proc.IO()
	return int64(counts.ReadBytes), err
}

// reopen stops the server and starts it with nothing in memory: its files are
// not cached, and terrace has no list of hot keys to load.
func (s *server) reopen(ctx context.Context) error {
	if err := s.stop(ctx); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(s.dir, "tier", "hotlist")); err != nil {
		return err
	}
	if err := evictPageCache(s.dir); err != nil {
		return err
	}
	_, err := s.start(ctx, ping)
	return err
}

// cpu returns the CPU time of the server and its forks, living or ended.
func (s *server) cpu() (time.Duration, error) {
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every Linux that Go supports
	procs, err := procfs.AllProcs()
	var total time.Duration
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil && stat.PGRP == s.process.Process.Pid {
			total += tick * time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime)
		}
	}
	return total, err
}

// rest waits until the server has used under 3% of a core for a whole window,
// and reports whether that happened within the limit.
func (s *server) rest(ctx context.Context, window, limit time.Duration) (bool, error) {
	const steps = 8
	var samples []time.Duration
	for began := time.Now(); ; {
		cpu, err := s.cpu()
		if err != nil {
			return false, err
		}
		samples = append(samples, cpu)
		if n := len(samples); n > steps && cpu-samples[n-1-steps] <= window*3/100 {
			return true, nil
		}
		if time.Since(began) > window+limit {
			return false, nil
		}
		if err := sleep(ctx, window/steps); err != nil {
			return false, err
		}
	}
}
