package memtier

import (
	"os"
	"sync/atomic"
	"unsafe"
)

// leaf holds an index's slots for one range of fragments. It is a linear-probing
// table that is kept sorted, so that scans and checkpoints walk it in the disk's
// order. It does not wrap around: runs spill into a tail, whose last slot stays empty.
//
// Leaves are small because keys do come in order of hash, from a scan or a warm-up,
// and then form one run that each operation may have to go through.
type leaf struct {
	first, end uint32 // fixed
	slots      []slot
	homes      int
	entries    int
	block      []byte // backs slots, unless they are on the Go heap

	// These two are also read without the lock, for prefetching.
	scale atomic.Uint64 // homes per fragment, times 1<<32
	base  atomic.Uintptr
}

const (
	maxLeafEntries = 2048
	minHomes       = 8
	maxLoadPercent = 87
	// After a rebuild. The gap to maxLoadPercent trades rebuilds against memory.
	newLoadPercent = 66
	minLoadPercent = 25

	slotSize = int(unsafe.Sizeof(slot(0)))
)

func (l *leaf) home(fragment uint32) int {
	return int(uint64(fragment-l.first) * l.scale.Load() >> 32)
}

// seek returns the first position that holds a fragment at least as large, or is empty.
func (l *leaf) seek(fragment uint32) int {
	i := l.home(fragment)
	for l.slots[i] != 0 && l.slots[i].fragment() < fragment {
		i++
	}
	return i
}

// holds reports whether position i holds the fragment.
func (l *leaf) holds(i int, fragment uint32) bool {
	return l.slots[i] != 0 && l.slots[i].fragment() == fragment
}

// insert reports false if the leaf must be rebuilt first.
func (l *leaf) insert(s slot) bool {
	at := l.seek(s.fragment())
	gap := at
	for l.slots[gap] != 0 {
		gap++
	}
	if gap == len(l.slots)-1 || (l.entries+1)*100 > l.homes*maxLoadPercent {
		return false
	}
	copy(l.slots[at+1:gap+1], l.slots[at:gap])
	l.slots[at] = s
	l.entries++
	return true
}

func (l *leaf) remove(at int) {
	for next := l.slots[at+1]; next != 0 && l.home(next.fragment()) <= at; next = l.slots[at+1] {
		l.slots[at] = next
		at++
	}
	l.slots[at] = 0
	l.entries--
}

func (l *leaf) sparse() bool {
	return l.homes > 4*minHomes && l.entries*100 < l.homes*minLoadPercent
}

// appendEntries appends the slots that are in use, in order.
func (l *leaf) appendEntries(dst []slot) []slot {
	for _, s := range l.slots {
		if s != 0 {
			dst = append(dst, s)
		}
	}
	return dst
}

// fill gives the leaf a new table with the entries, and room for more.
func (l *leaf) fill(s *Shard, entries []slot) {
	homes := max(minHomes, (len(entries)+1)*100/newLoadPercent)
	for tail := min(homes/2, 32); ; tail *= 2 {
		s.putBlock(l.block)
		l.slots, l.block = s.newSlots(homes + tail)
		l.homes, l.entries = len(l.slots)-tail, len(entries)
		l.scale.Store(uint64(l.homes) << 32 / uint64(l.end-l.first))
		l.base.Store(uintptr(unsafe.Pointer(&l.slots[0])))
		if l.spread(entries, len(l.slots)-tail/2) {
			return
		}
	}
}

// spread places the entries, unless they reach the limit.
func (l *leaf) spread(entries []slot, limit int) bool {
	at := 0
	for _, s := range entries {
		if at = max(at, l.home(s.fragment())); at >= limit {
			return false
		}
		l.slots[at] = s
		at++
	}
	return true
}

// newSlots returns at least n empty slots. Less than a page's worth comes from the
// Go heap, so that many small databases cost little.
func (s *Shard) newSlots(n int) ([]slot, []byte) {
	if n*slotSize < os.Getpagesize() {
		return make([]slot, n), nil
	}
	block := s.getBlock(n * slotSize)
	clear(block)
	return unsafe.Slice((*slot)(unsafe.Pointer(&block[0])), len(block)/slotSize), block
}
