package memtier

import "unsafe"

// Holes may take up one part in this many of a shard. Fewer holes mean more records
// moved for each byte won.
const (
	busyGarbageShare = 8
	fullGarbageShare = 12
	restGarbageShare = 50
)

// These bound the time that one call holds the caller's lock.
const (
	evacuationsPerTidy = 4
	segmentsPerSearch  = 64
)

// Grew reports whether the shard took memory since the last Trim.
func (s *Shard) Grew() bool { return s.grown > 0 }

// Trim gives back as much memory as the shard took since the last Trim, if the pool
// is over its limit. So each writer pays for its own records.
func (s *Shard) Trim(now Clock) {
	if s.pool.Excess() > 0 {
		s.Shrink(s.grown, now)
	} else {
		s.compact(busyGarbageShare)
	}
	s.grown = 0
}

// Shrink demotes and moves records until the shard is n bytes smaller or the pool is
// within its limit. It reports false if it ran out of clean records.
func (s *Shard) Shrink(n int64, now Clock) bool {
	for goal := s.bytes - n; s.bytes > goal && s.pool.Excess() > 0; {
		if s.wasteful(fullGarbageShare) && s.evacuateOne() {
			continue
		}
		if !s.demoteSome(now) {
			s.compact(restGarbageShare)
			return false
		}
	}
	return true
}

// Tidy does a little of the work that is left for quiet times, and reports whether more remains.
func (s *Shard) Tidy() bool {
	if !s.untidy {
		return false
	}
	for _, x := range s.indexes {
		switch {
		case x == nil:
		case x.entries == 0:
			x.unregister()
		default:
			x.tighten()
		}
	}
	s.untidy = s.compact(restGarbageShare)
	return s.untidy
}

func (s *Shard) wasteful(share int64) bool {
	return s.garbage >= segmentSize && s.garbage*share > s.bytes
}

func (s *Shard) compact(share int64) (more bool) {
	for range evacuationsPerTidy {
		if !s.wasteful(share) || !s.evacuateOne() {
			return false
		}
	}
	return true
}

// evacuateOne frees a segment with many holes by moving its records to the open one.
func (s *Shard) evacuateOne() bool {
	victim := s.mostWasteful()
	if victim == 0 {
		return false
	}
	if victim == s.open {
		s.open = 0
	}
	for _, r := range s.residents(victim, func(stored) bool { return true }) {
		b := s.record(r.where)[:r.size]
		x := s.indexes[b.number()]
		p, _ := x.positionOf(r.fragment, r.where)
		to, moved := s.allocate(len(b))
		copy(moved, b)
		p.leaf.slots[p.at] = p.slot()&^refMask | slot(to)
	}
	s.freeSegment(victim)
	return true
}

// mostWasteful returns the best of the next segments that have holes, or 0.
func (s *Shard) mostWasteful() (best uint32) {
	for tried, seen := 0, 0; tried < len(s.segments) && seen < segmentsPerSearch; tried++ {
		if s.hand++; s.hand >= len(s.segments) {
			s.hand = 0
		}
		if dead := s.segments[s.hand].dead; dead > 0 {
			seen++
			if dead > s.segments[best].dead {
				best = uint32(s.hand)
			}
		}
	}
	return best
}

// resident is a live record of a segment.
type resident struct {
	where    ref
	fragment uint32
	size     int32
}

// residents lists a segment's wanted records, until the next call, and prefetches their slots.
func (s *Shard) residents(number uint32, wanted func(stored) bool) []resident {
	s.listed = s.listed[:0]
	seg := &s.segments[number]
	var r Record
	var slots Prefetcher
	defer slots.Flush()
	for offset, size := 0, 0; offset < int(seg.used) || offset == 0 && seg.large(); offset += size {
		b := stored(seg.block[offset:])
		prefetch(uintptr(unsafe.Pointer(&b[0])) + uintptr(8*size))
		if size = b.decode(&r); b[flagsAt]&flagDead == 0 && wanted(b) {
			hash := s.hash(r.Key)
			s.indexes[b.number()].PrefetchSlot(hash, &slots)
			s.listed = append(s.listed, resident{refAt(number, offset), s.fragment(hash), int32(size)})
		}
	}
	return s.listed
}
