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
			if !more {
				s.sleep(retryAfter)
			}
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
		if more, followErr = s.followRecords(); more || followErr != nil {
			r.listed.Store(true)
		}
	}
	deleted, err := s.deleteDead()
	return more && followErr == nil || deleted, cmp.Or(followErr, err)
}

// followed is what has become of some records.
type followed struct {
	dead    *roaring64.Bitmap
	numbers []uint64
	rests   [][]byte // nil for a record that is done
	drops   []dropped
}

// dropped is the heads of a flushed database that are no longer needed.
type dropped struct {
	db     disktier.DatabaseID
	before uint64 // a hash; 0 for all
}

// followRecords moves freed pages into the dead set, and reports whether it should go on.
// A record that cannot be followed stays, and does not hold up the others.
func (s *Store) followRecords() (more bool, err error) {
	const workPerStep = 1 << 20
	f, work := followed{dead: s.reclaimer.dead.Clone()}, workPerStep
	var failure error
	err = s.eachRecord(func(number uint64, r *freedRecord) (bool, error) {
		left, err := s.followRecord(&f, number, r, work)
		work, failure = left, cmp.Or(failure, err)
		return work > 0, s.running.Err()
	})
	if err != nil || len(f.numbers) == 0 {
		return false, cmp.Or(err, failure)
	}

	out := s.options.Disk.NewCheckpoint()
	slices.SortFunc(f.drops, func(a, b dropped) int { return cmp.Compare(a.db, b.db) })
	for _, d := range f.drops {
		if d.before == 0 {
			out.DropHeads(d.db)
		} else {
			out.DropHeadsBefore(d.db, d.before)
		}
	}
	putDead(out, f.dead)
	for i, number := range f.numbers {
		out.PutFreed(number, f.rests[i])
	}
	return work <= 0, cmp.Or(s.commitDead(out, f.dead), failure)
}

func (s *Store) followRecord(f *followed, number uint64, r *freedRecord, work int) (left int, err error) {
	databases, found := r.databases, roaring64.New()
	r.spareBefore = s.pinnedBefore(number)
	left, err = s.follow(r, work, func(id tree.PageID) {
		if !found.CheckedAdd(uint64(id)) || f.dead.Contains(uint64(id)) {
			s.freedTwice(id)
		}
		s.cache.remove(id)
	})
	if err != nil || left == work && len(databases) == 0 {
		return work, err
	}
	f.dead.Or(found)
	for _, db := range databases[:len(databases)-len(r.databases)] {
		f.drops = append(f.drops, dropped{db: db})
	}
	if r.doneTo != 0 {
		f.drops = append(f.drops, dropped{r.databases[0], r.doneTo})
	}
	var rest []byte
	if !r.empty() || len(r.spared) > 0 {
		rest = r.encode()
	}
	f.numbers, f.rests = append(f.numbers, number), append(f.rests, rest)
	return left, nil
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
	// A long command tells of its writes only when it ends.
	quiet := s.options.Quiet() && time.Since(time.UnixMilli(s.writer.wroteAt.Load())) > time.Second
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
	return err == nil, err
}
