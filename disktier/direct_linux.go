package disktier

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// makeDirect makes reads of the file bypass the page cache, and returns their
// alignment. A buffered miss costs three times the CPU, and fills memory that the
// limit does not cover with blocks that are used once.
func makeDirect(f vfs.File) (align int64, err error) {
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return 0, fmt.Errorf("the file system has no direct I/O: %w", err)
	}
	// Newer kernels tell if less than a page will do.
	var stat unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &stat) == nil && stat.Dio_offset_align != 0 {
		return int64(max(stat.Dio_offset_align, stat.Dio_mem_align)), nil
	}
	return pageAlign, nil
}

// iocb and ioEvent are the kernel's, from linux/aio_abi.h.
type iocb struct {
	data            uint64
	_               uint64
	_               uint16 // the operation; 0 is a read
	_               int16
	fd              uint32
	buffer, length  uint64
	offset          int64
	_               uint64
	flags, resultFD uint32
}

type ioEvent struct {
	data, _   uint64
	result, _ int64
}

const iocbFlagResultFD = 1

// directQueue sends reads through Linux AIO. The batches of all connections share one
// system call and one notification of the device, and a waiting batch holds a
// goroutine, not a thread.
type directQueue struct {
	context     uintptr
	completions *os.File // an eventfd
	completeFD  uint32
	flights     [maxBatches]flight

	active  atomic.Int32
	crowded atomic.Int32 // above zero while batches have lately overlapped
	pending chan *flight
	loops   sync.WaitGroup
}

// flight is a batch on its way through the kernel.
type flight struct {
	controls [ReadsAtOnce]iocb
	results  [ReadsAtOnce]int64 // bytes read, or a negated errno
	reads    int
	left     atomic.Int32
	landed   chan struct{}
}

func newDirectQueue() (*directQueue, error) {
	q := &directQueue{pending: make(chan *flight, maxBatches)}
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, maxBatches*ReadsAtOnce, uintptr(unsafe.Pointer(&q.context)), 0); errno != 0 {
		return nil, fmt.Errorf("io_setup: %w", errno)
	}
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		q.destroy()
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	q.completions, q.completeFD = os.NewFile(uintptr(fd), "aio completions"), uint32(fd)
	for i := range q.flights {
		q.flights[i].landed = make(chan struct{}, 1)
	}
	q.loops.Go(q.submitLoop)
	q.loops.Go(q.reapLoop)
	return q, nil
}

// close is called when no batch is running.
func (q *directQueue) close() {
	close(q.pending)
	_ = q.completions.Close()
	q.loops.Wait()
	q.destroy()
}

func (q *directQueue) destroy() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, q.context, 0, 0) }

func (q *directQueue) run(b *readBatch) {
	// A blocking read is the quickest for a lone reader. But it keeps others from
	// running, and so from showing that they want to read too: hence the memory.
	const calmAfter = 64
	alone := q.active.Add(1) == 1
	defer q.active.Add(-1)
	switch {
	case !alone:
		q.crowded.Store(calmAfter)
	case q.crowded.Load() > 0:
		q.crowded.Add(-1)
	case len(b.reads) == 1:
		b.reads[0].perform()
		return
	}

	f := &q.flights[b.number]
	for i := range b.reads {
		r := &b.reads[i]
		f.controls[i] = iocb{
			data: uint64(b.number*ReadsAtOnce + i), fd: uint32(r.file.Fd()), offset: r.offset,
			buffer: uint64(uintptr(unsafe.Pointer(&r.buffer[0]))), length: uint64(len(r.buffer)),
			flags: iocbFlagResultFD, resultFD: q.completeFD,
		}
	}
	f.reads = len(b.reads)
	q.pending <- f
	<-f.landed
	for i := range b.reads {
		if result := f.results[i]; result < 0 {
			b.reads[i].err = unix.Errno(-result)
		} else {
			b.reads[i].n = int(result)
		}
	}
}

func (q *directQueue) complete(data uint64, result int64) {
	f := &q.flights[data/ReadsAtOnce]
	f.left.Load() // the race detector cannot see the order that the kernel keeps
	f.results[data%ReadsAtOnce] = result
	if f.left.Add(-1) == 0 {
		f.landed <- struct{}{}
	}
}

func (q *directQueue) submitLoop() {
	var controls []*iocb
	for f := range q.pending {
		runtime.Gosched() // so that others join
		for controls = controls[:0]; ; f = <-q.pending {
			for i := range f.reads {
				controls = append(controls, &f.controls[i])
			}
			f.left.Store(int32(f.reads))
			if len(q.pending) == 0 {
				break
			}
		}
		for rest := controls; len(rest) > 0; {
			n, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, q.context, uintptr(len(rest)), uintptr(unsafe.Pointer(&rest[0])))
			if errno != 0 { // it concerns the first request alone
				q.complete(rest[0].data, -int64(errno))
				n = 1
			}
			rest = rest[n:]
		}
	}
}

// reapLoop never reads the eventfd: each completion wakes the poller anew. It ends
// when the eventfd is closed.
func (q *directQueue) reapLoop() {
	var events [256]ioEvent
	var noWait unix.Timespec
	conn, _ := q.completions.SyscallConn() // fails only for a nil file
	_ = conn.Read(func(uintptr) (finished bool) {
		for {
			n, _, errno := unix.RawSyscall6(unix.SYS_IO_GETEVENTS, q.context, 0, uintptr(len(events)),
				uintptr(unsafe.Pointer(&events[0])), uintptr(unsafe.Pointer(&noWait)), 0)
			if errno == unix.EINTR {
				continue
			}
			if errno != 0 {
				panic(fmt.Sprintf("disktier: io_getevents: %v", errno))
			}
			for _, event := range events[:n] {
				q.complete(event.data, event.result)
			}
			if int(n) < len(events) {
				return false
			}
		}
	})
}
