// Package bulk lends the buffers for long requests, and for their copies in the log. A
// request must be in one piece to be run, and may be larger than all of memory. So beyond a
// small total, a buffer is a mapped file whose pages are handed back to the system's cache
// all the time: it reads and writes as any slice does, and is hardly ever resident.
//
// A Pool is safe for concurrent use. A buffer must not be touched after Put.
package bulk

import (
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// shedInterval is short enough that a copy gets only a few megabytes ahead.
const shedInterval = time.Millisecond

// Pool lends buffers.
type Pool struct {
	openTemp func() (vfs.File, error)

	mu              sync.Mutex
	limit, inMemory int64
	lent            map[*byte]int64 // those on the heap, with their sizes
	mapped          map[*byte][]byte
	shedding        bool
}

// NewPool returns a pool that keeps up to limit bytes on the heap.
func NewPool(limit int64, openTemp func() (vfs.File, error)) *Pool {
	return &Pool{openTemp: openTemp, limit: limit, lent: map[*byte]int64{}, mapped: map[*byte][]byte{}}
}

// SetLimit applies to the buffers that are lent from now on.
func (p *Pool) SetLimit(limit int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit = limit
}

// Get returns an empty buffer with that capacity. If the disk has no room for it, it takes
// memory even so: reads and deletes must go on when the disk is full.
func (p *Pool) Get(capacity int) []byte {
	p.mu.Lock()
	fits := p.inMemory+int64(capacity) <= p.limit
	p.mu.Unlock()
	var b []byte
	if !fits {
		b = p.mapFile(capacity)
	}
	onHeap := b == nil
	if onHeap {
		b = make([]byte, capacity)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if onHeap {
		p.lent[&b[0]] = int64(capacity)
		p.inMemory += int64(capacity)
		return b[:0]
	}
	if p.mapped[&b[0]] = b; !p.shedding {
		p.shedding = true
		go p.shed()
	}
	return b[:0]
}

func (p *Pool) mapFile(size int) []byte {
	f, err := p.openTemp()
	if err != nil {
		return nil
	}
	defer f.Close()
	// Without its blocks, a write to the mapping could kill the process.
	if f.Fd() == vfs.InvalidFd || f.Preallocate(0, int64(size)) != nil || unix.Ftruncate(int(f.Fd()), int64(size)) != nil {
		return nil
	}
	b, _ := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return b
}

// Put takes back a buffer that starts where Get's did. It ignores any other.
func (p *Pool) Put(b []byte) {
	start := unsafe.SliceData(b)
	p.mu.Lock()
	p.inMemory -= p.lent[start]
	delete(p.lent, start)
	mapping := p.mapped[start]
	delete(p.mapped, start)
	p.mu.Unlock()
	if mapping != nil {
		_ = unix.Munmap(mapping) // fails only for what is not a mapping
	}
}

// Pause is for a quick pass over a long buffer to call after each megabyte or so, since it could
// outrun the timer. It also lets a garbage collection begin, which a long copy would hold up.
func (p *Pool) Pause() {
	p.mu.Lock()
	p.handBack()
	p.mu.Unlock()
	runtime.Gosched()
}

// handBack needs p.mu.
func (p *Pool) handBack() {
	for _, b := range p.mapped {
		_ = unix.Madvise(b, unix.MADV_DONTNEED)
	}
}

// shed runs while there are mapped buffers.
func (p *Pool) shed() {
	for more := true; more; {
		time.Sleep(shedInterval)
		p.mu.Lock()
		p.handBack()
		more = len(p.mapped) > 0
		p.shedding = more
		p.mu.Unlock()
	}
}
