package server

import (
	"os"

	"golang.org/x/sys/unix"
)

// discardPrefix frees the disk space of a file's first n bytes, where the file
// system can. Otherwise the space comes back when the file is closed.
func discardPrefix(f *os.File, n int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, n)
}
