package server

import "golang.org/x/sys/unix"

// peerClosed sees a close also behind input that has not been read.
func peerClosed(fd int) bool {
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	n, err := unix.Poll(polled, 0)
	for ; err == unix.EINTR; n, err = unix.Poll(polled, 0) { //nolint:errorlint // a bare errno
	}
	return n > 0
}
