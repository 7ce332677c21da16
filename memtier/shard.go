package memtier

import (
	"math/rand/v2"
	"sync/atomic"
	"unsafe"
)

// Small records are appended to segments, and the holes that they leave are closed
// by moving a segment's survivors. So memory freed at one value size serves any other.
const (
	segmentSize = 64 << 10
	// A larger record gets a block to itself.
	maxPackedSize = segmentSize / 8
	offsetBits    = 13
	maxSegments   = 1 << (32 - offsetBits)

	// MaxShardBytes is the most that a pool's limit may allow each shard. It leaves
	// half of the segment numbers for overshoot.
	MaxShardBytes = maxSegments / 2 * maxPackedSize
)

// ref is a record's place: segment number | offset in units of recordAlign.
// Segment 0 is never used, so no ref is zero.
type ref uint32

func refAt(segment uint32, offset int) ref {
	return ref(segment<<offsetBits | uint32(offset/recordAlign))
}

func (r ref) segment() uint32 { return uint32(r >> offsetBits) }
func (r ref) offset() int     { return int(r&(1<<offsetBits-1)) * recordAlign }

type segment struct {
	block []byte
	used  int32 // stays zero in the block of one large record
	dead  int32
}

func (g *segment) large() bool { return g.block != nil && g.used == 0 }

// Shard holds the records whose hashes share their top bits.
type Shard struct {
	pool    *Pool
	bits    uint
	hash    func(key []byte) uint64
	indexes []*Index // by number; may have gaps

	segments []segment
	vacant   []uint32 // unused segment numbers
	open     uint32   // the segment being appended to, or 0
	bytes    int64    // in blocks, tables included
	garbage  int64    // in dead records
	grown    int64    // bytes taken since the last Trim
	untidy   bool     // whether a record was freed since Tidy last finished
	hand     int      // where the search for a segment to evacuate goes on

	dirtyBit   slot
	dirtyBytes int64

	policy     atomic.Pointer[Policy]
	random     rand.PCG
	candidates []candidate
	listed     []resident
	gathered   []slot
	demotions  uint64
}

// NewShard returns one of 1<<bits shards. hash is the function that the caller
// uses: records do not store their hashes.
func NewShard(pool *Pool, bits uint, hash func(key []byte) uint64, seed uint64) *Shard {
	s := &Shard{pool: pool, bits: bits, hash: hash, segments: make([]segment, 1), dirtyBit: dirtyEven}
	s.random.Seed(seed, seed)
	s.SetPolicy(new(Policy))
	return s
}

// Stats describes a shard.
type Stats struct {
	Bytes, Garbage, DirtyBytes int64
	Demotions                  uint64
}

// Stats returns the shard's current figures.
func (s *Shard) Stats() Stats {
	return Stats{Bytes: s.bytes, Garbage: s.garbage, DirtyBytes: s.dirtyBytes, Demotions: s.demotions}
}

// Freeze turns every dirty record into a frozen one, and returns their size. No
// record may still be frozen.
func (s *Shard) Freeze() int64 {
	frozen := s.dirtyBytes
	s.dirtyBit, s.dirtyBytes = s.frozenBit(), 0
	return frozen
}

func (s *Shard) frozenBit() slot { return s.dirtyBit ^ anyDirty }

func (s *Shard) fragment(hash uint64) uint32 { return uint32(hash << (s.bits & 63) >> fragmentShift) }

func (s *Shard) slot(hash uint64, r *Record, state slot, where ref) slot {
	if r.ExpireAt != 0 || r.Timed {
		state |= volatile
	}
	return slot(s.fragment(hash))<<fragmentShift | state | slot(where)
}

func (s *Shard) record(r ref) stored { return s.segments[r.segment()].block[r.offset():] }

// address is for prefetching.
func (s *Shard) address(of slot) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(s.record(of.ref()))))
}

func (s *Shard) getBlock(n int) []byte {
	block := s.pool.get(n)
	s.bytes += int64(len(block))
	s.grown += int64(len(block))
	return block
}

func (s *Shard) putBlock(block []byte) {
	if block != nil {
		s.bytes -= int64(len(block))
		s.pool.put(block)
	}
}

// allocate moves no other record.
func (s *Shard) allocate(size int) (ref, stored) {
	if size > maxPackedSize {
		number := s.newSegment(size)
		return refAt(number, 0), s.segments[number].block[:size]
	}
	if s.open == 0 || int(s.segments[s.open].used)+size > segmentSize {
		s.open = s.newSegment(segmentSize)
	}
	seg := &s.segments[s.open]
	offset := int(seg.used)
	seg.used += int32(size)
	return refAt(s.open, offset), seg.block[offset : offset+size]
}

func (s *Shard) free(r ref, size int) {
	s.untidy = true
	number := r.segment()
	seg := &s.segments[number]
	if size <= maxPackedSize {
		seg.block[r.offset()+flagsAt] |= flagDead
		seg.dead += int32(size)
		s.garbage += int64(size)
		if seg.dead < seg.used {
			return
		}
	}
	s.freeSegment(number)
}

func (s *Shard) newSegment(size int) uint32 {
	if len(s.vacant) == 0 {
		if len(s.segments) == maxSegments {
			panic("memtier: shard out of segment numbers")
		}
		s.vacant = append(s.vacant, uint32(len(s.segments)))
		s.segments = append(s.segments, segment{})
	}
	number := s.vacant[len(s.vacant)-1]
	s.vacant = s.vacant[:len(s.vacant)-1]
	s.segments[number].block = s.getBlock(size)
	return number
}

func (s *Shard) freeSegment(number uint32) {
	s.garbage -= int64(s.segments[number].dead)
	s.putBlock(s.segments[number].block)
	s.segments[number] = segment{}
	s.vacant = append(s.vacant, number)
	if s.open == number {
		s.open = 0
	}
}
