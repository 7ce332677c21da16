package value

import (
	"encoding/binary"

	"terrace/engine/tree"
)

func (h *Hash) treeFor(deadline int64) *tree.Tree {
	if deadline == 0 {
		return &h.lasting
	}
	return &h.expiring
}

// makeKey returns a field's member key. It is kept in h.key after room for a deadline.
func (h *Hash) makeKey(field []byte) []byte {
	if h.key == nil {
		h.key = h.x.Buffer(deadlineSize + memberHashSize + max(len(field), 64))
	}
	h.key = h.x.appendMemberKey(h.key[:deadlineSize], field)
	return h.key[deadlineSize:]
}

// scheduleKey is for the field of the latest makeKey.
func (h *Hash) scheduleKey(deadline int64) []byte {
	binary.BigEndian.PutUint64(h.key, uint64(deadline))
	return h.key
}

// makeItem returns a value as expiring holds it. The value may be the end of the last item made.
func (h *Hash) makeItem(value []byte, deadline int64) []byte {
	if cap(h.item) < deadlineSize+len(value) {
		h.item = h.x.Buffer(deadlineSize + len(value) + 64)
	}
	h.item = append(appendDeadline(h.item[:0], deadline), value...)
	return h.item
}

func (h *Hash) seekPaged() error {
	key := h.makeKey(h.field)
	if h.expiring.Len() > 0 {
		h.cursor = h.expiring.Cursor()
		if h.stored = h.cursor.Find(key); h.stored {
			if item := h.cursor.Value(); item != nil {
				h.deadline, h.value = decodeDeadline(item), item[deadlineSize:]
			}
		}
		if err := h.cursor.Err(); h.stored || err != nil {
			return err
		}
	}
	h.cursor = h.lasting.Cursor()
	h.stored = h.cursor.Find(key)
	return h.cursor.Err()
}

func (h *Hash) putPaged(item []byte, deadline int64) (err error) {
	if deadline != 0 {
		item = h.makeItem(item, deadline)
	}
	key, from, to := h.key[deadlineSize:], h.treeFor(h.deadline), h.treeFor(deadline)
	switch {
	case from != to:
		if h.stored {
			err = from.Remove(&h.cursor)
		}
		if err == nil {
			_, err = to.Put(key, item)
		}
	case h.stored:
		err = to.Replace(&h.cursor, item)
	default:
		err = to.Insert(&h.cursor, key, item)
	}
	if err != nil {
		return err
	}
	return h.reschedule(deadline)
}

// reschedule moves the chosen field in the schedule, into it or, for 0, out of it.
func (h *Hash) reschedule(deadline int64) error {
	old := h.deadline
	if deadline == old {
		return nil
	}
	if deadline != 0 {
		if _, err := h.schedule.Put(h.scheduleKey(deadline), nil); err != nil {
			return err
		}
		h.earliest, h.latest = earlier(h.earliest, deadline), max(h.latest, deadline)
	}
	if old == 0 {
		return nil
	}
	_, err := h.schedule.Delete(h.scheduleKey(old))
	if err == nil && old == h.earliest {
		h.earliest, err = h.scheduledAt(0)
	}
	if err == nil && old == h.latest {
		h.latest, err = h.scheduledAt(h.schedule.Len() - 1)
	}
	return err
}

// scheduledAt returns the deadline at a rank, or 0 if the schedule is empty.
func (h *Hash) scheduledAt(rank int64) (int64, error) {
	if h.schedule.Len() == 0 {
		return 0, nil
	}
	key, _, err := h.schedule.At(rank)
	if err != nil {
		return 0, err
	}
	return decodeDeadline(key), nil
}

// expect announces a Seek.
func (h *Hash) expect(field []byte) {
	key := h.makeKey(field)
	h.expiring.Expect(key)
	h.lasting.Expect(key)
}
