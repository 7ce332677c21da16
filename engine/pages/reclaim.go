package pages

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"terrace/disktier"
	"terrace/engine/tree"
)

// reclaimer is the state of winning back the space of freed pages.
type reclaimer struct {
	mu        sync.Mutex // held for a whole step
	dead      *roaring64.Bitmap
	deadCount atomic.Uint64
	// listed is set when there may be records to follow.
	listed atomic.Bool
	// Unless compacted is set, deleted pages may be waiting for a compaction that was cut short.
	compacted bool
	twice     atomic.Uint64 // a page that was freed twice
}

func (r *reclaimer) setDead(dead *roaring64.Bitmap) {
	r.dead = dead
	r.deadCount.Store(dead.GetCardinality())
}

func (s *Store) reclaimLoop() {
	const tick, retryAfter = 250 * time.Millisecond, 5 * time.Second
	failing := false
	for more := false; more && s.running.Err() == nil || s.sleep(tick); {
		var err error
		if more, err = s.reclaim(); err != nil && s.running.Err() == nil {
			if !failing {
				s.options.Logger.Error("Cannot reclaim freed pages; it will be tried again", "error", err)
			}
			more = false
			s.sleep(retryAfter)
		}
		failing = err != nil
	}
}

// reclaim does a step of each job, and reports whether there is more to do.
func (s *Store) reclaim() (more bool, err error) {
	r := &s.reclaimer
	r.mu.Lock()
	defer r.mu.Unlock()
	var followErr error
	if r.listed.Swap(false) {
		var left bool
		if left, more, followErr = s.followRecords(); left || followErr != nil {
			r.listed.Store(true)
		}
	}
	deleted, err := s.deleteDead()
	return more || deleted, cmp.Or(followErr, err)
}

// followRecords moves freed pages into the dead set. It reports whether records are
// left, and whether it could go on with them now.
func (s *Store) followRecords() (left, more bool, err error) {
	const workPerStep = 1 << 20
	type dropped struct {
		db     disktier.DatabaseID
		before uint64 // 0: all
	}
	dead, work := s.reclaimer.dead.Clone(), workPerStep
	var done []uint64
	var rest []byte // of the last of those
	var drops []dropped
	err = s.eachRecord(func(number uint64, r *freedRecord) (bool, error) {
		if left = s.isPinned(number); left {
			return false, nil
		}
		databases := r.databases
		var err error
		work, err = s.follow(r, work, func(id tree.PageID) {
			if !dead.CheckedAdd(uint64(id)) {
				s.freedTwice(id)
			}
			s.cache.Del(uint64(id))
		})
		for _, db := range databases[:len(databases)-len(r.databases)] {
			drops = append(drops, dropped{db: db})
		}
		if r.doneTo != 0 {
			drops = append(drops, dropped{r.databases[0], r.doneTo})
		}
		if done = append(done, number); !r.empty() {
			rest = r.encode()
		}
		left, more = work <= 0, work <= 0
		return work > 0, err
	})
	if err != nil || len(done) == 0 {
		return left, false, err
	}

	out := s.options.Disk.NewCheckpoint()
	slices.SortFunc(drops, func(a, b dropped) int { return cmp.Compare(a.db, b.db) })
	for _, d := range drops {
		if d.before == 0 {
			out.DropHeads(d.db)
		} else {
			out.DropHeadsBefore(d.db, d.before)
		}
	}
	putDead(out, dead)
	for _, number := range done[:len(done)-1] {
		out.PutFreed(number, nil)
	}
	out.PutFreed(done[len(done)-1], rest)
	return left, more, s.commitDead(out, dead)
}

// freedTwice is for a broken invariant. Deleting a page twice does no harm of its own.
func (s *Store) freedTwice(id tree.PageID) {
	if s.reclaimer.twice.Swap(uint64(id)) == 0 {
		s.options.Logger.Error("A page was freed twice; TIER CHECK tells whether any value is damaged", "page", id)
	}
}

func putDead(out *disktier.Checkpoint, dead *roaring64.Bitmap) {
	dead.RunOptimize()
	b, err := dead.MarshalBinary()
	out.Fail(err)
	out.PutFreed(deadRecord, b)
}

func (s *Store) commitDead(out *disktier.Checkpoint, dead *roaring64.Bitmap) error {
	if err := out.Commit(); err != nil {
		return err
	}
	s.reclaimer.setDead(dead)
	return nil
}

// A stretch is some neighbouring tables, with all the numbers up to the next stretch.
// Deleting any of its pages means rewriting the others.
type stretch struct {
	first, last uint64
	tables      int
	bytes       int64
	pages, dead int64
	unknown     bool
}

func (t *stretch) deadShare() float64 { return float64(t.dead) / float64(max(t.pages, 1)) }

func (s *Store) stretches() []stretch {
	const stretchBytes = 8 << 20
	all := []stretch{{}}
	var reach uint64
	for _, table := range s.options.Disk.Shape().PageTables {
		if last := &all[len(all)-1]; last.bytes >= stretchBytes && table.First > reach {
			last.last = table.First - 1
			all = append(all, stretch{first: table.First})
		}
		t := &all[len(all)-1]
		t.tables, t.bytes, t.pages = t.tables+1, t.bytes+table.Bytes, t.pages+table.Pages
		t.unknown, reach = t.unknown || table.Pages < 0, max(reach, table.Last)
	}
	all[len(all)-1].last = math.MaxUint64 - 1
	var before uint64
	for i := range all {
		upTo := s.reclaimer.dead.Rank(all[i].last)
		all[i].dead, before = int64(upTo-before), upTo
	}
	return all
}

// deleteDead deletes the dead pages of the stretch that has most, if that is worth it.
func (s *Store) deleteDead() (deleted bool, err error) {
	// Under load, a page is rewritten for every two that go; at rest, up to nine for one.
	const busyShare, quietShare, minBusyBytes, manyTables = 0.67, 0.1, 4 << 20, 16
	r, disk := &s.reclaimer, s.options.Disk
	if !r.compacted {
		if err := disk.CompactPages(s.running, 0, math.MaxUint64); err != nil {
			return false, err
		}
		r.compacted = true
	}
	if r.dead.IsEmpty() {
		return false, nil
	}
	quiet := s.options.Quiet()
	due := slices.DeleteFunc(s.stretches(), func(t stretch) bool {
		worthwhile := t.deadShare() >= busyShare && t.bytes >= minBusyBytes || quiet && t.deadShare() >= quietShare
		return t.unknown || t.dead == 0 || !worthwhile && t.tables < manyTables
	})
	if len(due) == 0 {
		return false, nil
	}
	t := slices.MaxFunc(due, func(a, b stretch) int { return cmp.Compare(a.deadShare(), b.deadShare()) })

	out, dead := disk.NewCheckpoint(), r.dead.Clone()
	dead.RemoveRange(t.first, t.last+1)
	putDead(out, dead)
	numbers := r.dead.Iterator()
	numbers.AdvanceIfNeeded(t.first)
	for range t.dead {
		out.DeletePage(numbers.Next())
	}
	if err := s.commitDead(out, dead); err != nil {
		return false, err
	}
	s.counters.reclaimed.Add(uint64(t.dead))
	err = disk.CompactPages(s.running, t.first, t.last)
	r.compacted = err == nil
	return true, err
}
