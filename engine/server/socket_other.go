//go:build !linux || race

package server

import "syscall"

// The race detector needs these calls too: they tell it that a read comes after
// the write that it receives.

func socketRead(fd int, p []byte) (int, error) {
	n, err := syscall.Read(fd, p)
	return max(n, 0), err
}

func socketWrite(fd int, p []byte) (int, error) {
	n, err := syscall.Write(fd, p)
	return max(n, 0), err
}
