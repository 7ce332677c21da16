package engine

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"terrace/engine/value"
)

// watcher is a session's watched keys.
type watcher struct {
	tripped atomic.Bool
	watches []*watch
	bytes   int64
}

type watch struct {
	watcher *watcher
	name    keyName
	stripe  *stripe
	// The key as it was when the watch began, and so is until the watch trips.
	existed bool
	due     int64
}

// watchList is a stripe's watches. One is added under the stripe's lock too, but can be
// removed while a script holds that.
type watchList struct {
	count atomic.Int32
	mu    sync.Mutex
	byKey map[keyName][]*watch
}

var errTooManyWatches = errors.New("the keys that one client watches would pass an eighth of 'maxmemory'; watch fewer, or raise it")

// Watch makes Tripped tell whether a locked key has changed or expired since now. If it fails,
// the key counts as changed: the client may have sent its transaction already.
func (s *Session) Watch(key []byte) error {
	if s.probing {
		return nil
	}
	if s.watcher == nil {
		s.watcher = new(watcher)
	}
	err := s.addWatch(key)
	if err != nil {
		s.watcher.tripped.Store(true)
	}
	return err
}

func (s *Session) addWatch(key []byte) error {
	const overhead = 160
	cost := int64(len(key) + overhead)
	if s.watcher.bytes+cost > s.engine.MaxMemory()/8 {
		return errTooManyWatches
	}
	s.attempts++ // which keeps it out of the counts of hits and misses
	h, found, err := s.Peek(key)
	s.changes = s.changes[:0]
	if s.attempts--; err != nil {
		return err
	}
	w := &watch{watcher: s.watcher, name: keyName{s.db, string(key)}, stripe: s.place.stripe, existed: found, due: h.Due()}
	if value.Passed(w.due, s.Now()) {
		w.due = h.End() // a field has expired already, and waits for the sweeper
	}
	if w.stripe.watches.add(w) {
		s.watcher.watches = append(s.watcher.watches, w)
		s.watcher.bytes += cost
	}
	return nil
}

func (l *watchList) add(w *watch) (added bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.byKey[w.name], func(other *watch) bool { return other.watcher == w.watcher }) {
		return false
	}
	if l.byKey == nil {
		l.byKey = map[keyName][]*watch{}
	}
	l.byKey[w.name] = append(l.byKey[w.name], w)
	l.count.Add(1)
	return true
}

func (l *watchList) remove(w *watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if rest := slices.DeleteFunc(l.byKey[w.name], func(other *watch) bool { return other == w }); len(rest) > 0 {
		l.byKey[w.name] = rest
	} else {
		delete(l.byKey, w.name)
	}
	l.count.Add(-1)
}

// Unwatch forgets all watched keys. It needs no lock.
func (s *Session) Unwatch() {
	if s.watcher == nil {
		return
	}
	for _, w := range s.watcher.watches {
		w.stripe.watches.remove(w)
	}
	s.watcher = nil
}

// Watching returns the number of watched keys, their memory, and whether one has changed.
func (s *Session) Watching() (keys int, bytes int64, changed bool) {
	if w := s.watcher; w != nil {
		return len(w.watches), w.bytes, w.tripped.Load()
	}
	return 0, 0, false
}

// Tripwire returns what any goroutine may read to learn whether a key that is watched now has
// changed, or nil if there is none.
func (s *Session) Tripwire() *atomic.Bool {
	if s.watcher == nil {
		return nil
	}
	return &s.watcher.tripped
}

// WatchedKeys counts the keys that any session watches. It takes no stripe.
func (e *Engine) WatchedKeys() (keys int) {
	for i := range e.stripes {
		l := &e.stripes[i].watches
		l.mu.Lock()
		keys += len(l.byKey)
		l.mu.Unlock()
	}
	return keys
}

// Tripped reports whether a watched key has changed or expired. After Begin or BeginAll,
// the answer holds until Finish.
func (s *Session) Tripped() bool {
	return s.watcher != nil && (s.watcher.tripped.Load() ||
		slices.ContainsFunc(s.watcher.watches, func(w *watch) bool { return value.Passed(w.due, s.Now()) }))
}

func (w *watcher) appendStripes(numbers []int) []int {
	if w != nil {
		for _, one := range w.watches {
			numbers = append(numbers, one.stripe.number)
		}
	}
	return numbers
}

// trip tells of a change to a key. Removing one that had expired before the watch is none.
func (l *watchList) trip(db int, key []byte, exists bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.byKey[keyName{db, string(key)}] {
		if exists || w.existed {
			w.watcher.tripped.Store(true)
		}
	}
}

// tripDatabase follows a flush or a swap. It needs the gate.
func (s *Session) tripDatabase(db int) {
	for _, w := range s.allWatches() {
		if w.name.db == db && w.existed {
			w.watcher.tripped.Store(true)
		}
	}
}

// tripArrivals finds the watched keys that a swap has brought in. It needs the gate.
func (s *Session) tripArrivals() {
	defer s.Select(s.db)
	for _, w := range s.allWatches() {
		if !w.existed && !w.watcher.tripped.Load() {
			s.Select(w.name.db)
			s.forgetKeys(s.declared)
			if _, found, err := s.Peek([]byte(w.name.key)); found || err != nil {
				w.watcher.tripped.Store(true)
			}
		}
	}
}

func (s *Session) allWatches() (all []*watch) {
	s.eachLocked(func(st *stripe) {
		st.watches.mu.Lock()
		defer st.watches.mu.Unlock()
		for _, watches := range st.watches.byKey {
			all = append(all, watches...)
		}
	})
	return all
}
