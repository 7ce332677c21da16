package engine

import (
	"errors"
	"sync"
	"time"

	"terrace/aof"
)

// A unit is the commands of a transaction or a script. It holds their locks from Begin to
// Finish, and logs their effects as one. Within it each command goes through Lock, Unlock
// and End as usual, but those leave the stripes alone.
type unit struct {
	depth int
	// The keys that are expected, which keep their loads for the commands.
	keys []keyRef
	next int
	log  aof.Transaction
	// Those of the blocked clients whose keys have changed.
	queues []*queue
	time   time.Time // zero until asked for
}

var units = sync.Pool{New: func() any { return new(unit) }}

// Begin starts a unit whose commands use only these keys, in the selected database.
func (s *Session) Begin(keys [][]byte, a Access) {
	s.locked = s.watcher.appendStripes(s.locked)
	s.Lock(keys, a)
	s.enterUnit()
}

// BeginAll starts a unit that may use any key, and probably uses these. It may be inside
// another that BeginAll started.
func (s *Session) BeginAll(keys [][]byte) {
	s.LockAll(keys...)
	s.enterUnit()
}

func (s *Session) enterUnit() {
	if s.unit == nil {
		s.unit = units.Get().(*unit)
		s.unit.keys, s.keys = s.keys, s.unit.keys
	}
	s.unit.depth++
	s.forgetKeys(0)
	s.declared = 0
}

// Expect replaces the keys that the unit's next commands are expected to read, and loads the
// cold ones together.
func (s *Session) Expect(keys [][]byte) {
	u := s.unit
	s.forgetExpected()
	s.Lock(keys, Write)
	u.keys, s.keys, s.declared = s.keys, u.keys, 0
}

func (s *Session) forgetExpected() {
	u := s.unit
	u.keys, s.keys, u.next = s.keys, u.keys, 0
	s.forgetKeys(0)
}

// lockInUnit reads the command's cold keys together.
func (s *Session) lockInUnit(keys [][]byte, a Access) {
	s.access, s.declared = a, len(keys)
	for _, key := range keys {
		s.addKey(key, s.unit.keys, &s.unit.next)
	}
	if s.requestMissing(true) {
		s.awaitLoads(maxCommandBytes)
	}
}

// Finish logs the unit's effects, and unlocks.
func (s *Session) Finish() {
	u, e := s.unit, s.engine
	if u.depth--; u.depth > 0 {
		return
	}
	s.forgetExpected()
	s.access = Write
	for i := 0; i < len(u.queues); i++ { // a key that has expired adds itself again
		s.reconsider(u.queues[i])
	}
	switch {
	case u.log.Size() == 0:
	case e.abandoned.Load():
		e.log.Discard(&u.log)
	default:
		s.ticket = e.log.Commit(&u.log)
		s.written = s.ticket
		s.eachLocked(func(st *stripe) { st.logged = s.ticket })
	}
	u.keys, u.queues, u.time, s.unit = reset(u.keys), reset(u.queues), time.Time{}, nil
	units.Put(u)
	s.Unlock()
}

// InUnit reports whether the session is between Begin and Finish.
func (s *Session) InUnit() bool { return s.unit != nil }

// Time is a finer Now, which stands still only in a unit.
func (s *Session) Time() time.Time {
	if s.unit == nil {
		return s.engine.options.Now()
	}
	if s.unit.time.IsZero() {
		s.unit.time = s.engine.options.Now()
	}
	return s.unit.time
}

// Backlog returns the bytes of memory that the unit's changed heads take, and of its effects
// in the log. No checkpoint can relieve either before Finish.
func (s *Session) Backlog() (dirty, logged int64) {
	return s.unpublished.dirty, int64(s.unit.log.Size())
}

// AdmitInUnit waits until there is room for pages, which are written out whatever is locked.
func (s *Session) AdmitInUnit() error { return s.engine.pages.AwaitRoom() }

var errAbandoned = errors.New("the server is stopping in the middle of a script")

// Abandon gives up a unit halfway. Its changes cannot be taken back, so from now on nothing
// is logged, acknowledged or checkpointed: the engine must be closed, and the next start
// finds the data as it was before the unit.
func (s *Session) Abandon() { s.engine.abandoned.Store(true) }

// appendToLog returns the ticket, or 0 if there is none yet.
func (s *Session) appendToLog(db int, commands ...[][]byte) (ticket uint64) {
	switch e := s.engine; {
	case s.unit != nil:
		e.log.Add(&s.unit.log, db, commands...)
	case !e.abandoned.Load():
		s.ticket = e.log.AppendAll(db, commands...)
		s.written = s.ticket
		return s.ticket
	}
	return 0
}
