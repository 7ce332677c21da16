package tree

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// leaf holds items in order, the same in memory and on disk:
//
//	item... | start of each item u16 | count u16
//
// An item is: key length uvarint | key | value. Only a lone item may pass 64 KB.
type leaf []byte

const slotSize = 2

func newLeaf(capacity int) leaf { return make(leaf, slotSize, slotSize+capacity) }

// itemSize includes the item's slot.
func itemSize(key, value []byte) int {
	return (bits.Len(uint(len(key))|1)+6)/7 + len(key) + len(value) + slotSize
}

func (l leaf) slot(at int) int   { return int(binary.LittleEndian.Uint16(l[at:])) }
func (l leaf) setSlot(at, n int) { binary.LittleEndian.PutUint16(l[at:], uint16(n)) }

func (l leaf) count() int { return l.slot(len(l) - slotSize) }

// size is the sum of the items' sizes.
func (l leaf) size() int { return len(l) - slotSize }

func (l leaf) slotsAt() int { return len(l) - slotSize*(l.count()+1) }

// start also takes the index after the last item.
func (l leaf) start(i int) int {
	if i == l.count() {
		return l.slotsAt()
	}
	return l.slot(l.slotsAt() + slotSize*i)
}

func (l leaf) raw(i int) []byte {
	end := l.start(i + 1)
	return l[l.start(i):end:end]
}

func splitItem(raw []byte) (key, value []byte) {
	length, n := uint64(raw[0]), 1
	if length >= 0x80 {
		length, n = binary.Uvarint(raw)
	}
	end := n + int(length)
	return raw[n:end:end], raw[end:]
}

func (l leaf) item(i int) (key, value []byte) { return splitItem(l.raw(i)) }

// shift moves the starts of the items from i on.
func (l leaf) shift(i, by int) {
	slots := l[l.slotsAt()+slotSize*i : len(l)-slotSize]
	for ; len(slots) >= slotSize; slots = slots[slotSize:] {
		slots.setSlot(0, slots.slot(0)+by)
	}
}

// withRoom returns a copy that can grow by some bytes. The slack is small, because
// most copies get one edit before they are written out.
func (l leaf) withRoom(more int) leaf {
	size := len(l) + more
	return append(slices.Grow(leaf(nil), max(size, min(size+size/8, leafSize))), l...)
}

func (l leaf) insert(i int, key, value []byte) leaf {
	n, slots, at := l.count(), l.slotsAt(), l.start(i)
	size := itemSize(key, value) - slotSize
	if cap(l)-len(l) < size+slotSize {
		l = l.withRoom(max(size+slotSize, min(len(l), leafSize-len(l))))
	}
	l = l[:len(l)+size+slotSize]
	own := slots + slotSize*i
	copy(l[own+size+slotSize:], l[own:slots+slotSize*n])
	copy(l[at+size:], l[at:own])
	keyAt := at + binary.PutUvarint(l[at:], uint64(len(key)))
	copy(l[keyAt+copy(l[keyAt:], key):], value)
	l.setSlot(own+size, at)
	l.setSlot(len(l)-slotSize, n+1)
	l.shift(i+1, size)
	return l
}

func (l leaf) remove(i int) leaf {
	n, at, end := l.count(), l.start(i), l.start(i+1)
	own := l.slotsAt() + slotSize*i
	moved := at + copy(l[at:], l[end:own])
	l = l[:moved+copy(l[moved:], l[own+slotSize:])]
	l.setSlot(len(l)-slotSize, n-1)
	l.shift(i, at-end)
	return l
}

// span is some neighbouring items of a leaf.
type span struct {
	leaf     leaf
	from, to int
}

func (l leaf) span(from, to int) span { return span{l, from, to} }
func (l leaf) all() span              { return span{l, 0, l.count()} }

func (s span) bytes() []byte { return s.leaf[s.leaf.start(s.from):s.leaf.start(s.to)] }
func (s span) size() int     { return len(s.bytes()) + slotSize*(s.to-s.from) }

// join builds a leaf that has room for so many more bytes.
func join(room int, spans ...span) leaf {
	size, count := slotSize, 0
	for _, s := range spans {
		size, count = size+s.size(), count+s.to-s.from
	}
	l := slices.Grow(leaf(nil), size+room)[:size]
	l.setSlot(size-slotSize, count)
	at, slot := 0, l.slotsAt()
	for _, s := range spans {
		by := at - s.leaf.start(s.from)
		for i := s.from; i < s.to; i++ {
			l.setSlot(slot, s.leaf.start(i)+by)
			slot += slotSize
		}
		at += copy(l[at:], s.bytes())
	}
	return l
}

// wellFormed reports whether every method is safe on bytes from the disk.
func (l leaf) wellFormed() bool {
	if len(l) < slotSize || l.count() == 0 || l.slotsAt() < 0 || l.start(0) != 0 {
		return false
	}
	slots := l.slotsAt()
	for slot, end := len(l)-2*slotSize, slots; slot >= slots; slot -= slotSize {
		start := l.slot(slot)
		if start >= end {
			return false
		}
		length, n := uint64(l[start]), 1
		if length >= 0x80 {
			length, n = binary.Uvarint(l[start:end])
		}
		if n <= 0 || length > uint64(end-start-n) {
			return false
		}
		end = start
	}
	return true
}
