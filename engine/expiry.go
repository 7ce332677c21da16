package engine

import (
	"bytes"
	"math"
	"time"

	"terrace/disktier"
	"terrace/engine/value"
	"terrace/memtier"
)

// Keys that nobody reads are expired in two ways. Clean ones, hot or cold, are in the
// disk's expiry index. The others are few, and are found by walking memory.

// PauseExpiry stops readers and the sweeper from deleting expired keys, which still read as absent.
func (e *Engine) PauseExpiry(paused bool) { e.expiryPaused.Store(paused) }

// PauseSweeping stops only the sweeper: a key that is read still expires.
func (e *Engine) PauseSweeping(paused bool) { e.sweepPaused.Store(paused) }

// Quiesce waits for the commands that hold locks, the blocked ones whose turn it is, and the
// sweeper's round. The caller must hold no lock.
func (e *Engine) Quiesce() {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	e.closeGateAfterTurns()
	e.openGate()
}

func (e *Engine) expiryLoop() {
	s := e.NewSession()
	deadlines := make([]disktier.Deadline, 0, 2048)
	failing := false
	for more := false; more && e.running.Err() == nil || e.sleep(time.Second/time.Duration(max(e.settings.Load().Hz, 1))); {
		more = false
		e.sweeping.Lock()
		for _, db := range e.liveDatabases() {
			if e.expiryPaused.Load() || e.sweepPaused.Load() || e.log.Err() != nil || !e.pressure.hasRoom() && s.Admit() != nil {
				break
			}
			moreUnwritten := s.sweepUnwritten(db)
			moreIndexed, err := e.sweepIndex(db, deadlines)
			if err != nil && !failing {
				e.options.Logger.Error("Cannot expire cold keys", "error", err)
			}
			failing = err != nil
			more = more || moreUnwritten || moreIndexed
		}
		e.sweeping.Unlock()
	}
}

// sweepUnwritten looks at a few records of each stripe, and reports whether so many
// were due that it should go on at once.
func (s *Session) sweepUnwritten(db *database) bool {
	const recordsPerStep, hurryAtPercent = 64, 10
	e := s.engine
	now := e.now()
	s.clock = memtier.ClockAt(now)
	var due, withFields copies
	seen, gone := 0, 0
	for i := range db.parts {
		st, p := &e.stripes[i], &db.parts[i]
		due.reset()
		st.mu.Lock()
		if db.number != retired {
			limit := seen + recordsPerStep
			p.sweepAt = p.index.Walk(p.sweepAt, memtier.UnwrittenWithTTL, func(entry *memtier.Entry) bool {
				if head := headOfRecord(&entry.Record); expired(&head, now) {
					due.addKey(e.hash(entry.Key), entry)
				} else if value.Passed(head.Due(), now) {
					withFields.addKey(0, entry)
				}
				seen++
				return seen < limit
			}) % memtier.End
		}
		for j := range due.items {
			s.place.inMemory(st, db, due.items[j].hash, due.key(&due.items[j]))
			s.expire(&s.place)
		}
		st.unlock(s.clock)
		gone += len(due.items)
	}
	more := false
	for i := range withFields.items {
		// A key that cannot be read fails those who ask for it.
		left, _ := s.expireFields(db, withFields.key(&withFields.items[i]))
		gone, more = gone+1, more || left
	}
	s.Release()
	return s.WaitLog() == nil && (more || gone*100 > seen*hurryAtPercent)
}

// noteDeadlines is called after each checkpoint.
func (db *database) noteDeadlines(some bool, earliestAdded int64) {
	db.hasDeadlines.Store(some)
	for old := db.earliestAdded.Load(); earliestAdded < old; old = db.earliestAdded.Load() {
		db.earliestAdded.CompareAndSwap(old, earliestAdded)
	}
}

// sweepIndex expires the next keys that the index says are due, if their heads agree,
// and reports whether there are more. An entry stays in the index until the next
// checkpoint, so the sweeper remembers how far it got.
func (e *Engine) sweepIndex(db *database, buffer []disktier.Deadline) (more bool, err error) {
	if !db.hasDeadlines.Load() {
		return false, nil
	}
	if earliest := db.earliestAdded.Swap(math.MaxInt64); earliest <= db.sweptTo.At {
		db.sweptTo = disktier.Deadline{At: earliest}
	}
	now := e.now()
	due, err := e.disk.Deadlines(buffer, e.idOf(db), db.sweptTo, now)
	if err != nil {
		return false, err
	}
	hashes := make([]uint64, len(due))
	for i := range due {
		hashes[i] = due[i].Hash
	}
	withFields := make(chan []byte, len(hashes))
	err = e.withHeads(db, hashes, parallelReaders, func(s *Session, p *place) {
		if expired(&p.head, now) {
			s.expire(p)
		} else if value.Passed(p.head.Due(), now) {
			withFields <- bytes.Clone(p.key)
		}
	})
	if close(withFields); err == nil {
		err = e.expireFieldsOf(db, withFields)
	}
	if err != nil {
		return false, err
	}
	if len(due) < cap(due) {
		db.sweptTo = disktier.Deadline{At: max(now, db.sweptTo.At)}
		return false, nil
	}
	db.sweptTo = due[len(due)-1]
	return true, nil
}

// idOf takes a lock of its own.
func (e *Engine) idOf(db *database) disktier.DatabaseID {
	st := &e.stripes[0]
	st.mu.Lock()
	defer st.mu.Unlock()
	return db.id
}
