package engine

import (
	"bytes"

	"terrace/engine/tree"
	"terrace/engine/value"
	"terrace/memtier"
)

// place is what is known of one key, under its lock.
type place struct {
	stripe *stripe
	db     *database
	part   *part
	hash   uint64
	key    []byte

	entry  memtier.Entry
	origin memtier.Origin // counts if entry is empty
	exists bool
	head   value.Head
}

// inMemory points the place at a key, and fills in what memory knows.
func (p *place) inMemory(st *stripe, db *database, hash uint64, key []byte) bool {
	p.stripe, p.db, p.part, p.hash, p.key = st, db, &db.parts[st.number], hash, key
	if p.part.index.Find(hash, key, &p.entry) {
		// Field by field, for the reason given at grow.
		r := &p.entry.Record
		p.exists, p.head.Kind, p.head.ExpireAt, p.head.Value = !p.entry.Tombstone(), value.Kind(r.Kind), r.ExpireAt, r.Value
		return true
	}
	p.exists, p.origin = false, memtier.OriginUnknown
	if p.part.complete() {
		p.origin = memtier.OriginAbsent
	}
	return false
}

func (p *place) known() bool { return p.entry.Found() || p.origin != memtier.OriginUnknown }

// onDisk fills in a current read of a key that is not in memory.
func (p *place) onDisk(h value.Head, found bool) {
	p.head, p.exists, p.origin = h, found, memtier.OriginAbsent
	if found {
		p.origin = memtier.OriginOnDisk
	}
}

func (p *place) promote(now memtier.Clock) {
	record := recordOf(p.key, &p.head)
	p.part.index.Promote(p.hash, &record, now)
	p.stripe.counters.promotions++
}

// locate finds out what it can without reading the disk.
func (s *Session) locate(key []byte) *place {
	ref := s.ref(key)
	p := &s.place
	p.inMemory(s.engine.stripeOf(ref.hash), s.engine.database(s.db), ref.hash, key)
	if l := ref.load; !p.known() && l.answers(p.stripe, p.db) {
		p.onDisk(l.head, l.found)
	}
	return p
}

// find is locate, and reads the disk if it must. An expired key is absent.
func (s *Session) find(key []byte, mayUpdate bool) (*place, error) {
	p := s.locate(key)
	if !p.known() {
		if err := s.readLocked(p, mayUpdate); err != nil {
			return nil, err
		}
	}
	counters := &p.stripe.counters
	if s.attempts > 0 || s.probing {
		counters = new(stripeCounters)
	}
	switch {
	case p.entry.Found() || p.part.complete():
		counters.memoryLookups++
	case p.exists:
		counters.diskHits++
	default:
		counters.diskMisses++
	}
	if s.access == Write && p.db.id != 0 && !p.part.index.Dirty(&p.entry) {
		s.reread += replayLookupCost(p.exists)
	}

	if p.exists && p.head.End() != 0 && !s.replaying && expired(&p.head, s.Now()) {
		// A reader was not admitted, so it leaves the delete to others when writes are held back.
		if s.access.writes() || s.engine.admits() && !s.engine.expiryPaused.Load() {
			s.expire(p)
		}
		p.exists = false
	}
	if !s.access.writes() {
		if p.exists {
			counters.hits++
		} else {
			counters.misses++
			s.note(Misses, s.db, key, Missed)
		}
	}
	return p, nil
}

// Peek returns the key's head, or a zero one, without counting that as a use. Its bytes are
// read-only, and valid until the key changes or Unlock. An error is the disk's.
func (s *Session) Peek(key []byte) (h value.Head, found bool, err error) {
	p, err := s.find(key, false)
	if err != nil || !p.exists {
		return value.Head{}, false, err
	}
	return p.head, true, nil
}

// Get is Peek, but counts as a use, and brings a cold key into memory.
func (s *Session) Get(key []byte) (h value.Head, found bool, err error) {
	head, err := s.Borrow(key)
	return *head, head.Exists(), err
}

// Borrow is Get without the copy. The head is valid only until the next key is used.
func (s *Session) Borrow(key []byte) (*value.Head, error) {
	// Room is made at Unlock, so one command promotes only this much into full memory.
	const maxPromotedBytes = 1 << 20
	p, err := s.find(key, s.access == Write)
	switch {
	case err != nil || !p.exists:
		if err == nil && s.access.writes() {
			s.note(Misses, s.db, key, Missed)
		}
		s.place.head = value.Head{}
		return &s.place.head, err
	case s.noTouch || s.access == Inspect:
	case p.entry.Found() && (s.attempts > 0 || s.probing): // one command is one use
	case p.entry.Found():
		p.stripe.shard.Touch(&p.entry, s.clock)
	default:
		size := len(key) + len(p.head.Value)
		if s.promoted += size; s.promoted <= maxPromotedBytes || s.engine.pool.Excess()+int64(size) < 0 {
			p.promote(s.clock)
		}
	}
	return &p.head, nil
}

// Usage describes where a key is and how it was used. A cold key's history is not kept.
type Usage struct {
	InMemory    bool
	IdleSeconds int64
	Frequency   int
}

// Usage does not count as a use.
func (s *Session) Usage(key []byte) (u Usage, found bool, err error) {
	p, err := s.find(key, false)
	if err != nil || !p.exists {
		return Usage{}, false, err
	}
	if !p.entry.Found() {
		return Usage{}, true, nil
	}
	idle, frequency := p.stripe.shard.Usage(&p.entry, s.clock)
	return Usage{InMemory: true, IdleSeconds: int64(idle.Seconds()), Frequency: frequency}, true, nil
}

// Set, Update, SetExpiry and Delete change a key. The first of them makes the command's
// edits of pages final, so all edits come before it, and nothing may fail after it.

// Set stores a copy of a new value's head, and frees the pages of what the key held. If it
// is not known whether the key exists, that is settled later.
func (s *Session) Set(key []byte, h value.Head) {
	if !s.commit() {
		return
	}
	p := s.locate(key)
	if !p.known() && s.engine.counting.Load() > 0 {
		_ = s.readLocked(p, false) // whoever is counting meets the error too
	}
	if p.exists && p.head.End() != 0 && !s.replaying && s.engine.observes(Changes) && expired(&p.head, s.Now()) {
		s.expire(p)
		p = s.locate(key)
	}
	if s.access == Overwrite && p.entry.Found() && !s.noTouch {
		p.stripe.shard.Touch(&p.entry, s.clock)
	}
	s.drop(p)
	s.replace(p, &h, Updated)
}

// Update stores what has become of the value that Get gave for the key, or of an absent
// one. The key keeps its expiry. A zero head deletes the key and frees nothing: the value
// has given up its pages, or taken them to another key.
func (s *Session) Update(key []byte, h value.Head) { s.update(key, &h, Updated) }

// Amend is Update for a change that those who watch or cache the key do not see, unless it makes the key.
func (s *Session) Amend(key []byte, h value.Head) { s.update(key, &h, Amended) }

func (s *Session) update(key []byte, h *value.Head, kind ChangeKind) {
	const minFreed = 64 << 10
	if !s.commit() {
		return
	}
	p := s.locateKnown(key)
	if h.ExpireAt = 0; p.exists {
		h.ExpireAt = p.head.ExpireAt
		if p.head.Kind.Paged() {
			s.unpublished.freed += max(p.head.PageBytes()-h.PageBytes()-minFreed, 0)
		}
	}
	if h.Exists() {
		s.replace(p, h, kind)
	} else if p.exists {
		s.replace(p, nil, Emptied)
	}
}

// SetExpiry changes when a key that Get found expires; 0 is never.
func (s *Session) SetExpiry(key []byte, at int64) {
	if s.commit() {
		p := s.locateKnown(key)
		h := p.head
		h.ExpireAt = at
		s.replace(p, &h, Updated)
	}
}

// locateKnown is for a key that the command has found, which the lock keeps known.
func (s *Session) locateKnown(key []byte) *place {
	p := s.locate(key)
	// If the key is named twice, the read may be with its other mention.
	for i := 0; !p.known() && i < len(s.keys); i++ {
		if l := s.keys[i].load; l.answers(p.stripe, p.db) && bytes.Equal(l.key, key) {
			p.onDisk(l.head, l.found)
		}
	}
	if !p.known() {
		panic("engine: a command changed a key that it had not read")
	}
	return p
}

// Delete removes the key with its pages, and reports whether it existed.
func (s *Session) Delete(key []byte) (found bool, err error) {
	p, err := s.find(key, false)
	if err != nil || !p.exists {
		return false, err
	}
	if s.commit() {
		s.drop(p)
		s.replace(p, nil, Deleted)
	}
	return true, nil
}

// drop frees the pages of a value that is about to be replaced.
func (s *Session) drop(p *place) {
	if !p.exists || !p.head.Kind.Paged() {
		return
	}
	var buffer [4]tree.Link
	links := p.head.AppendLinks(buffer[:0])
	s.unpublished.freed += p.head.PageBytes()
	if s.paging == nil || !s.paging.txn.Held() {
		s.engine.pages.Free(p.stripe.number, links)
		return
	}
	// The key expired in the middle of the command's edits, and the lane is locked already.
	for _, link := range links {
		s.paging.access.Free(link)
	}
}

// recordOverhead is about what a record needs in memory beside its own bytes.
const recordOverhead = 24

// replace is the one place where a key changes. A nil head deletes it. Afterwards the
// place is out of date.
func (s *Session) replace(p *place, h *value.Head, kind ChangeKind) {
	index, changes := &p.part.index, &p.part.now
	firstChange := !index.Dirty(&p.entry)
	bytesBefore := changes.totals.Bytes
	if p.exists {
		changes.totals.count(-1, len(p.key), &p.head)
		if firstChange {
			changes.outdate(p.hash, p.head.Due())
		}
	}
	s.noteReplacement(p, kind)
	if len(p.stripe.queues) > 0 {
		s.announce(p, h)
	}
	var growth int
	if h == nil {
		growth = index.Delete(p.hash, &p.entry, p.key, s.clock)
	} else {
		changes.totals.count(+1, len(p.key), h)
		s.unpublished.replay += int64(len(h.Value)) / storedBytesPerNanosecond
		record := recordOf(p.key, h)
		growth = index.Put(p.hash, &p.entry, &record, p.origin, s.clock)
	}
	if firstChange {
		growth += recordOverhead
		s.unpublished.replay += replayPerKey
		s.unpublished.freed += max(bytesBefore-changes.totals.Bytes, 0)
	}
	s.unpublished.dirty += int64(growth)
}

var delCommand = []byte("DEL")

// expire deletes a key that exists and is due, and logs that on its own account.
func (s *Session) expire(p *place) {
	args := [...][]byte{delCommand, p.key}
	p.stripe.logged = max(p.stripe.logged, s.appendToLog(p.db.number, args[:]))
	s.unpublished.replay += replayCost(args[:])
	if p.db.id != 0 && !p.part.index.Dirty(&p.entry) {
		s.unpublished.replay += replayLookupCost(true)
	}
	s.engine.countExpiry(p)
	s.drop(p)
	s.replace(p, nil, Expired)
}
