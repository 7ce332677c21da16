package pages

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"terrace/disktier"
	"terrace/engine/tree"
	"terrace/engine/value"
)

// A freed page's way: each checkpoint lists what was freed before its cut, in a record
// under the cut's number. Once no reader can need them, the record's links are followed,
// and the pages that they stand for join the dead set, which is record 0. They leave
// that when they are deleted. Each move is one atomic write.
const deadRecord = 0

var errBadFreed = errors.New("malformed record of freed pages")

// freedRecord is stored as uvarints: the number of databases, their IDs, and the links.
type freedRecord struct {
	databases []disktier.DatabaseID
	walk
	// The first database's heads are done up to this hash.
	doneTo uint64
}

func (r *freedRecord) empty() bool { return len(r.databases) == 0 && len(r.links) == 0 }

func (r *freedRecord) encode() []byte {
	b := binary.AppendUvarint(nil, uint64(len(r.databases)))
	for _, id := range r.databases {
		b = binary.AppendUvarint(b, uint64(id))
	}
	for _, link := range slices.Concat(r.links, r.spared) {
		b = binary.AppendUvarint(b, uint64(link))
	}
	return b
}

func decodeFreed(b []byte) (r freedRecord, err error) {
	var databases uint64
	for first := true; len(b) > 0; first = false {
		n, length := binary.Uvarint(b)
		switch {
		case length <= 0:
			return r, errBadFreed
		case first:
			databases = n
		case uint64(len(r.databases)) < databases:
			r.databases = append(r.databases, disktier.DatabaseID(n))
		default:
			r.links = append(r.links, tree.Link(n))
		}
		b = b[length:]
	}
	return r, nil
}

// eachRecord visits the records other than the dead set, until visit returns false.
func (s *Store) eachRecord(visit func(number uint64, r *freedRecord) (bool, error)) (err error) {
	readErr := s.options.Disk.EachFreed(func(number uint64, b []byte) (more bool) {
		if number == deadRecord {
			return true
		}
		var r freedRecord
		if r, err = decodeFreed(b); err == nil {
			more, err = visit(number, &r)
		}
		return more && err == nil
	})
	return errors.Join(err, readErr)
}

// takeHeads moves the links of some heads of the record's first database into the
// record, and drops the database from it after the last.
func (s *Store) takeHeads(r *freedRecord) (heads int, err error) {
	const headsPerStep = 1 << 16
	cursor, err := s.options.Disk.Cursor(r.databases[0])
	if err != nil {
		return 0, err
	}
	defer cursor.Close()
	for ok := cursor.Seek(r.doneTo); ok; ok = cursor.Next() {
		if heads >= headsPerStep && cursor.Hash != r.doneTo {
			r.doneTo = cursor.Hash
			return heads, nil
		}
		h := value.Head{Kind: value.Kind(cursor.Head.Kind), Value: cursor.Head.Value}
		heads, r.doneTo, r.links = heads+1, cursor.Hash, h.AppendLinks(r.links)
	}
	r.databases, r.doneTo = r.databases[1:], 0
	return heads, cursor.Err()
}

// follow visits the pages that a record stands for, and takes them off it, until it has
// done so much work. It returns what is left of that.
func (s *Store) follow(r *freedRecord, work int, visit func(tree.PageID)) (left int, err error) {
	for !r.empty() && work > 0 && err == nil {
		if len(r.links) > 0 {
			err = s.step(&r.walk, false, func(id tree.PageID, _ *tree.Page) { visit(id); work-- })
		} else {
			var heads int
			heads, err = s.takeHeads(r)
			work -= heads
		}
		err = errors.Join(err, s.running.Err())
	}
	return work, err
}

// recover reads the dead set, and frees the pages from the checkpoint's next number on,
// which replay makes anew. It returns a number that is not in use.
func (s *Store) recover(next tree.PageID) (_ tree.PageID, err error) {
	dead := roaring64.New()
	readErr := s.options.Disk.EachFreed(func(number uint64, b []byte) bool {
		if number == deadRecord {
			err = dead.UnmarshalBinary(b)
		}
		return false
	})
	if err = errors.Join(err, readErr); err != nil {
		return 0, fmt.Errorf("reading the list of dead pages: %w", err)
	}
	s.reclaimer.setDead(dead)
	s.reclaimer.listed.Store(true)

	for _, t := range s.options.Disk.Shape().PageTables {
		for next = max(next, tree.PageID(t.First)); next <= tree.PageID(t.Last); next++ {
			s.lanes[0].freed = append(s.lanes[0].freed, tree.LinkTo(next))
		}
	}
	return next, nil
}
