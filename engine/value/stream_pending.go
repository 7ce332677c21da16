package value

import (
	"bytes"
	"encoding/binary"

	"terrace/engine/tree"
)

// Pending is an entry that was delivered and not yet acknowledged. The entry itself may be gone.
type Pending struct {
	ID                      StreamID
	DeliveredAt, Deliveries int64
	owner                   int64
}

func (s *Stream) pendingKey(g *StreamGroup, id StreamID) []byte {
	return id.append(s.keyOf(g.number, sectionPending, nil))
}

func (s *Stream) ownedKey(g *StreamGroup, owner int64, id StreamID) []byte {
	return id.append(s.consumerKey(g, sectionOwned, owner))
}

// pendingPrefix starts the keys of a consumer's list, or of the group's if that is nil.
func (s *Stream) pendingPrefix(g *StreamGroup, c *StreamConsumer) []byte {
	if c == nil {
		return s.keyOf(g.number, sectionPending, nil)
	}
	return s.consumerKey(g, sectionOwned, c.number)
}

func idOfKey(key []byte) StreamID { return decodeStreamID(key[len(key)-streamIDSize:]) }

func decodePending(id StreamID, b []byte) Pending {
	deliveries, n := binary.Uvarint(b[8:])
	owner, _ := binary.Uvarint(b[8+n:])
	return Pending{ID: id, DeliveredAt: intAt(b, 0), Deliveries: int64(deliveries), owner: int64(owner)}
}

// ExpectPending says that the pending entry is about to be looked up.
func (s *Stream) ExpectPending(g *StreamGroup, id StreamID) {
	if s.x.Txn.Cold {
		s.groups.Expect(s.pendingKey(g, id))
	}
}

// Pending looks a pending entry up. One that is not found has only its ID.
func (s *Stream) Pending(g *StreamGroup, id StreamID) (p Pending, found bool, err error) {
	b, found, err := s.groups.Get(s.pendingKey(g, id))
	if !found {
		return Pending{ID: id}, false, err
	}
	return decodePending(id, b), true, nil
}

// PendingCount returns the length of a consumer's list, or of the group's if that is nil.
func (s *Stream) PendingCount(g *StreamGroup, c *StreamConsumer) (int64, error) {
	return s.countPrefix(s.pendingPrefix(g, c))
}

// PendingBounds returns the first and last IDs of a group's list, which must not be empty.
func (s *Stream) PendingBounds(g *StreamGroup) (first, last StreamID, err error) {
	c := s.groups.Cursor()
	if c.Seek(s.pendingPrefix(g, nil)) {
		first = idOfKey(c.Key())
	}
	if c.SeekBefore(s.keyOf(g.number, sectionPending+1, nil)) {
		last = idOfKey(c.Key())
	}
	return first, last, c.Err()
}

// Owner returns the name of the consumer that has a pending entry.
func (s *Stream) Owner(g *StreamGroup, p *Pending) ([]byte, error) {
	return s.mustGet(s.nameKey(g, p.owner))
}

// Assign makes an entry pending for a consumer, and takes it from any other.
func (s *Stream) Assign(g *StreamGroup, c *StreamConsumer, p Pending) (err error) {
	var buffer [8 + 2*binary.MaxVarintLen64]byte
	record := binary.AppendUvarint(binary.AppendUvarint(appendInts(buffer[:0], p.DeliveredAt), uint64(p.Deliveries)), uint64(c.number))
	cursor, key, previous := s.groups.Cursor(), s.pendingKey(g, p.ID), int64(0)
	if cursor.Find(key) {
		previous = decodePending(p.ID, cursor.Value()).owner
		err = s.groups.Replace(&cursor, record)
	} else {
		err = s.groups.Insert(&cursor, key, record)
	}
	if err == nil && previous != c.number && previous != 0 {
		_, err = s.groups.Delete(s.ownedKey(g, previous, p.ID))
	}
	if err == nil && previous != c.number {
		_, err = s.groups.Put(s.ownedKey(g, c.number, p.ID), nil)
	}
	return err
}

// Acknowledge takes an entry off the pending lists, and reports whether it was there.
func (s *Stream) Acknowledge(g *StreamGroup, id StreamID) (found bool, err error) {
	c := s.groups.Cursor()
	if !c.Find(s.pendingKey(g, id)) {
		return false, c.Err()
	}
	owner := decodePending(id, c.Value()).owner
	if err := s.groups.Remove(&c); err != nil {
		return false, err
	}
	return s.groups.Delete(s.ownedKey(g, owner, id))
}

// PendingAfter returns the first entry after an ID in a consumer's list, or in the group's
// if that is nil. It is for callers that edit as they go.
func (s *Stream) PendingAfter(g *StreamGroup, c *StreamConsumer, id StreamID) (p Pending, found bool, err error) {
	from, ok := id.Next()
	if !ok {
		return p, false, nil
	}
	cursor := s.groups.Cursor()
	cursor.Seek(from.append(s.pendingPrefix(g, c)))
	return s.pendingAt(&cursor, g, c)
}

// EachPending visits such a list from an ID on, until visit reports false. It must not edit.
func (s *Stream) EachPending(g *StreamGroup, c *StreamConsumer, from StreamID, visit func(Pending) (more bool, err error)) error {
	cursor := s.groups.Cursor()
	for cursor.Seek(from.append(s.pendingPrefix(g, c))); ; cursor.Next() {
		p, more, err := s.pendingAt(&cursor, g, c)
		if more {
			more, err = visit(p)
		}
		if !more || err != nil {
			return err
		}
	}
}

func (s *Stream) pendingAt(cursor *tree.Cursor, g *StreamGroup, c *StreamConsumer) (p Pending, found bool, err error) {
	if !cursor.Valid() || !bytes.HasPrefix(cursor.Key(), s.pendingPrefix(g, c)) {
		return p, false, cursor.Err()
	}
	id, record := idOfKey(cursor.Key()), cursor.Value()
	if c != nil {
		if record, err = s.mustGet(s.pendingKey(g, id)); err != nil {
			return p, false, err
		}
	}
	return decodePending(id, record), true, nil
}
