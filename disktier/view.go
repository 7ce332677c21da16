package disktier

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/cockroachdb/pebble/v2"
)

// view is Pebble's tables of heads and pages at one moment. It does not keep Pebble from
// deleting them: a table that is open stays readable, and for one that is gone a
// look-up moves on to a newer view.
type view struct {
	// Each run is in key order without overlaps. For heads the newest run comes first.
	// A page is written once, so there the last level does, which has nearly all.
	heads, pages [][]*table
	users        int // guarded by Store.viewMu
}

func (v *view) tables() []*table {
	return append(slices.Concat(v.heads...), slices.Concat(v.pages...)...)
}

var errVirtualTable = errors.New("the disk tier has a virtual table, which look-ups cannot read")

func (s *Store) acquireView() *view {
	s.viewMu.Lock()
	defer s.viewMu.Unlock()
	s.view.users++
	return s.view
}

func (s *Store) releaseView(v *view) {
	var unused []*table
	s.viewMu.Lock()
	if v.users--; v.users == 0 {
		for _, t := range v.tables() {
			if t.views--; t.views == 0 {
				unused = append(unused, t)
			}
		}
	}
	s.viewMu.Unlock()
	if len(unused) > 0 {
		// The last close of a deleted file frees its blocks, which takes a while.
		s.background.Go(func() {
			for _, t := range unused {
				t.close()
			}
		})
	}
}

func (s *Store) publishView(next *view) {
	s.viewMu.Lock()
	for _, t := range next.tables() {
		t.views++
	}
	old := s.view
	s.view, next.users = next, 1
	s.viewMu.Unlock()
	s.releaseView(old)
}

// refresh brings the view and the shape up to date.
func (s *Store) refresh() error {
	s.refreshMu.Lock()
	defer s.refreshMu.Unlock()
	levels, err := s.db.SSTables()
	if err != nil {
		return err
	}
	tables := map[uint64]*table{}
	var claims []claim
	runsOf := func(family byte) (all [][]*table) {
		for level, infos := range levels {
			var runs [][]*table
			for i := range infos {
				info := &infos[i]
				if info.Smallest.UserKey[0] != family {
					continue
				}
				if info.Virtual {
					err = errVirtualTable
				}
				t := s.tableOf(info)
				tables[uint64(info.FileNum)] = t
				claims = append(claims, claimOf(t, info, level))
				// Level 0 is listed from old to new, and may overlap itself.
				if n := len(runs); n == 0 || level == 0 && t.first <= runs[n-1][len(runs[n-1])-1].last {
					runs = append(runs, nil)
				}
				runs[len(runs)-1] = append(runs[len(runs)-1], t)
			}
			slices.Reverse(runs)
			all = append(all, runs...)
		}
		return all
	}
	next := &view{heads: runsOf(familyHead), pages: runsOf(familyPage)}
	if err != nil {
		return err
	}
	slices.Reverse(next.pages)
	shape := shapeOf(levels)
	shape.SummaryBytes = allot(claims, s.summaryLimit.Load())
	s.tables = tables
	s.shape.Store(shape)
	s.publishView(next)
	return nil
}

func (s *Store) tableOf(info *pebble.SSTableInfo) *table {
	if t := s.tables[uint64(info.FileNum)]; t != nil {
		return t
	}
	return &table{
		path:  s.fs.PathJoin(s.dir, fmt.Sprintf("%06d.sst", uint64(info.FileNum))),
		first: rankOfKey(info.Smallest.UserKey), last: rankOfKey(info.Largest.UserKey),
	}
}

const lastLevel = 6

// claim is the memory that a table's summary would take.
type claim struct {
	table          *table
	filter, fences int64
	level          int
}

func claimOf(t *table, info *pebble.SSTableInfo, level int) claim {
	stats := &info.TableStats
	entries, raw := int64(stats.NumEntries), int64(stats.RawKeySize+stats.RawValueSize)
	if entries == 0 { // Pebble has yet to load them
		entries, raw = int64(info.Size)/32, int64(info.Size)*2
	}
	bits := int64(upperFilterBits)
	if level == lastLevel {
		bits = filterBits
	}
	if info.Smallest.UserKey[0] == familyPage {
		bits = 0
	}
	return claim{t, entries * bits / 8, min(raw/(blockSize*3/4), entries) * int64(unsafe.Sizeof(fence{})), level}
}

// allot spends the limit on what saves most reads for its size, and returns how much
// it spent. Each level's filters save one read of a look-up, and the last level's only
// for absent keys.
func allot(claims []claim, limit int64) (spent int64) {
	details := make([]detail, len(claims))
	grant := func(d detail, cost func(*claim) (int64, bool)) {
		for i := range claims {
			if n, ok := cost(&claims[i]); ok && spent+n <= limit {
				details[i] |= d
				spent += n
			}
		}
	}
	grant(withFilter, func(c *claim) (int64, bool) { return c.filter, c.filter > 0 && c.level == 0 })
	grant(withDataFences, func(c *claim) (int64, bool) { return c.fences, true })
	grant(withFilter, func(c *claim) (int64, bool) { return c.filter, c.filter > 0 && c.level > 0 })
	for i := range claims {
		claims[i].table.want(details[i])
	}
	return spent
}
