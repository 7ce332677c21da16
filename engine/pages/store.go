// Package pages keeps the pages of large values: the new ones in memory until they are
// written out, the others in the disk tier and a cache, and the freed ones on a durable
// list until their space is won back.
//
// Pages are made and freed only under a key's lock, each through the lane of a locked
// stripe. Writing out needs no key's lock, only a moment of each lane; so a command may
// wait for it while it builds a value larger than memory.
//
// A Store is safe for concurrent use. An Access belongs to one session.
package pages

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"terrace/disktier"
	"terrace/engine/tree"
)

// State is what a checkpoint must remember of the store.
type State struct {
	// Next is the first page number that the checkpoint knows nothing of.
	Next tree.PageID `json:"nextPage"`
	// Cuts counts the checkpoints, and numbers their records of freed pages.
	Cuts uint64 `json:"cuts"`
}

// Options are fixed for the life of a Store.
type Options struct {
	Disk  *disktier.Store
	Lanes int
	// MaxMemory sizes the cache's record of use.
	MaxMemory int64
	// Quiet reports whether writers are pausing, which makes more reclaiming worthwhile.
	Quiet  func() bool
	Logger *slog.Logger
}

// Store is all the pages of one engine.
type Store struct {
	options Options
	lanes   []lane
	cache   *cache

	next atomic.Uint64
	// Pages below sealed are never edited. Those below kept are in a checkpoint or on
	// their way to disk, so freeing them means listing them.
	sealed, kept atomic.Uint64
	unwritten    unwritten
	writer       writer

	pinMu  sync.Mutex
	cuts   uint64 // guarded by pinMu
	pins   map[pin]int
	pinned atomic.Int32

	flights   flights
	ahead     readAhead
	reclaimer reclaimer
	batches   sync.Pool
	counters  struct{ reads, misses, writes, reclaimed atomic.Uint64 }

	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// lane serialises one stripe's edits with sealing.
type lane struct {
	mu    sync.Mutex
	freed []tree.Link // since the last cut
	_     [32]byte    // to a cache line
}

// Open takes over the last checkpoint's pages, and gives up any that were written after it.
func Open(o Options, saved State) (*Store, error) {
	s := &Store{options: o, lanes: make([]lane, o.Lanes), cuts: saved.Cuts, pins: map[pin]int{}}
	s.batches.New = func() any { return new(readBatch) }
	next, err := s.recover(max(saved.Next, 1))
	if err != nil {
		return nil, err
	}
	if s.cache, err = newCache(o.MaxMemory); err != nil {
		return nil, err
	}
	s.next.Store(uint64(next))
	s.sealed.Store(uint64(next))
	s.kept.Store(uint64(next))
	s.unwritten.init(next)
	s.writer.init(next)
	s.SetLimit(o.MaxMemory / 2)
	s.running, s.stop = context.WithCancel(context.Background())
	s.ahead.wanted = make(chan tree.PageID, maxShared)
	s.tasks.Go(s.readAheadLoop)
	s.tasks.Go(s.writeLoop)
	s.tasks.Go(s.reclaimLoop)
	return s, nil
}

// Close stops the background work. Pages that no checkpoint has are lost.
func (s *Store) Close() {
	s.stop()
	s.writer.wake()
	s.tasks.Wait()
	s.cache.Close()
}

// SetLimit shares so much memory between the unwritten pages and the cache.
func (s *Store) SetLimit(bytes int64) {
	w := &s.writer
	w.target.Store(bytes / writeOutShare)
	w.peak.Add(-w.peak.Load() / 64)
	s.resizeCache()
	w.signalIfDue(&s.unwritten)
	w.wake()
}

// resizeCache leaves room for a slowly falling peak of the unwritten pages.
func (s *Store) resizeCache() {
	w := &s.writer
	peak := max(w.peak.Load(), s.unwritten.bytes.Load())
	w.peak.Store(peak)
	s.cache.setLimit(w.target.Load()*writeOutShare - peak)
}

// Used returns the memory in pages.
func (s *Store) Used() int64 { return s.unwritten.bytes.Load() + s.cache.used() }

// Stats counts pages since the start, except where it says bytes.
type Stats struct {
	// Misses are the reads that short commands needed; Reads has those of walks too.
	Reads, Misses, Writes, Reclaimed        uint64
	UnwrittenBytes, CachedBytes, CacheLimit int64
	Dead                                    uint64 // on disk, and waiting to be deleted
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	c := &s.counters
	return Stats{
		Reads: c.reads.Load(), Misses: c.misses.Load(), Writes: c.writes.Load(), Reclaimed: c.reclaimed.Load(),
		UnwrittenBytes: s.unwritten.bytes.Load(), CachedBytes: s.cache.used(), CacheLimit: s.cache.MaxCost(),
		Dead: s.reclaimer.deadCount.Load(),
	}
}

func raise(mark *atomic.Uint64, to uint64) {
	for old := mark.Load(); old < to && !mark.CompareAndSwap(old, to); {
		old = mark.Load()
	}
}

// seal makes every page so far immutable, and returns the next number.
func (s *Store) seal() uint64 {
	next := s.next.Load()
	raise(&s.sealed, next)
	return next
}

// keep is seal for pages that will go to disk. Edits that are under way end before
// the next use of each lane.
func (s *Store) keep() tree.PageID {
	next := s.seal()
	raise(&s.kept, next)
	return tree.PageID(next)
}

// A pin keeps the pages before a number as they are, and readable, though a cut from
// its own on lists them as freed.
type pin struct {
	before tree.PageID
	cut    uint64
}

func (s *Store) pin() pin {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	s.pinned.Add(1)
	p := pin{tree.PageID(s.seal()), s.cuts + 1}
	s.pins[p]++
	return p
}

func (s *Store) unpin(p pin) {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	s.pinned.Add(-1)
	if s.pins[p]--; s.pins[p] == 0 {
		delete(s.pins, p)
	}
	if p.cut <= s.cuts {
		s.reclaimer.listed.Store(true)
	}
}

// pinnedBefore returns the number before which a reader may need what a cut listed as freed.
func (s *Store) pinnedBefore(cut uint64) (before tree.PageID) {
	s.pinMu.Lock()
	defer s.pinMu.Unlock()
	for p := range s.pins {
		if p.cut <= cut {
			before = max(before, p.before)
		}
	}
	return before
}

// Free gives up pages that no head leads to any more. It needs the lane's stripe.
func (s *Store) Free(laneNumber int, links []tree.Link) {
	l := &s.lanes[laneNumber]
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, link := range links {
		s.free(l, link)
	}
}

// free forgets at once what only memory knows of, and lists the rest.
func (s *Store) free(l *lane, link tree.Link) {
	id := link.ID()
	needed := uint64(id) < s.kept.Load() || s.pinned.Load() > 0 && uint64(id) < s.sealed.Load()
	if needed {
		l.freed = append(l.freed, link)
		if !s.unwritten.markFreed(id) {
			s.cache.remove(id)
			s.writer.replaced.Add(1)
		}
		return
	}
	if p := s.unwritten.remove(id); link.HasChildren() {
		for _, below := range p.AppendLinks(nil) {
			s.free(l, below)
		}
	}
}

// HasFreed reports whether the next cut would list any pages.
func (s *Store) HasFreed() bool {
	for i := range s.lanes {
		l := &s.lanes[i]
		l.mu.Lock()
		some := len(l.freed) > 0
		l.mu.Unlock()
		if some {
			return true
		}
	}
	return false
}

// Cut is the pages' part of a checkpoint.
type Cut struct {
	State
	store *Store
	mu    sync.Mutex
	freed freedRecord
}

// Cut seals every page, and takes over those that were freed. No command may be running.
func (s *Store) Cut() *Cut {
	c := &Cut{store: s}
	s.pinMu.Lock()
	s.cuts++
	c.State = State{Next: s.keep(), Cuts: s.cuts}
	s.pinMu.Unlock()
	for i := range s.lanes {
		l := &s.lanes[i]
		l.mu.Lock()
		c.freed.links, l.freed = append(c.freed.links, l.freed...), nil
		l.mu.Unlock()
	}
	return c
}

// Free adds pages that a write before the cut turns out to have replaced.
func (c *Cut) Free(links []tree.Link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.freed.links = append(c.freed.links, links...)
}

// FreeDatabase gives up a flushed database, which the checkpoint must write like any
// other: its heads are dropped once their pages have been found.
func (c *Cut) FreeDatabase(id disktier.DatabaseID) { c.freed.databases = append(c.freed.databases, id) }

// WritePages puts the cut's pages on disk. It must succeed before the checkpoint is committed.
func (c *Cut) WritePages() error { return c.store.writeOut(c.Next) }

// WriteFreed adds the record of freed pages to the checkpoint.
func (c *Cut) WriteFreed(out *disktier.Checkpoint) {
	if !c.freed.empty() {
		out.PutFreed(c.Cuts, c.freed.encode())
	}
}

// Committed lets the freed pages be reclaimed.
func (c *Cut) Committed() {
	if !c.freed.empty() {
		c.store.reclaimer.listed.Store(true)
	}
}
