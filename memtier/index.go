package memtier

import (
	"bytes"
	"sync/atomic"
)

// Index is one database's records in one shard. Call Init before any other method.
type Index struct {
	shard     *Shard
	directory atomic.Pointer[directory] // nil unless registered
	number    uint16                    // the place in shard.indexes

	entries       int
	live          int    // neither shadows nor tombstones
	dirty         [2]int // by dirty bit
	dirtyVolatile int
	cleanVolatile int
	unsettled     int
	lossy         bool
}

// Entry is a record and its state.
type Entry struct {
	Record
	stored   stored // nil if the entry is empty
	slot     slot
	position position
}

// position is where a slot is, until the index changes.
type position struct {
	leaf *leaf
	at   int
}

func (p position) slot() slot { return p.leaf.slots[p.at] }

func (p position) holds(fragment uint32) bool { return p.leaf.holds(p.at, fragment) }

func (x *Index) seek(fragment uint32) position {
	l := x.leafOf(fragment)
	return position{l, l.seek(fragment)}
}

// positionOf finds the slot of a record.
func (x *Index) positionOf(fragment uint32, where ref) (p position, found bool) {
	for p = x.seek(fragment); p.holds(fragment); p.at++ {
		if p.slot().ref() == where {
			return p, true
		}
	}
	return p, false
}

func (x *Index) replace(p position, s slot) {
	x.count(p.slot(), -1)
	p.leaf.slots[p.at] = s
	x.count(s, +1)
}

// Found reports whether the entry holds a record or a tombstone.
func (e *Entry) Found() bool { return e.stored != nil }

// Tombstone reports whether the entry stands for a deleted key.
func (e *Entry) Tombstone() bool { return e.slot&tombstone != 0 }

// Clean reports whether the disk has the same record.
func (e *Entry) Clean() bool { return e.slot&anyDirty == 0 }

// Fresh reports whether it is known that no older version of the key exists.
func (e *Entry) Fresh() bool { return e.stored[flagsAt]&flagFresh != 0 }

// Origin is what the disk holds of a key that is not in memory.
type Origin uint8

// An entry of OriginUnknown is unsettled until Settle is called for it.
const (
	OriginAbsent Origin = iota
	OriginOnDisk
	OriginUnknown
)

// Init ties the index to its shard. It takes no memory until its first record.
func (x *Index) Init(s *Shard) { x.shard = s }

// Live returns the number of keys that the index holds.
func (x *Index) Live() int { return x.live }

// Empty reports whether the index holds no entry of any kind.
func (x *Index) Empty() bool { return x.entries == 0 }

// Lossy reports whether a record was ever demoted from the index.
func (x *Index) Lossy() bool { return x.lossy }

// Dirty reports whether the entry changed since the last Freeze.
func (x *Index) Dirty(e *Entry) bool { return e.slot&x.shard.dirtyBit != 0 }

func (x *Index) count(s slot, n int) {
	x.entries += n
	if s&(shadow|tombstone) == 0 {
		x.live += n
	}
	if s&unsettled != 0 {
		x.unsettled += n
	}
	switch {
	case s&anyDirty != 0:
		x.dirty[parity(s)] += n
		if s&volatile != 0 {
			x.dirtyVolatile += n
		}
	case s&volatile != 0:
		x.cleanVolatile += n
	}
}

func parity(s slot) int { return int(s&dirtyOdd) >> 33 }

// PrefetchSlot asks for the hash's slot. It needs no lock: a stale address only wastes the hint.
func (x *Index) PrefetchSlot(hash uint64, to *Prefetcher) {
	if d := x.directory.Load(); d != nil {
		fragment := x.shard.fragment(hash)
		l := d.leaves[d.find(fragment)]
		to.add(l.base.Load() + uintptr(l.home(fragment)*slotSize))
	}
}

// MayHold reports false if no key with this hash is here. It reads no record.
func (x *Index) MayHold(hash uint64) bool {
	fragment := x.shard.fragment(hash)
	return x.entries > 0 && x.seek(fragment).holds(fragment)
}

// PrefetchRecord is MayHold, and asks for the record.
func (x *Index) PrefetchRecord(hash uint64, to *Prefetcher) bool {
	if x.entries == 0 {
		return false
	}
	fragment := x.shard.fragment(hash)
	p := x.seek(fragment)
	if !p.holds(fragment) {
		return false
	}
	addr := x.shard.address(p.slot())
	to.add(addr)
	to.add(addr + 64)
	to.add(addr + 127)
	return true
}

// Find fills e with the key's newest entry, or empties it.
func (x *Index) Find(hash uint64, key []byte, e *Entry) bool {
	return x.find(hash, key, shadow, 0, e)
}

// find looks among the entries whose state, under mask, is want.
func (x *Index) find(hash uint64, key []byte, mask, want slot, e *Entry) bool {
	if x.entries > 0 {
		fragment := x.shard.fragment(hash)
		for p := x.seek(fragment); p.holds(fragment); p.at++ {
			if p.slot()&mask != want {
				continue
			}
			if x.read(p, e); bytes.Equal(e.Key, key) {
				return true
			}
		}
	}
	e.stored, e.slot = nil, 0
	return false
}

// FindHash fills e with the newest entry of some key that has the hash.
func (x *Index) FindHash(hash uint64, e *Entry) bool {
	if x.entries == 0 {
		return false
	}
	fragment := x.shard.fragment(hash)
	for p := x.seek(fragment); p.holds(fragment); p.at++ {
		if x.read(p, e); e.slot&shadow == 0 && x.shard.hash(e.Key) == hash {
			return true
		}
	}
	return false
}

func (x *Index) read(p position, e *Entry) {
	e.position, e.slot = p, p.slot()
	b := x.shard.record(e.slot.ref())
	e.stored = b[:b.decode(&e.Record)]
}

// Promote adds a clean record, whose key must not be in the index.
func (x *Index) Promote(hash uint64, r *Record, now Clock) { x.add(hash, r, 0, 0, now) }

// Put makes r the key's dirty record. old is what Find just gave for the key; origin
// counts only if that is empty. It returns the growth in dirty bytes.
func (x *Index) Put(hash uint64, old *Entry, r *Record, origin Origin, now Clock) int {
	return x.write(hash, old, r, 0, origin, now)
}

// Delete is Put for a key that is gone, and that exists in old or on disk.
func (x *Index) Delete(hash uint64, old *Entry, key []byte, now Clock) int {
	if old.Found() && x.Dirty(old) && old.Fresh() {
		x.discard(old.position)
		return -len(old.stored)
	}
	return x.write(hash, old, &Record{Key: key}, tombstone, OriginOnDisk, now)
}

func (x *Index) write(hash uint64, old *Entry, r *Record, state slot, origin Origin, now Clock) int {
	s, size := x.shard, r.storedSize()
	state |= s.dirtyBit
	s.dirtyBytes += int64(size)
	var flags uint8
	if !old.Found() {
		switch origin {
		case OriginAbsent:
			flags = flagFresh
		case OriginUnknown:
			state |= unsettled
		}
		x.add(hash, r, state, flags, now)
		return size
	}

	growth := size
	if x.Dirty(old) {
		state |= old.slot & unsettled
		flags = old.stored[flagsAt] & flagFresh
		growth -= len(old.stored)
		s.dirtyBytes -= int64(len(old.stored))
	}
	frozen := old.slot&s.frozenBit() != 0
	if !frozen && size == len(old.stored) {
		old.stored.encode(r, x.number, flags)
		x.replace(old.position, s.slot(hash, r, state, old.slot.ref()))
		return growth
	}
	where, b := s.allocate(size)
	b.encode(r, x.number, flags)
	b.setUse(old.stored.clock(), old.stored[frequencyAt])
	if frozen {
		x.replace(old.position, old.slot|shadow)
		x.insert(s.slot(hash, r, state, where))
	} else {
		x.replace(old.position, s.slot(hash, r, state, where))
		s.free(old.slot.ref(), len(old.stored))
	}
	return growth
}

func (x *Index) add(hash uint64, r *Record, state slot, flags uint8, now Clock) {
	s := x.shard
	if x.directory.Load() == nil {
		x.register()
	}
	where, b := s.allocate(r.storedSize())
	b.encode(r, x.number, flags)
	b.setUse(now, s.policy.Load().firstFrequency())
	x.insert(s.slot(hash, r, state, where))
}

// discard removes the entry at a position and frees its record.
func (x *Index) discard(p position) {
	var e Entry
	x.read(p, &e)
	x.count(e.slot, -1)
	p.leaf.remove(p.at)
	if x.Dirty(&e) {
		x.shard.dirtyBytes -= int64(len(e.stored))
	}
	x.shard.free(e.slot.ref(), len(e.stored))
}

// Demote drops the entry, which must be clean.
func (x *Index) Demote(e *Entry) { x.demote(e.position) }

func (x *Index) demote(p position) {
	x.discard(p)
	x.lossy = true
	x.shard.demotions++
}

// Settle marks the key's unsettled entry, if there is one, as looked up on disk,
// and reports whether that entry is frozen.
func (x *Index) Settle(hash uint64, key []byte) (frozen, found bool) {
	var e Entry
	if !x.find(hash, key, unsettled, unsettled, &e) {
		return false, false
	}
	x.replace(e.position, e.slot&^unsettled)
	return e.slot&x.shard.frozenBit() != 0, true
}
