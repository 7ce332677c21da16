//go:build !linux

package server

import "golang.org/x/sys/unix"

// peerClosed relies on the BSDs' hang-up, which a close of one direction raises too.
func peerClosed(fd int) bool {
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	n, _ := unix.Poll(polled, 0)
	return n > 0 && polled[0].Revents&(unix.POLLHUP|unix.POLLERR) != 0
}
