package engine

import (
	"runtime"
	"sync"
	"time"

	"terrace/memtier"
)

// stripe is a range of hashes: one lock, and one shard of the memory tier. It fills three cache
// lines, and all that a hot command writes is in the first, so only that one moves between cores.
type stripe struct {
	mu sync.Mutex
	// The log ticket of the last write. A reply that may show that write waits for it.
	logged   uint64
	counters stripeCounters

	number int
	shard  *memtier.Shard
	// The disk generation of the last checkpoint whose records here may have been
	// demoted. A key that is not in memory has not changed since then, so any read of
	// this generation or later is current, however long it took.
	cleaned uint64
	loads   map[uint64]*load // by hash
	// Blocked clients, and on how many keys it is the turn of one.
	queues map[keyName]*queue
	turns  int

	watches watchList
	_       [40]byte
}

type keyName struct {
	db  int
	key string
}

type stripeCounters struct {
	hits, misses            uint64
	memoryLookups, diskHits uint64
	diskMisses, promotions  uint64
	expired, expiredFields  uint64
}

// makeStripes uses few stripes for little memory, since each has a part-filled segment,
// and more for much, since a stripe is locked while its table grows.
func (e *Engine) makeStripes(maxMemory int64) {
	const bytesPerStripe = 64 << 20
	bits := uint(6)
	if maxMemory < 64<<20 {
		bits = 4
	}
	for bits < 10 && maxMemory>>bits > bytesPerStripe {
		bits++
	}
	e.stripes, e.stripeShift = make([]stripe, 1<<bits), 64-bits
	for i := range e.stripes {
		st := &e.stripes[i]
		st.number, st.loads, e.everyStripe = i, map[uint64]*load{}, append(e.everyStripe, i)
		st.shard = memtier.NewShard(e.pool, bits, e.hash, uint64(i))
	}
}

func (e *Engine) stripeNumber(hash uint64) int { return int(hash >> (e.stripeShift & 63)) }

func (e *Engine) stripeOf(hash uint64) *stripe { return &e.stripes[e.stripeNumber(hash)] }

// eachStripe holds one lock at a time.
func (e *Engine) eachStripe(do func(*stripe)) {
	for i := range e.stripes {
		st := &e.stripes[i]
		st.mu.Lock()
		do(st)
		st.mu.Unlock()
	}
}

// visit runs do under the stripe's lock. The session must hold the gate or no lock.
func (s *Session) visit(st *stripe, do func(*stripe)) {
	if !s.gated {
		st.mu.Lock()
		defer st.mu.Unlock()
	}
	do(st)
}

func (s *Session) eachStripe(do func(*stripe)) {
	for i := range s.engine.stripes {
		s.visit(&s.engine.stripes[i], do)
	}
}

// steps runs a walk of the stripe to its end, and lets others in after each step.
func (st *stripe) steps(step func(from memtier.Cursor) memtier.Cursor) {
	for at := memtier.Cursor(0); at != memtier.End; {
		st.mu.Lock()
		at = step(at)
		st.mu.Unlock()
	}
}

// closeGate locks every stripe. If one is held for long, it lets go of the others while
// it waits, so that they stay usable; but only a few times, or it might never get its turn.
func (e *Engine) closeGate() {
	const politeTries = 8
	for try, i := 0, 0; i < len(e.stripes); {
		mu := &e.stripes[i].mu
		if i == 0 || try == politeTries {
			mu.Lock()
		} else if !lockWithin(mu, time.Millisecond) {
			for i > 0 {
				i--
				e.stripes[i].mu.Unlock()
			}
			mu.Lock()
			try++
			mu.Unlock()
			continue
		}
		i++
	}
}

func lockWithin(mu *sync.Mutex, patience time.Duration) bool {
	if mu.TryLock() {
		return true
	}
	for start := time.Now(); time.Since(start) < patience; runtime.Gosched() {
		if mu.TryLock() {
			return true
		}
	}
	return false
}

func (e *Engine) openGate() {
	for i := range e.stripes {
		e.stripes[i].mu.Unlock()
	}
}
