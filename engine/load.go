package engine

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"terrace/disktier"
	"terrace/engine/value"
	"terrace/memtier"
)

const (
	// Reading ahead stops at this many bytes of values, and goes on when they are used up.
	maxAheadBytes = 256 << 10
	// A command loads this much at a time before it takes its locks.
	maxCommandBytes = 4 << 20
	maxLoadsAtOnce  = 8192
)

// load is one read of one key, shared by all sessions that miss on it meanwhile. Its
// result stays outside the memory tier, so that demotion cannot take it before it is
// used, and a command that must not promote can still use it.
type load struct {
	db      *database
	id      disktier.DatabaseID
	hash    uint64
	key     []byte
	holders int // keyRefs; guarded by the stripe

	done     sync.WaitGroup
	finished atomic.Bool
	// Set before finished. A skipped or failed load has no answer, and whoever needs
	// the key reads it again, which also gets them the error.
	answered   bool
	generation uint64
	head       value.Head
	found      bool
	value      []byte // backs head.Value
}

// answers reports whether the load tells the truth about its key, given that the key
// is not in memory. It needs the stripe.
func (l *load) answers(st *stripe, db *database) bool {
	return l != nil && l.db == db && l.finished.Load() && l.answered && l.generation >= st.cleaned
}

// loader is what the sessions' loads share.
type loader struct {
	loads, lookups sync.Pool
	count          atomic.Uint64
}

func (w *loader) init() {
	w.loads.New = func() any { return new(load) }
	w.lookups.New = func() any { return new([]disktier.Lookup) }
}

func (w *loader) newLoad(db *database, hash uint64, key []byte) *load {
	l := w.loads.Get().(*load)
	l.db, l.id, l.hash, l.key = db, db.id, hash, append(l.key, key...)
	l.done.Add(1)
	return l
}

// fetch runs the loads, until their values pass maxBytes. Whoever needs a key whose
// load failed meets the error again.
func (e *Engine) fetch(loads []*load, maxBytes int) {
	if len(loads) <= disktier.ReadsAtOnce {
		_ = e.find(loads, maxBytes)
		return
	}
	var readers sync.WaitGroup
	for some := range slices.Chunk(loads, max(disktier.ReadsAtOnce, len(loads)/parallelReaders+1)) {
		readers.Go(func() { _ = e.find(some, maxBytes*len(some)/len(loads)) })
	}
	readers.Wait()
}

func (e *Engine) find(loads []*load, maxBytes int) error {
	buffer := e.loader.lookups.Get().(*[]disktier.Lookup)
	lookups := *buffer
	for _, l := range loads {
		lookups = append(lookups, disktier.Lookup{DB: l.id, Hash: l.hash, Key: l.key})
	}
	generation := e.disk.Generation()
	err := e.disk.Find(lookups, func(i int, _ []byte, h disktier.Head) bool {
		l := loads[i]
		l.value = append(l.value, h.Value...)
		h.Value = l.value
		l.head, l.found = headOfDisk(h), true
		maxBytes -= len(l.value)
		return maxBytes > 0
	})
	var answered uint64
	for i, l := range loads {
		if l.answered, l.generation = lookups[i].Answered, generation; l.answered {
			answered++
		}
		l.finished.Store(true)
		l.done.Done()
	}
	e.loader.count.Add(answered)
	*buffer = reset(lookups)
	e.loader.lookups.Put(buffer)
	return err
}

// Hint announces that a command of the coming batch uses the key.
func (s *Session) Hint(db int, key []byte, a Access) {
	hint := grow(&s.hints)
	hint.name, hint.hash, hint.db, hint.access = key, s.engine.hash(key), db, a
}

// Unhint passes over the hints of a command that does not run now. What was loaded for
// them stays until Release.
func (s *Session) Unhint(keys [][]byte) {
	for _, key := range keys {
		s.findHint(s.hints, &s.nextHint, key)
	}
}

// Prefetch brings the hinted keys near: hot ones into the processor's cache, and cold
// ones from disk, all at once.
func (s *Session) Prefetch() {
	e := s.engine
	var slots memtier.Prefetcher
	for i := range s.hints {
		hint := &s.hints[i]
		if d := e.databases[hint.db].Load(); d != nil {
			d.parts[e.stripeNumber(hint.hash)].index.PrefetchSlot(hint.hash, &slots)
		}
	}
	slots.Flush()
	s.clock = memtier.ClockAt(e.now())
	// A single key has nothing to overlap with, and Lock loads it.
	if len(s.hints) > 1 {
		s.requestHinted()
		s.awaitLoads(maxAheadBytes)
	}
}

func (s *Session) requestHinted() {
	var records memtier.Prefetcher
	defer records.Flush()
	for i := s.nextHint; i < len(s.hints) && len(s.awaited) < maxLoadsAtOnce; i++ {
		ref := &s.hints[i]
		st := s.engine.stripeOf(ref.hash)
		st.mu.Lock()
		db := s.engine.database(ref.db)
		if p := &db.parts[st.number]; !p.index.PrefetchRecord(ref.hash, &records) && s.needsLoad(p, ref.access) {
			s.request(st, db, ref, false)
		}
		st.mu.Unlock()
	}
}

// bytesAhead returns the size of the values that wait for the batch's later commands.
// Outdated ones do not count, since reading ahead replaces them.
func (s *Session) bytesAhead() (n int) {
	for i := s.nextHint; i < len(s.hints); i++ {
		if l := s.hints[i].load; l != nil && l.generation == s.engine.disk.Generation() {
			n += len(l.value)
		}
	}
	return n
}

// needsLoad is for a key that is not in memory.
func (s *Session) needsLoad(p *part, a Access) bool {
	return !p.complete() && (a != Overwrite || s.engine.counting.Load() > 0)
}

// requestMissing asks for the locked command's cold keys, and reports whether there are any.
func (s *Session) requestMissing(staysLocked bool) bool {
	for i := 0; i < len(s.keys) && len(s.awaited) < maxLoadsAtOnce; i++ {
		ref := &s.keys[i]
		st, db := s.engine.stripeOf(ref.hash), s.engine.database(ref.db)
		if p := &db.parts[st.number]; s.needsLoad(p, s.access) && !p.index.MayHold(ref.hash) {
			s.request(st, db, ref, staysLocked)
		}
	}
	return len(s.awaited) > 0
}

// request joins the key's load or makes one, unless the ref has its answer. It needs the stripe.
// Whoever stays locked joins only finished loads: the maker of another may be waiting for that lock.
func (s *Session) request(st *stripe, db *database, ref *keyRef, staysLocked bool) {
	if ref.load.answers(st, db) {
		return
	}
	s.letGo(st, ref)
	l := st.loads[ref.hash]
	if l == nil || l.db != db || !bytes.Equal(l.key, ref.name) || (staysLocked || l.finished.Load()) && !l.answers(st, db) {
		l = s.engine.loader.newLoad(db, ref.hash, ref.name)
		st.loads[ref.hash] = l
		s.made = append(s.made, l)
	}
	l.holders++
	ref.load = l
	s.awaited = append(s.awaited, l)
}

// awaitLoads runs the loads that the session made, and then waits for those it joined.
func (s *Session) awaitLoads(maxBytes int) {
	if len(s.made) > 0 {
		s.engine.fetch(s.made, maxBytes)
	}
	for _, l := range s.awaited {
		l.done.Wait()
	}
	s.delayed = s.delayed || len(s.awaited) > 0
	s.made, s.awaited = reset(s.made), reset(s.awaited)
}

// readLocked is the last resort: it holds up everyone who needs the stripe.
// Only a few keys are remembered unless the caller insists, to bound the memory.
func (s *Session) readLocked(p *place, remember bool) error {
	const fewKeys = 16
	l := s.engine.loader.newLoad(p.db, p.hash, p.key)
	s.delayed = true
	if err := s.engine.find([]*load{l}, 0); err != nil {
		return err
	}
	p.onDisk(l.head, l.found)
	// The command may come back to change the key, and must not fail then.
	if ref := s.ref(p.key); ref.db == s.db && (remember || len(s.keys) <= fewKeys) {
		s.letGo(p.stripe, ref)
		ref.load, l.holders = l, 1
	}
	return nil
}

// letGo drops the ref's load, which must be finished. It needs the stripe.
func (s *Session) letGo(st *stripe, ref *keyRef) {
	const maxKeptBytes = 8 << 10
	l := ref.load
	if l == nil {
		return
	}
	ref.load = nil
	if l.holders--; l.holders > 0 {
		return
	}
	if st.loads[l.hash] == l {
		delete(st.loads, l.hash)
	}
	if cap(l.key)+cap(l.value) <= maxKeptBytes {
		l.db, l.key, l.value, l.head, l.found = nil, l.key[:0], l.value[:0], value.Head{}, false
		l.finished.Store(false)
		s.engine.loader.loads.Put(l)
	}
}

// Preload reads those of some keys that are cold, together. It is for a command that holds
// the gate, and comes upon its keys as it runs. Keys that it has read, and not named to
// LockAll, must be read again before it changes them.
func (s *Session) Preload(keys [][]byte) {
	s.forgetKeys(s.declared)
	for _, key := range keys {
		s.keys = append(s.keys, keyRef{name: key, hash: s.engine.hash(key), db: s.db})
	}
	if s.keyAt = s.declared % max(len(s.keys), 1); s.requestMissing(true) {
		s.awaitLoads(maxCommandBytes)
	}
}

// Release ends the batch. It may also be called between two commands, to give up what
// was prefetched for the rest.
func (s *Session) Release() {
	for i := range s.hints {
		if ref := &s.hints[i]; ref.load != nil {
			st := s.engine.stripeOf(ref.hash)
			st.mu.Lock()
			s.letGo(st, ref)
			st.mu.Unlock()
		}
	}
	s.hints, s.nextHint, s.place = reset(s.hints), 0, place{}
	if s.paging != nil {
		s.paging.release()
	}
	s.publish()
}
