package engine

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"terrace/disktier"
	"terrace/memtier"
)

// cutWriter writes one cut, and paces the writers by its progress.
type cutWriter struct {
	engine            *Engine
	out               *disktier.Checkpoint
	settling, writing progress
	pausedAt          time.Time
}

type progress struct {
	total int64
	done  atomic.Int64
}

func (p *progress) share() float64 { return min(float64(p.done.Load()+1)/float64(p.total+1), 1) }

// writingWork counts a record as dear as 200 bytes.
func writingWork(records int, bytes int64) int64 { return int64(records)*200 + bytes }

// writeCut makes the disk tier hold exactly the cut. It can be repeated after a failure.
func (e *Engine) writeCut(c *cut) error {
	w := &cutWriter{engine: e, out: e.disk.NewCheckpoint(), pausedAt: time.Now()}
	w.settling.total, w.writing.total = int64(c.unsettled), writingWork(c.records, c.bytes)
	w.advance(&w.writing, 0)
	var beside errgroup.Group
	// The disk tier must never be ahead of what a power cut leaves of the log.
	beside.Go(func() error { return e.log.SyncTo(c.position) })
	beside.Go(c.pages.WritePages)
	// Settling waits for the disk while writing needs the processor, so they overlap well.
	beside.Go(func() error {
		defer w.advance(&w.settling, w.settling.total) // someone counting keys may have done a part
		return e.settle(c.written(), memtier.FrozenUnsettled, func(keys int) { w.advance(&w.settling, int64(keys)) })
	})
	added := make([][]disktier.Deadline, len(c.databases))
	for i := range c.databases {
		added[i] = w.writeHeads(&c.databases[i])
	}
	w.advance(&w.writing, w.writing.total)
	w.out.Fail(beside.Wait())

	for i := range c.databases {
		if d := &c.databases[i]; d.db != nil {
			d.totals = d.db.opened
			e.eachStripe(func(st *stripe) { d.totals.add(d.db.parts[st.number].cut.totals) })
		}
	}
	c.pages.WriteFreed(w.out)
	w.out.Describe(e.describe(c))
	for i := range c.databases {
		w.writeDeadlines(&c.databases[i], added[i])
	}
	w.out.Fail(w.awaitCompactions())
	return w.out.Commit()
}

// advance lets in as many writes as the slower of the two jobs allows.
func (w *cutWriter) advance(job *progress, work int64) {
	job.done.Add(work)
	w.engine.pressure.allow(startAllowance + (endAllowance-startAllowance)*min(w.settling.share(), w.writing.share()))
}

// yieldToCompactions slows the checkpoint, and with it the writers, the more the
// further compactions are behind.
func (w *cutWriter) yieldToCompactions() {
	const maxSlowdown = 6
	worked := time.Since(w.pausedAt)
	if worked < time.Millisecond {
		return
	}
	if backlog := min(w.engine.disk.Shape().Backlog(), 1); backlog > 0 {
		w.engine.sleep(time.Duration(float64(min(worked, 5*time.Millisecond)) * backlog * maxSlowdown))
	}
	w.pausedAt = time.Now()
}

func (w *cutWriter) awaitCompactions() error {
	e := w.engine
	for w.out.Err() == nil && e.disk.Shape().Backlog() >= 1 && e.sleep(5*time.Millisecond) {
		if err := e.disk.Err(); err != nil {
			return err
		}
	}
	return nil
}

// writeHeads returns the deadlines of the heads that it wrote.
func (w *cutWriter) writeHeads(d *cutDatabase) (deadlines []disktier.Deadline) {
	const bytesPerStep = 64 << 10
	if d.db == nil {
		w.out.DropHeads(d.id)
		return nil
	}
	e := w.engine
	var records copies
	for i := range d.db.parts {
		st, p := &e.stripes[i], &d.db.parts[i]
		for at := memtier.Cursor(0); at != memtier.End && w.out.Err() == nil; {
			records.reset()
			st.mu.Lock()
			at = p.index.Walk(at, memtier.Frozen, func(entry *memtier.Entry) bool {
				records.add(0, entry)
				return len(records.bytes)+len(records.items)*64 < bytesPerStep
			})
			st.mu.Unlock()
			if len(records.items) > 0 {
				deadlines = w.writeRecords(d.id, &records, deadlines)
			}
		}
	}
	return deadlines
}

func (w *cutWriter) writeRecords(db disktier.DatabaseID, records *copies, deadlines []disktier.Deadline) []disktier.Deadline {
	for i := range records.items {
		item := &records.items[i]
		item.hash = w.engine.hash(records.key(item))
	}
	records.sort()
	for i := range records.items {
		item := &records.items[i]
		if item.tombstone {
			w.out.Delete(db, item.hash, records.key(item))
			continue
		}
		head := records.head(item)
		w.out.Put(db, item.hash, records.key(item), diskHeadOf(&head))
		if due := head.Due(); due != 0 {
			deadlines = append(deadlines, disktier.Deadline{At: due, Hash: item.hash})
		}
	}
	w.advance(&w.writing, writingWork(len(records.items), int64(len(records.bytes))))
	w.yieldToCompactions()
	return deadlines
}

func compareDeadlines(a, b disktier.Deadline) int {
	if a.At != b.At {
		return cmp.Compare(a.At, b.At)
	}
	return cmp.Compare(a.Hash, b.Hash)
}

// writeDeadlines updates the expiry index. A head that changed but kept its deadline
// is in both lists, and costs nothing.
func (w *cutWriter) writeDeadlines(d *cutDatabase, added []disktier.Deadline) {
	if !d.live() {
		w.out.DropDeadlines(d.id)
		return
	}
	var removed []disktier.Deadline
	w.engine.eachStripe(func(st *stripe) { removed = append(removed, d.db.parts[st.number].cut.outdated...) })
	slices.SortFunc(added, compareDeadlines)
	slices.SortFunc(removed, compareDeadlines)
	added, removed = slices.Compact(added), slices.Compact(removed)
	if d.earliest = math.MaxInt64; len(added) > 0 {
		d.earliest = added[0].At
	}
	for len(added) > 0 || len(removed) > 0 {
		switch {
		case len(removed) == 0 || len(added) > 0 && compareDeadlines(added[0], removed[0]) < 0:
			w.out.AddDeadline(d.id, added[0])
			added = added[1:]
		case len(added) > 0 && added[0] == removed[0]:
			added, removed = added[1:], removed[1:]
		default:
			w.out.RemoveDeadline(d.id, removed[0])
			removed = removed[1:]
		}
	}
}
