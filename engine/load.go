package engine

import (
	"bytes"
	"sync"
	"sync/atomic"

	"terrace/disktier"
	"terrace/memtier"
)

const (
	// Loads that are only hints are skipped while results of this size wait to be used.
	maxLoadedBytes = 4 << 20
	// A batch holds about this many loads; a command reads any further keys one by one.
	maxLoadsPerBatch = 4096
	// Lock insists on the loads of a command with up to this many keys.
	maxUrgentLoads = 16
)

// load is one read of one key, shared by all sessions that miss on it meanwhile. Its
// result stays outside the memory tier, so that demotion cannot take it before it is
// used, and a command that must not promote can still use it.
type load struct {
	db     *database
	id     disktier.DatabaseID
	hash   uint64
	key    []byte
	urgent bool

	holders int // guarded by the stripe

	done     sync.WaitGroup
	finished atomic.Bool
	// Set before finished. A skipped or failed load has no answer, and whoever needs
	// the key reads it again, to get the error.
	answered   bool
	generation uint64
	head       Head
	found      bool
	value      []byte // backs head.Value
}

// answers reports whether the load tells the truth about its key, given that the key
// is not in memory. It needs the stripe.
func (l *load) answers(st *stripe, db *database) bool {
	return l != nil && l.db == db && l.finished.Load() && l.answered && l.generation >= st.cleaned
}

// loader's workers hold no lock of the engine, so waiting for them is always safe.
type loader struct {
	queue   chan *load
	workers sync.WaitGroup
	free    sync.Pool
	bytes   atomic.Int64
	started atomic.Uint64
}

// readers returns how many reads to keep in flight. Each needs a stack and an iterator.
func (e *Engine) readers() int { return int(min(e.options.Settings.MaxMemory>>20, 128)) }

func (e *Engine) startLoader() {
	e.loader.queue = make(chan *load, maxLoadsPerBatch)
	e.loader.free.New = func() any { return new(load) }
	for range e.readers() {
		e.loader.workers.Go(func() {
			for l := range e.loader.queue {
				e.runLoad(l)
			}
		})
	}
}

func (w *loader) close() {
	close(w.queue)
	w.workers.Wait()
}

func (e *Engine) runLoad(l *load) {
	if l.urgent || e.loader.bytes.Load() < maxLoadedBytes {
		e.loader.started.Add(1)
		l.answered = nil == e.readHead(l.id, l.hash, l.key, func(h Head, found bool, generation uint64) {
			l.value = append(l.value, h.Value...)
			h.Value = l.value
			l.head, l.found, l.generation = h, found, generation
			e.loader.bytes.Add(int64(len(l.value)))
		})
	}
	l.finished.Store(true)
	l.done.Done()
}

// Hint announces that a command of the coming batch uses the key.
func (s *Session) Hint(db int, key []byte, a Access) {
	e := s.engine
	hash := e.hash(key)
	s.hints = append(s.hints, keyRef{name: key, hash: hash, db: db, access: a})
	if d := e.databases[db].Load(); d != nil {
		d.parts[e.stripeOf(hash).number].index.PrefetchSlot(hash)
	}
}

// Prefetch brings the hinted keys near: hot ones into the processor's cache, and cold
// ones from disk, all at once.
func (s *Session) Prefetch() {
	e := s.engine
	s.clock = memtier.ClockAt(e.now())
	if len(s.hints) < 2 {
		return // there is nothing to overlap, and Lock loads the key
	}
	for i := range s.hints {
		ref := &s.hints[i]
		st := e.stripeOf(ref.hash)
		st.mu.Lock()
		db := e.database(ref.db)
		p := &db.parts[st.number]
		if !p.index.PrefetchRecord(ref.hash) && s.needsLoad(p, ref.access) && len(s.loads) < maxLoadsPerBatch {
			s.request(st, db, ref, false)
		}
		st.mu.Unlock()
	}
	s.awaitLoads(0)
}

// needsLoad is for a key that is not in memory.
func (s *Session) needsLoad(p *part, a Access) bool {
	return !p.complete() && (a != Overwrite || s.engine.counting.Load() > 0)
}

// requestMissing asks for the command's cold keys, and reports whether there are any.
func (s *Session) requestMissing() (missing bool) {
	e := s.engine
	if len(s.keys) > maxUrgentLoads {
		return false
	}
	for i := range s.keys {
		ref := &s.keys[i]
		st, db := e.stripeOf(ref.hash), e.database(ref.db)
		p := &db.parts[st.number]
		if s.needsLoad(p, s.access) && !p.index.MayHold(ref.hash) && !ref.load.answers(st, db) {
			s.request(st, db, ref, true)
			missing = true
		}
	}
	return missing
}

// request joins the key's load, or makes one. It needs the stripe.
func (s *Session) request(st *stripe, db *database, ref *keyRef, urgent bool) {
	l := st.loads[ref.hash]
	if l == nil || l.db != db || !bytes.Equal(l.key, ref.name) || l.finished.Load() && !l.answers(st, db) {
		l = s.engine.loader.free.Get().(*load)
		l.db, l.id, l.hash, l.key, l.urgent = db, db.id, ref.hash, append(l.key, ref.name...), urgent
		l.done.Add(1)
		st.loads[ref.hash] = l
		s.unsent = append(s.unsent, l)
	}
	l.holders++
	ref.load = l
	s.loads = append(s.loads, l)
}

// awaitLoads starts the session's new loads, and waits for all from the given one on.
func (s *Session) awaitLoads(first int) {
	for _, l := range s.unsent {
		s.engine.loader.queue <- l
	}
	s.unsent = reset(s.unsent)
	// The last is likely to finish last, so this order sleeps least often.
	for i := len(s.loads) - 1; i >= first; i-- {
		s.loads[i].done.Wait()
	}
}

// Release ends the batch.
func (s *Session) Release() {
	for _, l := range s.loads {
		st := s.engine.stripeOf(l.hash)
		st.mu.Lock()
		l.holders--
		unused := l.holders == 0
		if unused && st.loads[l.hash] == l {
			delete(st.loads, l.hash)
		}
		st.mu.Unlock()
		if unused {
			s.engine.loader.recycle(l)
		}
	}
	s.loads, s.hints, s.nextHint = reset(s.loads), reset(s.hints), 0
	s.place = place{}
	s.publish()
}

func (w *loader) recycle(l *load) {
	const maxKeptBytes = 8 << 10
	w.bytes.Add(-int64(len(l.value)))
	if cap(l.key)+cap(l.value) <= maxKeptBytes {
		l.db, l.key, l.value, l.answered = nil, l.key[:0], l.value[:0], false
		l.finished.Store(false)
		w.free.Put(l)
	}
}
