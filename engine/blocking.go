package engine

import (
	"container/list"
	"sync"
	"sync/atomic"

	"terrace/engine/value"
)

// Blocked clients wait in a queue for each of their keys. When a key changes so that one
// of them could go on, the first such client gets the key's turn. It runs its command
// again, in its own goroutine, and passes the turn on. Until the turn is over, every
// command that is not a blocked one waits for the key; so none sees the change first.

// queue is guarded by its key's stripe.
type queue struct {
	name     keyName
	stripe   *stripe
	handover *handover
	waiters  list.List // of *seat
	turn     *waiter
	noted    bool          // by the unit that holds the stripe
	over     chan struct{} // made when someone waits for the turns to end
}

type waiter struct {
	wake  chan struct{}
	ready Readiness
	seats []seat
	moves bool // it will write to a key that it does not wait for
}

type seat struct {
	waiter  *waiter
	queue   *queue
	key     []byte
	index   int
	element *list.Element
}

// Readiness tells whether a blocked command could go on, now that the key at an index of
// its own has this head, which is zero if the key is gone. It is called by other
// goroutines, under that key's lock, and must be false for the head that made it block.
type Readiness func(index int, h value.Head) bool

// Await queues the session on some of its locked keys, or keeps its places if it is queued,
// and passes on its turns. After a receive from wake, the command must run again promptly;
// and it must end with StopWaiting.
func (s *Session) Await(keys [][]byte, ready Readiness) (wake <-chan struct{}) {
	w := s.waiter
	if w == nil {
		w = &waiter{wake: make(chan struct{}, 1), seats: make([]seat, len(keys)), moves: s.declared > len(keys)}
		for i, key := range keys {
			q := s.queueOf(key)
			w.seats[i] = seat{waiter: w, queue: q, key: key, index: i}
			w.seats[i].element = q.waiters.PushBack(&w.seats[i])
		}
		s.waiter = w
	}
	w.ready = ready
	select {
	case <-w.wake:
	default:
	}
	s.passTurns()
	return w.wake
}

// Waiting reports whether the session is queued.
func (s *Session) Waiting() bool { return s.waiter != nil }

// StopWaiting leaves the queues. It needs the locks that Await had.
func (s *Session) StopWaiting() {
	for i := range s.waiter.seats {
		at := &s.waiter.seats[i]
		at.queue.waiters.Remove(at.element)
	}
	s.passTurns()
	for i := range s.waiter.seats {
		if q := s.waiter.seats[i].queue; q.waiters.Len() == 0 {
			delete(q.stripe.queues, q.name)
		}
	}
	s.waiter = nil
}

// Reserved reports whether a blocked command that runs again must leave a key alone, because
// it is the turn of a client that came earlier.
func (s *Session) Reserved(key []byte) bool {
	if s.waiter == nil {
		return false
	}
	q := s.engine.stripeOf(s.ref(key).hash).queues[keyName{s.db, string(key)}]
	return q != nil && q.turn != nil && q.turn != s.waiter
}

func (s *Session) passTurns() {
	for i := range s.waiter.seats {
		if at := &s.waiter.seats[i]; at.queue.turn == s.waiter {
			s.offer(at.queue, at.key)
		}
	}
}

// offer gives the turn to whoever is ready for the key as it is now.
func (s *Session) offer(q *queue, key []byte) {
	if q.waiters.Len() == 0 {
		q.give(nil)
		return
	}
	// A key that cannot be read counts as gone, and its clients wait for its next change.
	h, _, _ := s.Peek(key)
	q.give(q.firstReady(h))
}

func (s *Session) queueOf(key []byte) *queue {
	st, name := s.engine.stripeOf(s.ref(key).hash), keyName{s.db, string(key)}
	if st.queues == nil {
		st.queues = map[keyName]*queue{}
	}
	if st.queues[name] == nil {
		st.queues[name] = &queue{name: name, stripe: st, handover: &s.engine.handover}
	}
	return st.queues[name]
}

func (q *queue) firstReady(h value.Head) *waiter {
	for e := q.waiters.Front(); e != nil; e = e.Next() {
		if at := e.Value.(*seat); at.waiter.ready(at.index, h) {
			return at.waiter
		}
	}
	return nil
}

// give hands the turn to a waiter, or ends it.
func (q *queue) give(w *waiter) {
	switch {
	case q.turn == nil && w != nil:
		q.stripe.turns++
		q.handover.turns.Add(1)
	case q.turn != nil && w == nil:
		q.stripe.turns--
		q.handover.turns.Add(-1)
	}
	if q.turn = w; w != nil {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	} else if q.over != nil {
		close(q.over)
		q.over = nil
	}
}

func (q *queue) end() <-chan struct{} {
	if q.over == nil {
		q.over = make(chan struct{})
	}
	return q.over
}

// announce tells of a key's new head, or nil. Whoever has the turn looks for itself.
func (s *Session) announce(p *place, h *value.Head) {
	switch q := p.stripe.queues[keyName{p.db.number, string(p.key)}]; {
	case q == nil || q.turn != nil:
	case s.unit != nil:
		s.noteQueue(q)
	case h == nil:
		q.give(q.firstReady(value.Head{}))
	default:
		q.give(q.firstReady(*h))
		s.followMove(q)
	}
}

// followMove has Unlock wait for a turn that the command has caused, if that will change another
// key. Nothing holds others back from that key, so they must not hear of the push any sooner.
func (s *Session) followMove(q *queue) {
	if q.turn != nil && q.turn.moves {
		s.moves = append(s.moves, q.end())
	}
}

func (s *Session) awaitMoves() {
	for _, over := range s.moves {
		<-over
	}
	s.moves = nil
}

// announceAll is for when any key may have changed. It needs the gate.
func (s *Session) announceAll() {
	s.eachLocked(func(st *stripe) {
		for _, q := range st.queues {
			if s.unit != nil {
				s.noteQueue(q)
			} else {
				s.reconsider(q)
			}
		}
	})
}

// noteQueue leaves a queue for the end of the unit, since its clients must see only that.
func (s *Session) noteQueue(q *queue) {
	if !q.noted {
		q.noted, s.unit.queues = true, append(s.unit.queues, q)
	}
}

// reconsider offers the turn on a key that is locked, but is not the command's own.
func (s *Session) reconsider(q *queue) {
	defer s.Select(s.db)
	s.Select(q.name.db)
	s.forgetKeys(s.declared)
	key := []byte(q.name.key)
	s.keys = append(s.keys, keyRef{name: key, hash: s.engine.hash(key), db: s.db})
	if q.noted = false; q.turn == nil {
		s.offer(q, key)
		s.followMove(q)
	}
}

// turnOnKeys returns the end of a turn on one of the locked keys, or nil.
func (s *Session) turnOnKeys() <-chan struct{} {
	for i := range s.keys {
		ref := &s.keys[i]
		if q := s.engine.stripeOf(ref.hash).queues[keyName{ref.db, string(ref.name)}]; q != nil && q.turn != nil {
			return q.end()
		}
	}
	return nil
}

// handover holds new commands back while one that needs the gate waits for the turns to
// end. Otherwise there might always be another.
type handover struct {
	turns  atomic.Int32 // of all stripes
	wanted atomic.Int32
	mu     sync.RWMutex
}

func (h *handover) pass() {
	if h.wanted.Load() > 0 {
		h.mu.RLock()
		h.mu.RUnlock() //nolint:staticcheck // only waits
	}
}

func (e *Engine) closeGateAfterTurns() {
	e.closeGate()
	over := e.anyTurn()
	if over == nil {
		return
	}
	e.openGate()
	h := &e.handover
	h.wanted.Add(1)
	defer h.wanted.Add(-1)
	h.mu.Lock()
	defer h.mu.Unlock()
	for {
		<-over
		e.closeGate()
		if over = e.anyTurn(); over == nil {
			return
		}
		e.openGate()
	}
}

// awaitTurns is for a command that looks at keys without locking them.
func (s *Session) awaitTurns() {
	if e := s.engine; !s.gated && e.handover.turns.Load() > 0 {
		e.closeGateAfterTurns()
		e.openGate()
	}
}

// anyTurn needs the gate.
func (e *Engine) anyTurn() <-chan struct{} {
	if e.handover.turns.Load() == 0 {
		return nil
	}
	for i := range e.stripes {
		if st := &e.stripes[i]; st.turns > 0 {
			for _, q := range st.queues {
				if q.turn != nil {
					return q.end()
				}
			}
		}
	}
	return nil
}

// BlockingKeys counts the keys that clients wait for, and those of them whose deletion
// would end a wait. It needs the gate or no lock.
func (s *Session) BlockingKeys() (all, onDeletion int) {
	s.eachStripe(func(st *stripe) {
		all += len(st.queues)
		for _, q := range st.queues {
			if q.firstReady(value.Head{}) != nil {
				onDeletion++
			}
		}
	})
	return all, onDeletion
}
