package disktier

import (
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// directFile reads a table past the page cache. A buffered miss costs three times
// the CPU, and fills memory that the limit does not cover with blocks used once.
type directFile struct {
	vfs.File
	queue *readQueue
	fd    int
	align int64
}

// adopt switches an open file to direct reads.
func (q *readQueue) adopt(f vfs.File) (vfs.File, error) {
	fd := int(f.Fd())
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return nil, fmt.Errorf("the file system has no direct I/O: %w", err)
	}
	// Every device takes whole pages. Newer kernels tell if less will do.
	align := int64(pageAlign)
	var stat unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &stat) == nil && stat.Dio_offset_align != 0 {
		align = int64(stat.Dio_offset_align)
	}
	return &directFile{File: f, queue: q, fd: fd, align: align}, nil
}

func (f *directFile) ReadAt(p []byte, offset int64) (n int, err error) {
	pool := f.queue.small
	if int64(len(p))+2*f.align > smallReadSize {
		pool = f.queue.large
	}
	r := <-pool
	defer func() { pool <- r }()
	for n < len(p) {
		at := offset + int64(n)
		skip := at % f.align
		length := min((skip+int64(len(p)-n)+f.align-1)/f.align*f.align, int64(len(r.buffer)))
		got, err := f.queue.read(r, f.fd, at-skip, int(length))
		if err != nil {
			return n, err
		}
		if int64(got) <= skip {
			return n, io.EOF
		}
		n += copy(p[n:], r.buffer[skip:got])
	}
	return n, nil
}

// Prefetch would only fill the page cache.
func (f *directFile) Prefetch(int64, int64) error { return nil }
