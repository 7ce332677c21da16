package engine

import (
	"bytes"
	"slices"

	"terrace/memtier"
)

// Access is how a command uses its keys.
type Access uint8

const (
	// Read counts hits and misses.
	Read Access = iota
	// Write may look at the old value.
	Write
	// Overwrite never looks at the old value, so it needs no read from disk.
	Overwrite
	// Inspect is a read that leaves a cold key cold.
	Inspect
)

func (a Access) writes() bool { return a == Write || a == Overwrite }

// Session runs one client's commands. It is not for concurrent use.
//
// A batch of commands goes: Hint for every key, in order; Admit, if any command
// writes; Prefetch; for each command Lock or LockAll, its work, Unlock and End; Release.
// Work that ends with tree.ErrRetry goes on after Unlock with Retry, and Lock again.
// WaitLog comes before any reply is sent.
type Session struct {
	engine    *Engine
	db        int
	noTouch   bool
	replaying bool
	ticket    uint64        // what WaitLog waits for
	written   uint64        // the ticket of its own last write
	clock     memtier.Clock // read once a batch

	hints    []keyRef
	nextHint int
	// Loads that were requested and not yet waited for, and those of them that are its to run.
	awaited, made []*load

	// The current command.
	keys       []keyRef
	keyAt      int
	declared   int   // of the keys; under the gate there may be others
	locked     []int // stripe numbers, in order
	gated      bool
	access     Access
	now        int64 // 0 until asked for
	changed    bool
	reshuffled bool  // whole databases changed
	promoted   int   // bytes
	reread     int64 // what replaying it would spend on the disk

	changes []Change

	delayed  bool
	attempts int
	probing  bool

	paging  *paging // nil until it is needed
	waiter  *waiter // nil unless the command is blocked
	moves   []<-chan struct{}
	unit    *unit    // nil outside Begin and Finish
	watcher *watcher // nil unless keys are watched

	place       place
	unpublished weight
}

// keyRef saves hashing a key again, and finds its load.
type keyRef struct {
	name   []byte
	hash   uint64
	load   *load
	db     int
	access Access
}

// A session drops slices that one huge command grew past this.
const maxKeptKeys = 256

// NewSession returns a session on database 0. Before it is dropped, it must Unwatch.
func (e *Engine) NewSession() *Session { return &Session{engine: e} }

// Shrink drops the session's scratch memory, between batches.
func (s *Session) Shrink() {
	s.hints, s.awaited, s.made, s.keys, s.locked, s.changes, s.paging = nil, nil, nil, nil, nil, nil, nil
}

// Select changes the database. A key's lock covers it in every database.
func (s *Session) Select(db int) { s.db = db }

// DB returns the selected database.
func (s *Session) DB() int { return s.db }

// Engine returns the engine that the session belongs to.
func (s *Session) Engine() *Engine { return s.engine }

// SetNoTouch stops the session's reads from counting as uses, and from promoting.
func (s *Session) SetNoTouch(on bool) { s.noTouch = on }

// Replaying reports whether this is recovery, during which nothing expires.
func (s *Session) Replaying() bool { return s.replaying }

// Now returns the time in Unix milliseconds. It stands still from Lock to Unlock.
func (s *Session) Now() int64 {
	if s.now == 0 {
		now := s.engine.now()
		if !s.Locked() {
			return now
		}
		s.now = now
	}
	return s.now
}

// Lock locks the keys, having first loaded the cold ones, so that those who need
// other keys do not wait for the disk.
func (s *Session) Lock(keys [][]byte, a Access) {
	if s.unit != nil {
		s.lockInUnit(keys, a)
		return
	}
	if a.writes() {
		s.readmit()
	}
	s.access, s.declared = a, len(keys)
	for _, key := range keys {
		hash := s.addKey(key, s.hints, &s.nextHint)
		s.locked = append(s.locked, s.engine.stripeNumber(hash))
	}
	if len(s.locked) > 1 {
		slices.Sort(s.locked)
		s.locked = slices.Compact(s.locked)
	}
	// A checkpoint can outdate a load. After a few tries, Get reads under the lock.
	const tries = 4
	for try := 0; ; try++ {
		s.lockStripes()
		if try == tries || !s.requestMissing(false) {
			break
		}
		s.unlockStripes()
		maxBytes := maxCommandBytes
		if try == 0 {
			// What outdated or skipped this load did so for the next ones too.
			if maxBytes = maxAheadBytes - s.bytesAhead(); maxBytes > 0 {
				s.requestHinted()
			}
		}
		s.awaitLoads(maxBytes)
	}
}

// readmit ends a batch's admission, since a few small commands can make large values.
func (s *Session) readmit() {
	const maxDirtyPerAdmission = 256 << 10
	if s.unpublished.dirty+s.unpublished.pages > maxDirtyPerAdmission && s.waiter == nil {
		s.publish()
		s.delayed = true
		_ = s.Admit() // the next batch is refused
	}
}

// lockStripes waits for blocked clients whose turn it is on the command's keys.
func (s *Session) lockStripes() {
	yields := s.waiter == nil && !s.probing
	for {
		if yields {
			s.engine.handover.pass()
		}
		turns := 0
		for _, n := range s.locked {
			st := &s.engine.stripes[n]
			if !st.mu.TryLock() {
				s.delayed = true
				st.mu.Lock()
			}
			turns += st.turns
			s.observe(st)
		}
		if turns == 0 || !yields {
			return
		}
		over := s.turnOnKeys()
		if over == nil {
			return
		}
		s.unlockStripes()
		s.delayed = true
		<-over
	}
}

// ApproachGate does the waiting for room and for the disk that comes before LockAll.
func (s *Session) ApproachGate() {
	s.readmit()
	if len(s.hints) == 1 { // which Prefetch leaves to the lock
		s.requestHinted()
		s.awaitLoads(maxAheadBytes)
	}
}

// LockAll closes the gate: no other command runs until Unlock. The command may use any
// key; those that it names here stay known to it.
func (s *Session) LockAll(keys ...[]byte) {
	if s.unit != nil {
		if !s.gated {
			panic("engine: a unit that holds only its keys needs the gate")
		}
		s.lockInUnit(keys, Write)
		return
	}
	s.ApproachGate()
	s.engine.closeGateAfterTurns()
	s.gated, s.access, s.declared = true, Write, len(keys)
	s.locked = s.engine.everyStripe
	for _, key := range keys {
		s.addKey(key, s.hints, &s.nextHint)
	}
	s.eachLocked(func(st *stripe) { s.observe(st) })
}

// Delayed reports whether the session has waited for a lock, the disk or room since the last call.
func (s *Session) Delayed() bool {
	was := s.delayed
	s.delayed = false
	return was
}

// Locked reports whether the session holds its keys or the gate.
func (s *Session) Locked() bool { return len(s.locked) > 0 || s.unit != nil }

// observe makes the next reply wait until the stripe's writes are in the log.
func (s *Session) observe(st *stripe) { s.ticket = max(s.ticket, st.logged) }

// eachLocked is small enough to be inlined, with do.
func (s *Session) eachLocked(do func(*stripe)) {
	for _, n := range s.locked {
		do(&s.engine.stripes[n])
	}
}

// Unlock rolls back the edits of pages that no change of a key has made final. Heads that
// Get or Peek returned are no longer valid. It does nothing if nothing is locked.
func (s *Session) Unlock() {
	if s.paging != nil && s.paging.active {
		s.paging.txn.Rollback()
	}
	// Looking at a key may expire it, which must come after the command in the log.
	if s.reshuffled {
		s.reshuffled = false
		s.announceAll()
		s.tripArrivals()
	}
	s.changed, s.promoted, s.reread = false, 0, 0
	if s.unit != nil {
		for i := range s.keys {
			s.engine.stripeOf(s.keys[i].hash).trim(s.clock)
		}
		s.forgetKeys(0)
		s.declared = 0
		return
	}
	s.forgetKeys(0)
	s.unlockStripes()
	if s.gated {
		s.locked = nil // it is the engine's
	}
	s.keys, s.locked = reset(s.keys), s.locked[:0]
	s.gated, s.now = false, 0
	if s.moves != nil {
		s.awaitMoves()
	}
}

func (s *Session) forgetKeys(keep int) {
	for i := keep; i < len(s.keys); i++ {
		if ref := &s.keys[i]; ref.load != nil {
			s.letGo(s.engine.stripeOf(ref.hash), ref)
		}
	}
	clear(s.keys[keep:])
	s.keys, s.keyAt = s.keys[:keep], 0
}

// unlockStripes ends with the first, or whoever waits for that would be held up by each of the others.
func (s *Session) unlockStripes() {
	for _, n := range slices.Backward(s.locked) {
		s.engine.stripes[n].unlock(s.clock)
	}
}

// unlock first makes room for what the holder added.
func (st *stripe) unlock(now memtier.Clock) {
	st.trim(now)
	st.mu.Unlock()
}

func (st *stripe) trim(now memtier.Clock) {
	if st.shard.Grew() {
		st.shard.Trim(now)
	}
}

// reset empties a slice and lets go of what it pointed to.
func reset[T any](s []T) []T {
	if cap(s) > maxKeptKeys {
		return nil
	}
	clear(s)
	return s[:0]
}

// Changed reports whether the command changed anything, and so must call Log.
func (s *Session) Changed() bool { return s.changed }

// Log appends the command's effect, as commands that use their keys as a says. A crash
// leaves all of them or none. It must come before Unlock.
func (s *Session) Log(a Access, commands ...[][]byte) {
	for _, args := range commands {
		s.unpublished.replay += replayCost(args)
	}
	if a != Overwrite {
		s.unpublished.replay += s.reread
	}
	if s.paging != nil && s.paging.active {
		s.paging.weigh(&s.unpublished)
	}
	if !s.replaying && len(commands) > 0 && s.appendToLog(s.db, commands...) != 0 {
		s.eachLocked(func(st *stripe) { st.logged = s.ticket })
	}
}

// WaitLog returns once the log holds every write that the session made or saw.
func (s *Session) WaitLog() error {
	if s.engine.abandoned.Load() {
		return errAbandoned
	}
	return s.engine.log.Wait(s.ticket)
}

// Synced reports whether the session's writes would survive a power cut.
func (s *Session) Synced() bool {
	return (s.unit == nil || s.unit.log.Size() == 0) && s.engine.log.Synced(s.written)
}

// RequestSync has the log synced at once, whatever the settings. The channel is closed when
// that has been tried, and Synced then tells how it went.
func (s *Session) RequestSync() <-chan struct{} { return s.engine.log.RequestSync() }

func sameSlice(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// addKey adds a key to the command's, with the hash and load of its hint if that is among the next.
func (s *Session) addKey(key []byte, hints []keyRef, next *int) (hash uint64) {
	ref := grow(&s.keys)
	ref.name, ref.db = key, s.db
	if hint := s.findHint(hints, next, key); hint == nil {
		ref.hash = s.engine.hash(key)
	} else if ref.hash = hint.hash; hint.load != nil {
		ref.load, hint.load = hint.load, nil
	}
	return ref.hash
}

// grow appends a zero element, to be filled in place. Appending one that was just built
// stalls the processor, which must read whole what it is still writing in parts.
func grow(refs *[]keyRef) *keyRef {
	n := len(*refs)
	*refs = slices.Grow(*refs, 1)[:n+1] // whoever shortens one clears the rest
	return &(*refs)[n]
}

// findHint looks a little ahead, since a refused command leaves its hints behind.
func (s *Session) findHint(hints []keyRef, next *int, key []byte) *keyRef {
	const lookAhead = 16
	for i := *next; i < min(len(hints), *next+lookAhead) && s.attempts == 0 && !s.probing; i++ {
		if hint := &hints[i]; sameSlice(hint.name, key) && hint.db == s.db {
			*next = i + 1
			return hint
		}
	}
	return nil
}

// ref finds one of the command's keys. Commands go
// through their keys in order, so the search starts at the last one.
func (s *Session) ref(key []byte) *keyRef {
	for range s.keys {
		if ref := &s.keys[s.keyAt]; sameSlice(ref.name, key) || bytes.Equal(ref.name, key) {
			return ref
		}
		if s.keyAt++; s.keyAt == len(s.keys) {
			s.keyAt = 0
		}
	}
	if !s.gated {
		panic("engine: a command used a key that it did not lock")
	}
	const maxUndeclared = 512
	if len(s.keys)-s.declared >= maxUndeclared {
		s.forgetKeys(s.declared)
	}
	s.keys = append(s.keys, keyRef{name: bytes.Clone(key), hash: s.engine.hash(key), db: s.db})
	return &s.keys[len(s.keys)-1]
}
