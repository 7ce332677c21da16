package disktier

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// New pages have higher numbers than all others, so their tables go straight to the last
// level, and are rewritten only by CompactPages.

// PageTable describes a table of pages.
type PageTable struct {
	First, Last uint64 // numbers
	Bytes       int64
	// Pages is -1 for a moment after the table is made, and Deletions 0.
	Pages, Deletions int64
}

func pageTableOf(info *pebble.SSTableInfo) PageTable {
	stats := &info.TableStats
	t := PageTable{
		First: uint64(rankOfKey(info.Smallest.UserKey)), Last: uint64(rankOfKey(info.Largest.UserKey)),
		Bytes: int64(info.Size), Pages: int64(stats.NumEntries - stats.NumDeletions), Deletions: int64(stats.NumDeletions),
	}
	if stats.NumEntries == 0 {
		t.Pages = -1
	}
	return t
}

// CompactPages gives back the space of the deleted pages from one number to another.
func (s *Store) CompactPages(ctx context.Context, first, last uint64) error {
	err := s.db.Compact(ctx, appendNumbered(nil, familyPage, first), append(appendNumbered(nil, familyPage, last), 0), false)
	return errors.Join(err, s.refresh())
}

// EachPage visits the numbers of all pages in order, until visit returns false.
func (s *Store) EachPage(visit func(number uint64) bool) error {
	return s.eachNumbered(familyPage, func(number uint64, _ []byte) bool { return visit(number) })
}

// EachFreed visits the records of freed pages in order, until visit returns false. A
// record is valid during its visit.
func (s *Store) EachFreed(visit func(number uint64, record []byte) bool) error {
	return s.eachNumbered(familyFreed, visit)
}

func (s *Store) eachNumbered(family byte, visit func(number uint64, value []byte) bool) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{family}, UpperBound: []byte{family + 1}})
	if err != nil {
		return err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		var value []byte
		if value, err = it.ValueAndErr(); len(it.Key()) != numberedKeyLen {
			err = errBadRecord
		}
		if err == nil && !visit(binary.BigEndian.Uint64(it.Key()[1:]), value) {
			break
		}
	}
	return errors.Join(err, it.Close())
}
