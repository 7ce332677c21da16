package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"terrace/aof"
	"terrace/disktier"
	"terrace/engine/pages"
	"terrace/memtier"
)

// checkpoints is the state of the work that moves dirty records to disk.
type checkpoints struct {
	mu sync.Mutex // held for a whole checkpoint
	// A cut that could not be written. It is tried again as it is.
	pending *cut
	// The pages' part of the pending cut, for those who settle.
	pages atomic.Pointer[pages.Cut]
	// The log ticket of the last write before the last cut, and whether recovery has
	// run commands since.
	ticket   uint64
	replayed bool

	// Under the gate.
	lastID  disktier.DatabaseID
	retired []*database           // flushed, and still in memory
	dropped []disktier.DatabaseID // flushed since the last cut, and still on disk
	// Flushed since the last cut, with pages. Those can only be found from a whole set
	// of heads, so these go through one more checkpoint.
	emptied []*database

	unfreed     atomic.Int32 // retired databases
	count       atomic.Uint64
	frozenBytes atomic.Int64
	// Of the data in the last one.
	liveBytes, livePageBytes atomic.Int64
	finishedAt               atomic.Int64 // Unix milliseconds, on the real clock
	failure                  atomic.Pointer[error]
}

func (c *checkpoints) err() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (c *checkpoints) age() time.Duration { return time.Since(time.UnixMilli(c.finishedAt.Load())) }

// cut is the data at one position of the log: the last checkpoint plus the frozen records.
type cut struct {
	position  aof.Position
	lastID    disktier.DatabaseID
	pages     *pages.Cut
	libraries map[string][]byte
	// In order of ID. A dropped one has no db, and an emptied one no number.
	databases []cutDatabase
	// How much there is to write.
	records, unsettled int
	bytes              int64
}

type cutDatabase struct {
	id     disktier.DatabaseID
	db     *database
	number int
	// Filled in while it is written.
	totals   totals
	earliest int64 // deadline added
}

func (d *cutDatabase) live() bool { return d.db != nil && d.number != retired }

// written returns the databases whose frozen records go to disk.
func (c *cut) written() (dbs []*database) {
	for i := range c.databases {
		if db := c.databases[i].db; db != nil {
			dbs = append(dbs, db)
		}
	}
	return dbs
}

func (e *Engine) checkpointLoop() {
	const tick, retryAfter, settleAfter = 100 * time.Millisecond, time.Second, 2 * time.Second
	c := &e.checkpoints
	var settledAt time.Time
	for {
		select {
		case <-e.running.Done():
			return
		case <-e.pressure.due:
		case <-time.After(tick):
		}
		if c.unfreed.Load() > 0 && c.err() == nil {
			c.mu.Lock()
			e.freeRetired()
			c.mu.Unlock()
		}
		e.pressure.sample()
		// Only settling tells that a short SET has replaced a huge value.
		if c.livePageBytes.Load() > 0 && e.pressure.level() > 0 && min(c.age(), time.Since(settledAt)) > settleAfter {
			settledAt = time.Now()
			_ = e.settle(e.liveDatabases(), memtier.Unsettled, func(int) {}) // the checkpoint meets the error too
		}
		if e.checkpointDue() && e.checkpoint() != nil {
			e.sleep(retryAfter)
		}
	}
}

// checkpointDue waits for a good reason, because a tiny checkpoint leads to as much
// compaction as a large one.
func (e *Engine) checkpointDue() bool {
	const worthwhileShare, minFreed = 16, 1 << 20
	c, p := &e.checkpoints, &e.pressure
	level := p.level()
	return level >= 1 || c.err() != nil ||
		level >= 1.0/worthwhileShare && p.quiet() ||
		p.freed.Load() >= max(minFreed, (c.liveBytes.Load()+c.livePageBytes.Load())/worthwhileShare) && c.age() > 2*time.Second ||
		level > 0 && c.age() > 10*time.Minute ||
		level == 0 && c.age() > 5*time.Second && e.pages.HasFreed() // by recovery, or by a command that failed
}

// checkpoint puts every write so far on disk, which makes its record clean.
func (e *Engine) checkpoint() error { return e.checkpointAt(nil) }

// checkpointAt is given a position during recovery, when the log cannot be cut.
func (e *Engine) checkpointAt(replayed *aof.Position) error {
	c := &e.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	err := e.finishCut()
	if err == nil {
		if err = e.beginCut(replayed); err == nil {
			err = e.finishCut()
		}
	}
	if err == nil {
		if c.failure.Swap(nil) != nil {
			e.options.Logger.Info("Checkpoints work again")
		}
		e.pressure.allow(idleAllowance)
		return nil
	}
	if c.failure.Swap(&err) == nil {
		e.options.Logger.Error("A checkpoint failed; the log keeps its writes, and it will be tried again", "error", err)
	}
	e.pressure.allow(endAllowance)
	return err
}

// freeRetired must not overlap a cut, which may still need a retired database's records.
func (e *Engine) freeRetired() {
	c := &e.checkpoints
	if c.unfreed.Load() == 0 || c.pending != nil {
		return
	}
	e.closeGate()
	dbs := c.retired
	c.retired = nil
	e.openGate()
	e.free(dbs...)
	c.unfreed.Add(-int32(len(dbs)))
}

func (e *Engine) free(dbs ...*database) {
	e.eachPart(dbs, func(_ *stripe, p *part, from memtier.Cursor) memtier.Cursor { return p.index.Drop(from) })
}

// beginCut freezes the dirty records, unless nothing was logged since the last cut.
func (e *Engine) beginCut(replayed *aof.Position) error {
	c := &e.checkpoints
	e.freeRetired()
	if replayed == nil {
		if !e.changedSinceCut() {
			return nil
		}
		if err := e.log.PrepareCut(); err != nil {
			return err
		}
	}

	e.closeGate()
	defer e.openGate()
	if e.abandoned.Load() {
		return errAbandoned
	}
	next := &cut{pages: e.pages.Cut(), libraries: *e.libraries.Load()}
	if replayed != nil {
		next.position = *replayed
	} else {
		next.position = e.log.Cut()
	}
	for i := range e.stripes {
		st := &e.stripes[i]
		next.bytes += st.shard.Freeze()
		c.ticket = max(c.ticket, st.logged)
	}
	for _, db := range append(e.liveDatabases(), c.emptied...) {
		if db.untouched() {
			continue
		}
		if db.id == 0 {
			c.lastID++
			db.id = c.lastID
		}
		next.databases = append(next.databases, cutDatabase{id: db.id, db: db, number: db.number})
		if db.number == retired {
			next.pages.FreeDatabase(db.id)
		}
		for i := range db.parts {
			p := &db.parts[i]
			p.cut, p.now.outdated = p.now, nil
			next.records += p.index.AtMost(memtier.Frozen)
			next.unsettled += p.index.AtMost(memtier.Unsettled)
		}
	}
	for _, id := range c.dropped {
		next.databases = append(next.databases, cutDatabase{id: id})
	}
	slices.SortFunc(next.databases, func(a, b cutDatabase) int { return cmp.Compare(a.id, b.id) })
	next.lastID, c.dropped, c.emptied, c.pending, c.replayed = c.lastID, nil, nil, next, false
	c.pages.Store(next.pages)
	c.frozenBytes.Store(next.bytes)
	e.pressure.cut()
	return nil
}

func (e *Engine) changedSinceCut() bool {
	c := &e.checkpoints
	changed := c.replayed || e.pages.HasFreed()
	e.eachStripe(func(st *stripe) { changed = changed || st.logged > c.ticket })
	if !changed {
		// Sessions publish a moment after they write, which may be after the cut.
		e.pressure.cut()
	}
	return changed
}

// finishCut writes the pending cut, if there is one.
func (e *Engine) finishCut() error {
	c := &e.checkpoints
	done := c.pending
	if done == nil {
		return nil
	}
	if err := e.writeCut(done); err != nil {
		return err
	}
	c.pending = nil
	c.pages.Store(nil)
	done.pages.Committed()

	generation, live := e.disk.Generation(), totals{}
	e.eachStripe(func(st *stripe) { st.cleaned = generation })
	e.eachPart(done.written(), func(_ *stripe, p *part, from memtier.Cursor) memtier.Cursor {
		p.cut.outdated = nil
		return p.index.Clean(from)
	})
	for i := range done.databases {
		switch d := &done.databases[i]; {
		case d.live():
			d.db.noteDeadlines(d.totals.Indexed > 0, d.earliest)
			live.add(d.totals)
		case d.db != nil:
			e.free(d.db)
		}
	}
	c.frozenBytes.Store(0)
	c.liveBytes.Store(live.Bytes)
	c.livePageBytes.Store(live.PageBytes)
	c.finishedAt.Store(time.Now().UnixMilli())
	c.count.Add(1)
	e.pressure.allow(idleAllowance)
	if err := e.log.Trim(done.position); err != nil {
		e.options.Logger.Warn("Old log segments stay until the next checkpoint", "error", err)
	}
	return nil
}
