package memtier

import (
	"os"
	"unsafe"
)

// slot is one word of an index: hash fragment (26 bits) | state (6) | ref (32).
// Zero is an empty slot.
type slot uint64

const (
	fragmentBits  = 26
	fragmentShift = 64 - fragmentBits

	// The two dirty bits take turns to mean dirty and frozen, so Freeze touches no record.
	dirtyEven slot = 1 << 32
	dirtyOdd  slot = 1 << 33
	shadow    slot = 1 << 34
	tombstone slot = 1 << 35
	unsettled slot = 1 << 36
	volatile  slot = 1 << 37

	anyDirty = dirtyEven | dirtyOdd
	refMask  = 1<<32 - 1
)

func (s slot) fragment() uint32 { return uint32(s >> fragmentShift) }
func (s slot) ref() ref         { return ref(s & refMask) }

// The slots form a linear-probing table that is kept sorted by fragment, so that
// scans and checkpoints walk it in the disk's order. It does not wrap around: runs
// spill into a tail, whose last slot always stays empty.
const (
	minHomes       = 8
	maxLoadPercent = 87
	// After a resize. The gap to maxLoadPercent trades rebuilds against memory.
	newLoadPercent = 62
	minLoadPercent = 25
)

func (x *Index) home(fragment uint32) int { return homeOf(fragment, x.homes) }

func homeOf(fragment uint32, homes int) int {
	return int(uint64(fragment) * uint64(homes) >> fragmentBits)
}

// seek returns the first position that holds a fragment at least as large, or is empty.
func (x *Index) seek(fragment uint32) int {
	i := x.home(fragment)
	for x.slots[i] != 0 && x.slots[i].fragment() < fragment {
		i++
	}
	return i
}

// holds reports whether position i holds the fragment.
func (x *Index) holds(i int, fragment uint32) bool {
	return x.slots[i] != 0 && x.slots[i].fragment() == fragment
}

// position finds the slot of a record.
func (x *Index) position(fragment uint32, where ref) (at int, found bool) {
	for at = x.seek(fragment); x.holds(at, fragment); at++ {
		if x.slots[at].ref() == where {
			return at, true
		}
	}
	return 0, false
}

func (x *Index) insert(s slot) {
	if (x.entries+1)*100 > x.homes*maxLoadPercent {
		x.resize(0)
	}
	for {
		at := x.seek(s.fragment())
		gap := at
		for x.slots[gap] != 0 {
			gap++
		}
		if gap < len(x.slots)-1 {
			copy(x.slots[at+1:gap+1], x.slots[at:gap])
			x.slots[at] = s
			x.count(s, +1)
			return
		}
		x.resize(2 * (len(x.slots) - x.homes))
	}
}

func (x *Index) remove(at int) {
	x.count(x.slots[at], -1)
	for next := x.slots[at+1]; next != 0 && x.home(next.fragment()) <= at; next = x.slots[at+1] {
		x.slots[at] = next
		at++
	}
	x.slots[at] = 0
}

func (x *Index) replace(at int, s slot) {
	x.count(x.slots[at], -1)
	x.slots[at] = s
	x.count(s, +1)
}

// shrinkIfSparse matters because an emptied table makes sampling slow, and keeps
// memory from records.
func (x *Index) shrinkIfSparse() {
	if x.homes > 4*minHomes && x.entries*100 < x.homes*minLoadPercent {
		x.resize(0)
	}
}

// resize rebuilds the table to fit its entries, with a tail of at least minTail.
func (x *Index) resize(minTail int) {
	homes := max(minHomes, (x.entries+1)*100/newLoadPercent)
	for tail := max(minTail, min(homes/2, 64)); ; tail *= 2 {
		slots, block := x.shard.newSlots(homes + tail)
		if homes := len(slots) - tail; spread(slots, homes, x.slots) {
			x.setSlots(slots, homes, block)
			return
		}
		x.shard.putBlock(block)
	}
}

// spread copies the entries of from into to, unless they overrun its tail.
func spread(to []slot, homes int, from []slot) bool {
	at := 0
	for _, s := range from {
		if s == 0 {
			continue
		}
		if at = max(at, homeOf(s.fragment(), homes)); at >= len(to)-1 {
			return false
		}
		to[at] = s
		at++
	}
	return true
}

func (x *Index) setSlots(slots []slot, homes int, block []byte) {
	x.shard.putBlock(x.block)
	x.slots, x.homes, x.block = slots, homes, block
	x.hintBase.Store(uintptr(unsafe.Pointer(unsafe.SliceData(slots))))
	x.hintHomes.Store(int64(homes))
}

// newSlots returns at least n empty slots. Less than a page's worth comes from the
// Go heap, so that many small databases cost little.
func (s *Shard) newSlots(n int) ([]slot, []byte) {
	const slotSize = int(unsafe.Sizeof(slot(0)))
	if n*slotSize < os.Getpagesize() {
		return make([]slot, n), nil
	}
	block := s.getBlock(n * slotSize)
	clear(block)
	return unsafe.Slice((*slot)(unsafe.Pointer(&block[0])), len(block)/slotSize), block
}
