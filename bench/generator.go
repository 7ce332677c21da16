//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"time"
	"unsafe"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"
)

// replyTimeout is how long a server may stay silent before the run fails.
const replyTimeout = 2 * time.Minute

var errConnectionLost = errors.New("the server closed the connection")

// A load is the work for one run of the generator. It ends after count commands
// or after duration; a zero sets no such limit.
type load struct {
	connections, depth int
	count              uint64
	duration           time.Duration
	data               *dataset
	command            command
	keys               picker
	random             *rand.Rand
}

// An outcome is what the generator saw, up to the error if there was one.
type outcome struct {
	answered   uint64
	unanswered []uint64 // the keys of the pipelines that an error cut short
	elapsed    time.Duration
	p99        time.Duration
	cpu        time.Duration // of the generator's thread
}

func (o outcome) rate() float64 { return float64(o.answered) / o.elapsed.Seconds() }

// The generator shares the CPUs with the server that it measures. So it is one
// thread on its own epoll, which makes two system calls for a pipeline and
// allocates nothing once its buffers have grown.
type generator struct {
	load
	epoll       int
	connections []connection
	input       []byte
	latencies   *hdrhistogram.Histogram // in microseconds
	start       time.Time
	unsent      uint64 // commands
	waiting     int    // connections
}

type connection struct {
	batch
	fd       int
	index    int32
	written  int  // how much of the requests the socket has taken
	blocked  bool // whether epoll watches for room to write
	sentTime time.Duration
}

// generate runs the load against a loopback port and checks every reply.
func generate(ctx context.Context, port int, l load) (outcome, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return outcome{}, fmt.Errorf("epoll_create: %w", err)
	}
	g := &generator{
		load: l, epoll: epoll, input: make([]byte, 256<<10), unsent: l.count,
		latencies: hdrhistogram.New(1, (24 * time.Hour).Microseconds(), 2),
	}
	defer g.close()
	if l.count == 0 {
		g.unsent = math.MaxUint64
	}
	for range l.connections {
		if err := g.connect(port); err != nil {
			return outcome{}, fmt.Errorf("connect to port %d: %w", port, err)
		}
	}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cpuBefore := threadCPU()
	g.start = time.Now()
	err = g.loop(ctx)
	o := outcome{
		elapsed: time.Since(g.start), cpu: threadCPU() - cpuBefore,
		answered: uint64(g.latencies.TotalCount()),
		p99:      time.Duration(g.latencies.ValueAtPercentile(99)) * time.Microsecond,
	}
	for _, c := range g.connections {
		if !c.answered() {
			o.unanswered = append(o.unanswered, c.keys...)
		}
	}
	return o, err
}

func (g *generator) connect(port int) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	index := int32(len(g.connections))
	g.connections = append(g.connections, connection{fd: fd, index: index, batch: batch{data: g.data, random: g.random}})
	if err := unix.Connect(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return err
	}
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1); err != nil {
		return err
	}
	return unix.EpollCtl(g.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: index})
}

func (g *generator) close() {
	for _, c := range g.connections {
		unix.Close(c.fd)
	}
	unix.Close(g.epoll)
}

func (g *generator) loop(ctx context.Context) error {
	for i := range g.connections {
		if err := g.sendNext(&g.connections[i], time.Since(g.start)); err != nil {
			return err
		}
	}
	const tick = 100 * time.Millisecond
	events := make([]unix.EpollEvent, len(g.connections))
	for silence := time.Duration(0); g.waiting > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, err := unix.EpollWait(g.epoll, events, int(tick.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return fmt.Errorf("epoll_wait: %w", err)
		case n > 0:
			silence = 0
		case silence >= replyTimeout:
			return fmt.Errorf("no reply for %v", replyTimeout)
		default:
			silence += tick
		}
		for _, event := range events[:n] {
			c := &g.connections[event.Fd]
			if event.Events == unix.EPOLLOUT {
				err = g.write(c)
			} else {
				err = g.read(c)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *generator) sendNext(c *connection, now time.Duration) error {
	if g.unsent == 0 || g.duration > 0 && now >= g.duration {
		return nil
	}
	c.reset()
	for len(c.keys) < g.depth && g.unsent > 0 {
		c.add(g.command, g.keys())
		g.unsent--
	}
	c.written, c.sentTime = 0, now
	g.waiting++
	return g.write(c)
}

func (g *generator) write(c *connection) error {
	n, err := transfer(unix.SYS_SENDTO, c.fd, c.requests[c.written:])
	if err != nil {
		return err
	}
	c.written += n
	blocked := c.written < len(c.requests)
	if blocked == c.blocked {
		return nil
	}
	c.blocked = blocked
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: c.index}
	if blocked {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(g.epoll, unix.EPOLL_CTL_MOD, c.fd, &event)
}

func (g *generator) read(c *connection) error {
	n, err := transfer(unix.SYS_RECVFROM, c.fd, g.input)
	if n == 0 {
		return err
	}
	if err := c.check(g.input[:n]); err != nil || !c.answered() {
		return err
	}
	now := time.Since(g.start)
	g.waiting--
	if err := g.latencies.RecordValues((now - c.sentTime).Microseconds(), int64(len(c.keys))); err != nil {
		return err
	}
	return g.sendNext(c, now)
}

// transfer sends or receives what it can at once. As it never blocks, it can
// leave Go's scheduler out.
func transfer(call uintptr, fd int, buf []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)),
		unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, fmt.Errorf("%w: %w", errConnectionLost, errno)
	case n == 0:
		return 0, errConnectionLost
	}
	return int(n), nil
}

func threadCPU() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // fails only for an unknown clock
	return time.Duration(t.Nano())
}
