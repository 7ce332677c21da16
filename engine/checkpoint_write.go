package engine

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"terrace/disktier"
	"terrace/memtier"
)

// cutWriter writes one cut, and paces the writers by its progress.
type cutWriter struct {
	engine *Engine
	out    *disktier.Checkpoint
	// Work is in rough nanoseconds.
	work     int64
	done     atomic.Int64
	pausedAt time.Time
}

const (
	workPerLookup = 3000
	workPerRecord = 600
	workPerByte   = 3
)

// writeCut makes the disk tier hold exactly the cut. It can be repeated after a failure.
func (e *Engine) writeCut(c *cut) error {
	w := &cutWriter{engine: e, out: e.disk.NewCheckpoint()}
	w.work = 1 + int64(c.unsettled)*workPerLookup + int64(c.records)*workPerRecord + c.bytes*workPerByte
	w.advance(0)
	// The disk tier must never be ahead of what a power cut leaves of the log.
	synced := make(chan error, 1)
	go func() { synced <- e.log.SyncTo(c.position) }()

	w.out.Fail(e.settle(c.live(), memtier.FrozenUnsettled, func(keys int) { w.advance(int64(keys) * workPerLookup) }))
	w.pausedAt = time.Now()
	added := make([][]disktier.Deadline, len(c.databases))
	for i := range c.databases {
		added[i] = w.writeHeads(&c.databases[i])
	}
	w.out.Describe(e.describe(c))
	for i := range c.databases {
		w.writeDeadlines(&c.databases[i], added[i])
	}
	w.out.Fail(<-synced)
	w.out.Fail(w.awaitCompactions())
	return w.out.Commit()
}

func (w *cutWriter) advance(work int64) {
	progress := min(float64(w.done.Add(work))/float64(w.work), 1)
	w.engine.pressure.allow(startAllowance + (endAllowance-startAllowance)*progress)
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
	d.totals = d.db.opened
	var records copies
	for i := range d.db.parts {
		st, p := &e.stripes[i], &d.db.parts[i]
		for at := memtier.Cursor(0); at != memtier.End && w.out.Err() == nil; {
			records.reset()
			st.mu.Lock()
			if at == 0 {
				d.totals.add(p.cut.totals)
			}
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
		w.out.Put(db, item.hash, records.key(item), head.onDisk())
		if head.ExpireAt != 0 {
			deadlines = append(deadlines, disktier.Deadline{At: head.ExpireAt, Hash: item.hash})
		}
	}
	w.advance(int64(len(records.items))*workPerRecord + int64(len(records.bytes))*workPerByte)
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
	if d.db == nil {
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
