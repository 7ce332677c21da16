package disktier

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Level 0 is compacted from compactAtSublevels deep. Each sublevel costs every cold
// look-up a filter probe, so checkpoints should slow down as Backlog passes zero.
const (
	compactAtSublevels = 10
	slowAtSublevels    = 16
	stopAtSublevels    = 28
)

// Shape describes the tables, as of a moment ago.
type Shape struct {
	// These three leave out the pages.
	Bytes      int64 // on disk
	UpperBytes int64 // of those, above the last level
	RawBytes   int64 // before compression, old versions and tombstones included

	PageBytes  int64       // on disk
	PageTables []PageTable // by first number
	Sublevels  int
	// The memory allotted to filters and indexes for look-ups.
	SummaryBytes int64
}

// Backlog is 0 while compactions keep up, and 1 or more when checkpoints must wait.
func (s *Shape) Backlog() float64 {
	return float64(max(s.Sublevels-slowAtSublevels, 0)) / (stopAtSublevels - slowAtSublevels)
}

// Shape is one atomic load.
func (s *Store) Shape() *Shape { return s.shape.Load() }

// noteChange may be called with Pebble's mutex held.
func (s *Store) noteChange() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// watch keeps the view and the shape current. It also looks unasked, because Pebble
// loads the statistics of a table without a word.
func (s *Store) watch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-time.After(time.Second):
		}
		if err := s.refresh(); err != nil {
			s.backgroundError(err)
		}
	}
}

// depth returns the most tables that overlap at one key. That is what Pebble compacts by. Its
// own count of sublevels can be higher, and waiting for that to fall could take for ever.
func depth(tables []pebble.SSTableInfo) (most int) {
	for i := range tables {
		key, n := tables[i].Smallest.UserKey, 0
		for j := range tables {
			order := bytes.Compare(key, tables[j].Largest.UserKey)
			if (order < 0 || order == 0 && !tables[j].Largest.IsExclusiveSentinel()) && bytes.Compare(tables[j].Smallest.UserKey, key) <= 0 {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}

func shapeOf(levels [][]pebble.SSTableInfo) *Shape {
	shape := &Shape{Sublevels: depth(levels[0])}
	for level, tables := range levels {
		for i := range tables {
			size, stats := int64(tables[i].Size), &tables[i].TableStats
			if tables[i].Smallest.UserKey[0] == familyPage {
				shape.PageBytes += size
				shape.PageTables = append(shape.PageTables, pageTableOf(&tables[i]))
				continue
			}
			shape.Bytes += size
			shape.RawBytes += int64(stats.RawKeySize + stats.RawValueSize)
			if level < lastLevel {
				shape.UpperBytes += size
			}
		}
	}
	slices.SortFunc(shape.PageTables, func(a, b PageTable) int { return cmp.Compare(a.First, b.First) })
	return shape
}

// SetSummaryLimit bounds Shape.SummaryBytes. Below what the tables ask for, look-ups
// need more reads.
func (s *Store) SetSummaryLimit(n int64) {
	if s.summaryLimit.Swap(n) != n {
		s.noteChange()
	}
}

// BlockReads counts the reads of table files that look-ups and scans have made.
func (s *Store) BlockReads() uint64 { return s.fs.reads.Load() }

// DirectIO reports whether look-ups bypass the page cache.
func (s *Store) DirectIO() bool { return s.reads.direct.Load() }

// Compact merges the tables, other than those of pages, from the key `from` on into the last level, which gives
// back the space of deleted and overwritten data. It does one step of bounded size,
// and returns where to go on, or nil at the end. Start from nil.
func (s *Store) Compact(ctx context.Context, from []byte) (next []byte, err error) {
	const stepBytes = 64 << 20
	levels, err := s.db.SSTables()
	if err != nil {
		return nil, err
	}
	if from == nil {
		from = []byte{familyFreed}
	}
	end, size := []byte{familyDeadline + 1}, uint64(0)
	for _, table := range levels[lastLevel] {
		if bytes.Compare(table.Largest.UserKey, from) <= 0 || table.Largest.UserKey[0] == familyPage {
			continue
		}
		if size += table.Size; size >= stepBytes {
			end = bytes.Clone(table.Largest.UserKey)
			// The bounds are inclusive; the table that holds this one is done.
			next = append(bytes.Clone(end), 0)
			break
		}
	}
	err = s.db.Compact(ctx, from, end, false)
	return next, errors.Join(err, s.refresh())
}

// iterOptions bounds an iterator to one database of a family.
func iterOptions(family byte, db DatabaseID) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: appendDatabase(nil, family, db), UpperBound: appendDatabase(nil, family, db+1)}
}
