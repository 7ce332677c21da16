package disktier

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	pageAlign = 4096
	// Most reads are of one block. Filters, indexes and long values take turns at a
	// few larger buffers.
	smallReads, smallReadSize = 128, 8 << 10
	largeReads, largeReadSize = 8, 128 << 10
	queueDepth                = smallReads + largeReads
)

// iocb and ioEvent are the kernel's, from linux/aio_abi.h.
type iocb struct {
	data            uint64
	_               uint64
	opcode          uint16 // 0 is a read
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

type readRequest struct {
	control iocb
	buffer  []byte
	done    chan int64 // bytes read, or a negated errno
}

// readQueue batches reads through Linux AIO: many share one system call and one
// notification of the device, and a waiting read holds a goroutine, not a thread.
type readQueue struct {
	context  uintptr
	memory   []byte
	requests [queueDepth]readRequest
	// Free requests.
	small, large chan *readRequest

	completions *os.File // an eventfd
	completeFD  uint32
	active      atomic.Int32
	crowded     atomic.Int32 // above zero while reads have lately overlapped
	pending     chan *readRequest
	loops       sync.WaitGroup
}

func newReadQueue() (*readQueue, error) {
	q := &readQueue{
		small:   make(chan *readRequest, smallReads),
		large:   make(chan *readRequest, largeReads),
		pending: make(chan *readRequest, queueDepth),
	}
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, queueDepth, uintptr(unsafe.Pointer(&q.context)), 0); errno != 0 {
		return nil, fmt.Errorf("io_setup: %w", errno)
	}
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		q.destroy()
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	q.completions, q.completeFD = os.NewFile(uintptr(fd), "aio completions"), uint32(fd)

	q.memory = make([]byte, smallReads*smallReadSize+largeReads*largeReadSize+pageAlign)
	free := q.memory[-uintptr(unsafe.Pointer(&q.memory[0]))%pageAlign:]
	for i := range q.requests {
		pool, size := q.small, smallReadSize
		if i >= smallReads {
			pool, size = q.large, largeReadSize
		}
		r := &q.requests[i]
		r.buffer, free, r.done = free[:size], free[size:], make(chan int64, 1)
		r.control = iocb{
			data: uint64(i), buffer: uint64(uintptr(unsafe.Pointer(&r.buffer[0]))),
			flags: iocbFlagResultFD, resultFD: q.completeFD,
		}
		pool <- r
	}
	q.loops.Go(q.submitLoop)
	q.loops.Go(q.reapLoop)
	return q, nil
}

// close is called when no read is running.
func (q *readQueue) close() {
	close(q.pending)
	_ = q.completions.Close()
	q.loops.Wait()
	q.destroy()
}

func (q *readQueue) destroy() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, q.context, 0, 0) }

// read fills the start of r.buffer.
func (q *readQueue) read(r *readRequest, fd int, offset int64, length int) (int, error) {
	// A blocking read is the quickest for a lone reader. But it keeps others from
	// running, and so from showing that they want to read too: hence the memory.
	const calmAfter = 64
	alone := q.active.Add(1) == 1
	defer q.active.Add(-1)
	if !alone {
		q.crowded.Store(calmAfter)
	} else if q.crowded.Load() <= 0 {
		return unix.Pread(fd, r.buffer[:length], offset)
	} else {
		q.crowded.Add(-1)
	}

	r.control.fd, r.control.offset, r.control.length = uint32(fd), offset, uint64(length)
	q.pending <- r
	result := <-r.done
	if result < 0 {
		return 0, unix.Errno(-result)
	}
	return int(result), nil
}

func (q *readQueue) submitLoop() {
	batch := make([]*iocb, 0, queueDepth)
	for first := range q.pending {
		runtime.Gosched() // so that others join the batch
		batch = append(batch[:0], &first.control)
		for len(q.pending) > 0 {
			batch = append(batch, &(<-q.pending).control)
		}
		for rest := batch; len(rest) > 0; {
			n, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, q.context, uintptr(len(rest)), uintptr(unsafe.Pointer(&rest[0])))
			if errno != 0 { // it concerns the first request alone
				q.requests[rest[0].data].done <- -int64(errno)
				n = 1
			}
			rest = rest[n:]
		}
	}
}

func (q *readQueue) reapLoop() {
	var events [queueDepth]ioEvent
	var count [8]byte
	for {
		if _, err := q.completions.Read(count[:]); err != nil {
			return
		}
		// The kernel queues an event before it counts it, so this never waits.
		for left := uintptr(binary.NativeEndian.Uint64(count[:])); left > 0; {
			n, _, errno := unix.Syscall6(unix.SYS_IO_GETEVENTS, q.context, 1, left, uintptr(unsafe.Pointer(&events[0])), 0, 0)
			if errno == unix.EINTR {
				continue
			}
			if errno != 0 {
				panic(fmt.Sprintf("disktier: io_getevents: %v", errno))
			}
			for _, event := range events[:n] {
				q.requests[event.data].done <- event.result
			}
			left -= n
		}
	}
}
