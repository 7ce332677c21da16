package engine

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// What recovery is expected to spend, in nanoseconds.
const (
	replayPerCommand = 300
	replayPerKey     = 200 // for the first change to it
	replayPerByte    = 1
	// A short command such as APPEND can copy a long value.
	storedBytesPerNanosecond = 4
	replayPerRead            = 16_000
	replayPerMiss            = 3_000
	replayPerVisit           = 300   // to a leaf
	replayPerPage            = 6_000 // to make it and write it out
	replayPerWalkedPage      = 6_000
	// More than it takes, so that flushed databases do not pile up either.
	replayPerFlush = 4_000_000
)

func replayCost(args [][]byte) int64 {
	cost := int64(replayPerCommand)
	for _, arg := range args {
		cost += int64(len(arg)) * replayPerByte
	}
	return cost
}

func replayLookupCost(found bool) int64 {
	if found {
		return replayPerRead
	}
	return replayPerMiss
}

// The level is 1, and a checkpoint due, when the writes since the last cut reach
// either of these. While it runs, writers are paced by its progress; so what is not on
// disk stays under maxLevel.
const (
	replayTarget = int64(900 * time.Millisecond)
	dirtyShare   = 0.33 // of the memory for heads

	idleAllowance  = 1.2
	startAllowance = 0.25
	endAllowance   = 1.1
	maxLevel       = idleAllowance + endAllowance
)

// weight is what some writes leave for a checkpoint to do.
type weight struct {
	dirty  int64 // bytes of memory
	replay int64 // nanoseconds of recovery
	freed  int64 // bytes of disk to be won back
	pages  int64 // bytes of memory, which the pages count for themselves
}

// pressure weighs the writes since the last cut, and holds writers back.
type pressure struct {
	dirty, replay, freed atomic.Int64
	dirtyTarget          atomic.Int64
	allowance            atomic.Uint64 // float64: the level up to which writers go on

	due     chan struct{}
	mu      sync.Mutex
	changed sync.Cond

	sampled, activeAt  atomic.Int64
	waits, waitedNanos atomic.Uint64
}

func (p *pressure) init() {
	p.due = make(chan struct{}, 1)
	p.changed.L = &p.mu
	p.allow(idleAllowance)
}

func (p *pressure) dirtyLevel() float64 {
	return float64(p.dirty.Load()) / float64(p.dirtyTarget.Load())
}

func (p *pressure) level() float64 {
	return max(p.dirtyLevel(), float64(p.replay.Load())/float64(replayTarget))
}

func (p *pressure) hasRoom() bool { return p.level() < math.Float64frombits(p.allowance.Load()) }

func (p *pressure) allow(level float64) {
	p.allowance.Store(math.Float64bits(level))
	p.wake()
}

// wake makes waiting writers look again.
func (p *pressure) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Broadcast()
}

// cut starts weighing anew.
func (p *pressure) cut() {
	p.dirty.Store(0)
	p.replay.Store(0)
	p.freed.Store(0)
}

// sample notices writes. One goroutine calls it, several times a second.
func (p *pressure) sample() {
	if replay := p.replay.Load(); p.sampled.Swap(replay) != replay && replay != 0 {
		p.activeAt.Store(time.Now().UnixMilli())
	}
}

// quiet reports whether writers are pausing.
func (p *pressure) quiet() bool {
	return time.Since(time.UnixMilli(p.activeAt.Load())) > time.Second && p.replay.Load() == p.sampled.Load()
}

// publish adds a batch's weight at once, which keeps writers off a shared cache line.
func (s *Session) publish() {
	if s.unpublished == (weight{}) {
		return
	}
	p := &s.engine.pressure
	p.dirty.Add(s.unpublished.dirty)
	p.replay.Add(s.unpublished.replay)
	if s.unpublished.freed != 0 {
		p.freed.Add(s.unpublished.freed)
	}
	s.unpublished = weight{}
	if p.level() >= 1 {
		select {
		case p.due <- struct{}{}:
		default:
		}
	}
}

func (e *Engine) admits() bool {
	return e.pressure.hasRoom() && e.pages.HasRoom() && e.log.Err() == nil
}

// Admits reports whether a write would be admitted at once.
func (s *Session) Admits() bool { return s.engine.admits() }

// Admit waits until there is room for writes. It must be called with no lock held, or
// it would block the checkpoint that it waits for. After an error, refuse the writes.
func (s *Session) Admit() error {
	e := s.engine
	if s.replaying {
		return e.pages.AwaitRoom()
	}
	if e.admits() {
		return nil
	}
	p := &e.pressure
	start := time.Now()
	defer func() {
		p.waits.Add(1)
		p.waitedNanos.Add(uint64(time.Since(start)))
	}()
	if err := e.pages.AwaitRoom(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.hasRoom() {
		if err := e.checkpoints.err(); err != nil {
			return fmt.Errorf("memory is full of changes that cannot be written to disk: %w", err)
		}
		if err := e.running.Err(); err != nil {
			return err
		}
		p.changed.Wait()
	}
	return e.log.Err()
}
