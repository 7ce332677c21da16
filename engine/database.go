package engine

import (
	"errors"
	"math"
	"sync/atomic"
	"unsafe"

	"terrace/disktier"
	"terrace/engine/value"
	"terrace/memtier"
)

// database is one numbered database's contents. SWAPDB renumbers it, and a flush retires it.
type database struct {
	// These change under the gate.
	number int                 // or retired
	id     disktier.DatabaseID // 0 until its first checkpoint

	opened totals // as the store was opened; the parts count from here
	parts  []part // by stripe

	// Whether the expiry index has entries, and the earliest that a checkpoint added
	// since the sweeper last looked.
	hasDeadlines  atomic.Bool
	earliestAdded atomic.Int64
	sweptTo       disktier.Deadline // the sweeper's own
}

const retired = -1

// part is a database's share of a stripe, and is guarded by that.
type part struct {
	index memtier.Index
	// Whether the disk had keys at the start.
	startedCold bool
	// What changed since the store was opened, and the same as of the running
	// checkpoint's cut.
	now, cut changes
	sweepAt  memtier.Cursor
}

type changes struct {
	// An unsettled write counts as a new key until the disk is asked.
	totals totals
	// Entries of the expiry index whose heads were replaced since the previous cut.
	outdated []disktier.Deadline
}

// totals describes a set of keys.
type totals struct {
	Keys     int64 `json:"keys"`
	Volatile int64 `json:"volatile"`
	Bytes    int64 `json:"bytes"` // by disktier.StoredSize
	// The sum of the expiry times, in seconds.
	Deadlines int64 `json:"deadlines"`
	// How many heads are in the expiry index, have fields that expire, and have pages.
	Indexed   int64 `json:"indexed"`
	Timed     int64 `json:"timed"`
	Paged     int64 `json:"paged"`
	PageBytes int64 `json:"pageBytes"`
}

// count adds a head (n is 1) or removes it (-1).
func (t *totals) count(n int64, keyLen int, h *value.Head) {
	t.Keys += n
	indexed := h.Due() != 0
	t.Bytes += n * disktier.StoredSize(keyLen, len(h.Value), h.ExpireAt != 0, indexed)
	if indexed {
		t.Indexed += n
	}
	if h.FieldDeadlines().First != 0 {
		t.Timed += n
	}
	if h.Kind.Paged() {
		t.Paged += n
		t.PageBytes += n * h.PageBytes()
	}
	if h.ExpireAt != 0 {
		const latest = 1 << 33 // keeps the sum of a billion from overflowing
		t.Volatile += n
		t.Deadlines += n * min(h.ExpireAt/1000, latest)
	}
}

func (t *totals) add(u totals) {
	t.Keys += u.Keys
	t.Volatile += u.Volatile
	t.Bytes += u.Bytes
	t.Deadlines += u.Deadlines
	t.Indexed += u.Indexed
	t.Timed += u.Timed
	t.Paged += u.Paged
	t.PageBytes += u.PageBytes
}

// outdate notes that a head which is on disk, or on its way there, was replaced.
func (c *changes) outdate(hash uint64, due int64) {
	if due != 0 {
		c.outdated = append(c.outdated, disktier.Deadline{At: due, Hash: hash})
	}
}

// complete reports whether memory has every key, so that a miss needs no disk.
func (p *part) complete() bool { return !p.startedCold && !p.index.Lossy() }

func (e *Engine) newDatabase(number int, id disktier.DatabaseID, opened totals) *database {
	db := &database{number: number, id: id, opened: opened, parts: make([]part, len(e.stripes))}
	db.hasDeadlines.Store(opened.Indexed > 0)
	db.earliestAdded.Store(math.MaxInt64)
	for i := range db.parts {
		db.parts[i].index.Init(e.stripes[i].shard)
		db.parts[i].startedCold = opened.Keys > 0
	}
	return db
}

// database needs a stripe held.
func (e *Engine) database(number int) *database {
	slot := &e.databases[number]
	if slot.Load() == nil {
		slot.CompareAndSwap(nil, e.newDatabase(number, 0, totals{}))
	}
	return slot.Load()
}

// liveDatabases is exact only under the gate.
func (e *Engine) liveDatabases() (live []*database) {
	for i := range e.databases {
		if db := e.databases[i].Load(); db != nil {
			live = append(live, db)
		}
	}
	return live
}

// eachPart walks every part of the databases to its end, a step at a time.
func (e *Engine) eachPart(dbs []*database, step func(st *stripe, p *part, from memtier.Cursor) memtier.Cursor) {
	for _, db := range dbs {
		for i := range db.parts {
			st := &e.stripes[i]
			st.steps(func(from memtier.Cursor) memtier.Cursor { return step(st, &db.parts[i], from) })
		}
	}
}

// untouched reports whether the database holds nothing in either tier. It needs the gate.
func (db *database) untouched() bool {
	for i := range db.parts {
		if !db.parts[i].index.Empty() {
			return false
		}
	}
	return db.id == 0
}

var errFlushBacklog = errors.New("too many flushed databases are still being freed; try again")

// FlushDB empties the selected database. It needs LockAll.
func (s *Session) FlushDB() error {
	return s.flush(s.db, []*database{s.engine.database(s.db)})
}

// FlushAll empties every database. It needs LockAll.
func (s *Session) FlushAll() error { return s.flush(-1, s.engine.liveDatabases()) }

// flush takes no time: the checkpointer frees the memory and drops the ranges on disk.
func (s *Session) flush(number int, dbs []*database) error {
	e := s.engine
	c := &e.checkpoints
	if int(c.unfreed.Load())+len(c.emptied)+len(dbs) > MaxDatabases {
		return errFlushBacklog
	}
	for _, db := range dbs {
		if db.untouched() {
			continue
		}
		s.tripDatabase(db.number)
		e.databases[db.number].Store(nil)
		db.number = retired
		t := db.total()
		s.unpublished.replay += replayPerFlush
		// Flushed databases cannot be freed during a unit, so they count as its changes.
		s.unpublished.dirty += int64(len(db.parts)) * int64(unsafe.Sizeof(part{}))
		if db.id != 0 || t.Paged > 0 {
			s.unpublished.freed += t.Bytes + t.PageBytes
		}
		if t.Paged > 0 {
			c.emptied = append(c.emptied, db)
			continue
		}
		c.retired = append(c.retired, db)
		c.unfreed.Add(1)
		if db.id != 0 {
			c.dropped = append(c.dropped, db.id)
		}
	}
	s.note(Changes, number, nil, Flushed)
	s.changed, s.reshuffled = true, true
	return nil
}

// SwapDB exchanges two databases. It needs LockAll.
func (s *Session) SwapDB(a, b int) {
	e := s.engine
	first, second := e.database(a), e.database(b)
	first.number, second.number = b, a
	e.databases[a].Store(second)
	e.databases[b].Store(first)
	if a != b {
		for _, number := range [...]int{a, b} {
			s.tripDatabase(number)
			s.note(Changes, number, nil, Swapped)
		}
	}
	s.changed, s.reshuffled = true, true
}

// total needs the gate.
func (db *database) total() totals {
	t := db.opened
	for i := range db.parts {
		t.add(db.parts[i].now.totals)
	}
	return t
}
