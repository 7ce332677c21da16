package engine

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"

	"terrace/disktier"
	"terrace/engine/value"
	"terrace/memtier"
)

const (
	// A cursor is the top bits of a hash, few enough to survive as a JavaScript number.
	cursorShift  = 64 - 53
	maxScanCount = 1 << 16
)

// view is a range of one database: entries copied from memory, over a cursor on the
// disk that was opened afterwards. In that order no key can slip between the two,
// since a record is on disk before it leaves memory, and stays there when it returns.
type view struct {
	memory      copies
	disk        *disktier.Cursor // nil if memory has every key
	first, last uint64           // hashes
	now         int64
}

func (v *view) close() {
	if v.disk != nil {
		v.disk.Close()
	}
}

// each visits the keys in order, until visit returns false. Deleted and expired keys
// are visited too, as not live, so that the caller can bound its work.
func (v *view) each(visit func(hash uint64, key []byte, kind value.Kind, live bool) bool) error {
	items, d := v.memory.items, v.disk
	onDisk := d != nil && d.Seek(v.first)
	for {
		if d != nil && d.Err() != nil {
			return d.Err()
		}
		onDisk = onDisk && d.Hash <= v.last
		order := -1 // memory's key comes first
		switch {
		case len(items) == 0 && !onDisk:
			return nil
		case len(items) == 0:
			order = +1
		case onDisk:
			order = cmp.Or(cmp.Compare(items[0].hash, d.Hash), bytes.Compare(v.memory.key(&items[0]), d.Key))
		}
		if order <= 0 {
			item := &items[0]
			if items = items[1:]; !visit(item.hash, v.memory.key(item), item.kind, !item.tombstone && !value.Passed(item.end, v.now)) {
				return nil
			}
		} else if head := headOfDisk(d.Head); !visit(d.Hash, d.Key, head.Kind, !expired(&head, v.now)) {
			return nil
		}
		if order >= 0 {
			onDisk = d.Next()
		}
	}
}

// Scan visits about count keys of the selected database, from the cursor on, and returns
// the next cursor, or 0 at the end. It promotes nothing. It needs the gate or no lock.
func (s *Session) Scan(cursor uint64, count int, visit func(key []byte, kind value.Kind)) (next uint64, err error) {
	if cursor > math.MaxUint64>>cursorShift {
		return 0, nil
	}
	count = min(count, maxScanCount)
	s.awaitTurns()
	v, err := s.viewFrom(cursor<<cursorShift, count)
	if err != nil {
		return 0, err
	}
	defer v.close()
	next = (v.last + 1) >> cursorShift
	var previous uint64
	err = v.each(func(hash uint64, key []byte, kind value.Kind, live bool) bool {
		at := hash >> cursorShift
		if count <= 0 && at != previous {
			next = at
			return false
		}
		if live {
			visit(key, kind)
		}
		count, previous = count-1, at
		return true
	})
	return next, err
}

// viewFrom makes the view reach until memory has given count entries.
func (s *Session) viewFrom(first uint64, count int) (*view, error) {
	e := s.engine
	v := &view{first: first, last: math.MaxUint64, now: s.Now()}
	var db *database
	var cold disktier.DatabaseID
	st := e.stripeOf(first)
	for at := st.shard.CursorAt(first); ; {
		s.visit(st, func(st *stripe) {
			if db == nil {
				db = e.database(s.db)
			}
			p := &db.parts[st.number]
			if !p.complete() {
				cold = db.id
			}
			at = p.index.Walk(at, memtier.Newest, func(entry *memtier.Entry) bool {
				if hash := e.hash(entry.Key); hash >= first {
					v.memory.addKey(hash, entry)
				}
				return len(v.memory.items) < count
			})
			s.observe(st)
		})
		if at == memtier.End {
			if st.number == len(e.stripes)-1 {
				break
			}
			st, at = &e.stripes[st.number+1], 0
		}
		if len(v.memory.items) >= count {
			v.last = uint64(st.number)<<e.stripeShift + st.shard.Offset(at) - 1
			break
		}
	}
	v.memory.sort()
	if cold == 0 {
		return v, nil
	}
	var err error
	v.disk, err = e.disk.Cursor(cold)
	return v, err
}

// Keys tells begin how many keys of the selected database match at one instant, and
// then visits them. visit may block: only what is not on disk is copied, and no lock
// is held, except by a unit.
func (s *Session) Keys(match func(key []byte) bool, begin func(n int), visit func(key []byte) error) error {
	v, err := s.viewAll(match)
	if err != nil {
		return err
	}
	defer v.close()
	n := 0
	err = v.each(func(_ uint64, key []byte, _ value.Kind, live bool) bool {
		if live && match(key) {
			n++
		}
		return true
	})
	if err != nil {
		return err
	}
	begin(n)
	var visitErr error
	err = v.each(func(_ uint64, key []byte, _ value.Kind, live bool) bool {
		if live && match(key) {
			visitErr = visit(key)
			n--
		}
		return visitErr == nil && n > 0
	})
	return cmp.Or(err, visitErr)
}

func (s *Session) viewAll(match func(key []byte) bool) (v *view, err error) {
	e := s.engine
	s.LockAll()
	v = &view{last: math.MaxUint64, now: s.Now()}
	db := e.database(s.db)
	for i := range db.parts {
		for at := memtier.Cursor(0); at != memtier.End; {
			at = db.parts[i].index.Walk(at, memtier.Unwritten, func(entry *memtier.Entry) bool {
				if match(entry.Key) {
					v.memory.addKey(e.hash(entry.Key), entry)
				}
				return true
			})
		}
	}
	if db.id != 0 {
		v.disk, err = e.disk.Cursor(db.id)
	}
	s.Unlock()
	v.memory.sort()
	return v, err
}

// RandomKey draws one of the keys that follow a random place. Drawing among several
// evens out the gaps between their hashes. It needs the gate or no lock.
func (s *Session) RandomKey() (key []byte, found bool, err error) {
	const among = 8
	seen := 0
	draw := func(k []byte, _ value.Kind) {
		if seen++; rand.IntN(seen) == 0 {
			key = append(key[:0], k...)
		}
	}
	start := rand.Uint64() >> cursorShift
	for cursor, wrapped := start, false; seen < among; {
		if cursor, err = s.Scan(cursor, among, draw); err != nil {
			return nil, false, err
		}
		if wrapped && (cursor == 0 || cursor >= start) {
			break
		}
		wrapped = wrapped || cursor == 0
	}
	return key, seen > 0, nil
}
