package pages

import (
	"errors"
	"fmt"
	"iter"
	"math"

	"terrace/engine/tree"
	"terrace/engine/value"
)

// Check verifies that each page on disk, up to the last checkpoint's, is in exactly one
// value or is freed exactly once, and that the values' trees are sound. heads yields that
// checkpoint's heads. No other checkpoint may be made meanwhile.
func (s *Store) Check(saved State, heads iter.Seq2[value.Head, error]) (inUse, freed uint64, err error) {
	r := &s.reclaimer
	r.mu.Lock()
	defer r.mu.Unlock()
	if id := r.twice.Load(); id != 0 {
		return 0, 0, fmt.Errorf("page %d was freed twice", id)
	}
	known := r.dead.Clone()
	var twice error
	claim := func(id tree.PageID) error {
		if !known.CheckedAdd(uint64(id)) {
			twice = fmt.Errorf("page %d has two owners, or is freed and still in use", id)
		}
		return twice
	}
	err = s.eachRecord(func(_ uint64, record *freedRecord) (bool, error) {
		_, err := s.follow(record, math.MaxInt, func(id tree.PageID) { _ = claim(id) })
		return true, errors.Join(err, twice)
	})
	if err != nil {
		return 0, 0, err
	}
	unused := known.Clone()

	txn := tree.NewTxn(s.NewAccess(func() bool { return false }))
	for h, err := range heads {
		for root := range h.Roots() {
			t := txn.Open(root)
			err = errors.Join(err, t.Check(claim))
		}
		if err != nil {
			return 0, 0, err
		}
	}
	inUse, freed = known.GetCardinality()-unused.GetCardinality(), unused.GetCardinality()

	// The cache may have stood in for a page that the disk lacks.
	var leaked error
	err = s.options.Disk.EachPage(func(number uint64) bool {
		if number >= uint64(saved.Next) {
			return false
		}
		if !known.CheckedRemove(number) {
			leaked = fmt.Errorf("page %d belongs to no value, and is not freed", number)
		}
		return leaked == nil
	})
	if known.AndNot(unused); err == nil && leaked == nil && !known.IsEmpty() {
		err = errLost(tree.PageID(known.Minimum()))
	}
	return inUse, freed, errors.Join(err, leaked)
}
