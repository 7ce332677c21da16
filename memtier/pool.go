package memtier

import (
	"fmt"
	"math/bits"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// Blocks are carved from big mappings because the kernel limits how many
	// mappings a process may have.
	chunkSize     = 256 << 20
	maxCarvedSize = 16 << 20
	// Freed blocks up to this total stay resident, which saves their page faults.
	maxSpareBytes = 1 << 20
)

// Pool hands out blocks of mapped memory. Addresses are reused only within a size
// class, but a freed block's pages go back to the system, so no class keeps memory
// from another.
type Pool struct {
	used  atomic.Int64
	limit atomic.Int64

	mu         sync.Mutex
	spare      map[int][][]byte // by size; still resident
	spareBytes int
	released   map[int][][]byte // by size; addresses only
	uncarved   []byte
	chunks     [][]byte
	own        map[*byte][]byte // blocks that are a mapping each
}

// NewPool returns an empty pool. The limit is a goal for the shards, which demote
// records to meet it; the pool itself refuses nothing.
func NewPool(limit int64) *Pool {
	p := &Pool{spare: map[int][][]byte{}, released: map[int][][]byte{}, own: map[*byte][]byte{}}
	p.SetLimit(limit)
	return p
}

// SetLimit changes the limit. Shards meet a lower one through Shrink.
func (p *Pool) SetLimit(limit int64) { p.limit.Store(limit) }

// Limit returns the limit in bytes.
func (p *Pool) Limit() int64 { return p.limit.Load() }

// Used returns the bytes in blocks that are handed out.
func (p *Pool) Used() int64 { return p.used.Load() }

// Excess returns by how many bytes the pool is over its limit; below it, a negative number.
func (p *Pool) Excess() int64 { return p.used.Load() - p.limit.Load() }

// Close unmaps everything. No shard of the pool may be used afterwards.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.own {
		mustSucceed(unix.Munmap(b))
	}
	for _, b := range p.chunks {
		mustSucceed(unix.Munmap(b))
	}
	p.own, p.chunks, p.spare, p.released, p.uncarved = nil, nil, nil, nil, nil
}

// blockSize rounds n up to whole pages and to one of eight sizes per doubling.
func blockSize(n int) int {
	step := max(os.Getpagesize(), 1<<max(bits.Len(uint(n))-4, 0))
	return (n + step - 1) / step * step
}

// get returns a block of at least n bytes, with arbitrary contents.
func (p *Pool) get(n int) []byte {
	size := blockSize(n)
	p.used.Add(int64(size))
	p.mu.Lock()
	defer p.mu.Unlock()
	if size > maxCarvedSize {
		b := mapMemory(size)
		p.own[&b[0]] = b
		return b
	}
	if b := pop(p.spare, size); b != nil {
		p.spareBytes -= size
		return b
	}
	if b := pop(p.released, size); b != nil {
		return b
	}
	if len(p.uncarved) < size {
		p.uncarved = mapMemory(chunkSize)
		p.chunks = append(p.chunks, p.uncarved)
	}
	b := p.uncarved[:size:size]
	p.uncarved = p.uncarved[size:]
	return b
}

// put takes back a block, whole, as get returned it.
func (p *Pool) put(b []byte) {
	size := len(b)
	defer p.used.Add(-int64(size)) // only once the pages are gone
	p.mu.Lock()
	defer p.mu.Unlock()
	if size > maxCarvedSize {
		delete(p.own, &b[0])
		mustSucceed(unix.Munmap(b))
		return
	}
	if size > maxSpareBytes {
		p.release(b)
		return
	}
	// Spares of other sizes go first, so that the sizes in use are the ones kept.
	for other := range p.spare {
		for other != size && p.spareBytes+size > maxSpareBytes && len(p.spare[other]) > 0 {
			p.spareBytes -= other
			p.release(pop(p.spare, other))
		}
	}
	if p.spareBytes+size > maxSpareBytes {
		p.release(b)
		return
	}
	p.spare[size] = append(p.spare[size], b)
	p.spareBytes += size
}

func (p *Pool) release(b []byte) {
	mustSucceed(unix.Madvise(b, unix.MADV_DONTNEED))
	p.released[len(b)] = append(p.released[len(b)], b)
}

func pop(lists map[int][][]byte, size int) []byte {
	list := lists[size]
	if len(list) == 0 {
		return nil
	}
	lists[size] = list[:len(list)-1]
	return list[len(list)-1]
}

func mapMemory(size int) []byte {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_NORESERVE)
	mustSucceed(err)
	avoidHugePages(b)
	return b
}

// mustSucceed treats a refused mapping as the Go runtime does.
func mustSucceed(err error) {
	if err != nil {
		panic(fmt.Sprintf("memtier: mapping memory: %v", err))
	}
}
