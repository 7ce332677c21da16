package disktier

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
)

// Cursor walks one database's heads by hash, then key, in a view that later
// checkpoints do not change. The fields hold the current head.
type Cursor struct {
	Hash uint64
	Key  []byte
	Head Head

	it  *pebble.Iterator
	db  DatabaseID
	err error
}

// Cursor returns a view of the last committed checkpoint. It reads nothing until Seek.
func (s *Store) Cursor(db DatabaseID) (*Cursor, error) {
	it, err := s.db.NewIter(iterOptions(familyHead, db))
	return &Cursor{it: it, db: db}, err
}

// Seek moves to the first head with at least this hash, and reports whether there is one.
func (c *Cursor) Seek(hash uint64) bool {
	return c.load(c.it.SeekGE(appendHeadKey(nil, c.db, hash, nil)))
}

// Next moves on, and reports whether there is another head.
func (c *Cursor) Next() bool { return c.load(c.it.Next()) }

func (c *Cursor) load(valid bool) bool {
	if !valid {
		c.err = c.it.Error()
		return false
	}
	var value []byte
	if value, c.err = c.it.ValueAndErr(); c.err != nil {
		return false
	}
	key := c.it.Key()
	if len(key) < hashPrefixLen {
		c.err = errBadRecord
		return false
	}
	c.Hash, c.Key = binary.BigEndian.Uint64(key[databasePrefixLen:]), key[hashPrefixLen:]
	c.Head, c.err = decodeHead(value)
	return c.err == nil
}

// Err returns the error that made Seek or Next report false, if any.
func (c *Cursor) Err() error { return c.err }

// Close ends the view.
func (c *Cursor) Close() { _ = c.it.Close() }

// Deadlines appends the database's next entries of the expiry index, from `from` on
// and before the time `before`, until dst is full.
func (s *Store) Deadlines(dst []Deadline, db DatabaseID, from Deadline, before int64) ([]Deadline, error) {
	if from.At >= before {
		return dst, nil
	}
	it, err := s.db.NewIter(&pebble.IterOptions{
		LowerBound: appendDeadlineKey(nil, db, from),
		UpperBound: appendDeadlineKey(nil, db, Deadline{At: before}),
	})
	if err != nil {
		return dst, err
	}
	for ok := it.First(); ok && len(dst) < cap(dst); ok = it.Next() {
		key := it.Key()
		if len(key) != deadlineKeyLen {
			_ = it.Close()
			return dst, errBadRecord
		}
		dst = append(dst, Deadline{
			At:   int64(binary.BigEndian.Uint64(key[databasePrefixLen:])),
			Hash: binary.BigEndian.Uint64(key[databasePrefixLen+8:]),
		})
	}
	return dst, it.Close()
}
