package server

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const hasLobby = true

// The lobby watches the sockets of connections that have no goroutine, and
// starts one when there is input, a close, or a kill.
type lobby struct {
	epoll int
	file  *os.File // the same, for Go's poller to wait on

	mu      sync.Mutex
	waiting map[int32]*conn // by descriptor
}

// open has pace called after each few connections that resume.
func (l *lobby) open(pace func()) (err error) {
	if l.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create", err)
	}
	err = unix.SetNonblock(l.epoll, true)
	l.file, l.waiting = os.NewFile(uintptr(l.epoll), "lobby"), make(map[int32]*conn)
	raw, rawErr := l.file.SyscallConn()
	if err := errors.Join(err, rawErr); err != nil {
		return err
	}
	events := make([]unix.EpollEvent, 32)
	go raw.Read(func(uintptr) bool { return l.admitReady(events, pace) }) //nolint:errcheck // it ends with the error of close
	return nil
}

func (l *lobby) close() { l.file.Close() }

func (l *lobby) admitReady(events []unix.EpollEvent, pace func()) (finished bool) {
	for {
		n, err := unix.EpollWait(l.epoll, events, 0)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
		for _, event := range events[:max(n, 0)] {
			l.resume(int(event.Fd))
		}
		pace()
	}
}

// enter fails for a killed connection, and if the kernel is short of memory.
func (l *lobby) enter(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(c.fd)}
	err := unix.EpollCtl(l.epoll, unix.EPOLL_CTL_MOD, c.fd, &event)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, c.fd, &event)
	}
	if err != nil || c.killed.Load() {
		return false
	}
	l.waiting[event.Fd] = c
	return true
}

// resume serves the connection that waits with that descriptor, if any. Doing so without cause is harmless.
func (l *lobby) resume(fd int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.waiting[int32(fd)]; c != nil {
		delete(l.waiting, int32(fd))
		go c.serve()
	}
}
