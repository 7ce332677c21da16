package server

import "golang.org/x/sys/unix"

// discardPrefix frees the disk space of a file's first n bytes, where the file
// system can. Otherwise the space comes back when the file is closed.
func discardPrefix(fd uintptr, n int64) {
	_ = unix.Fallocate(int(fd), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, n)
}
