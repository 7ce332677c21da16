package value

import (
	"bytes"

	"terrace/codec"
)

// expiredLen counts the fields that have expired and are still stored.
func (h *Hash) expiredLen() (n int64, err error) {
	if h.packed != nil {
		n, _ = h.packedBefore(h.now)
	} else if Passed(h.earliest, h.now) {
		var key [deadlineSize]byte
		n, _, err = h.schedule.Rank(appendDeadline(key[:0], h.now))
	}
	return n, err
}

// ExpireFields removes up to limit expired fields from a timed hash, which has at least one.
// It returns the new head and the fields.
func (x *Context) ExpireFields(head Head, now int64, limit int) (Head, [][]byte, error) {
	h := x.Hash(head, now)
	n, err := h.expiredLen()
	if err != nil {
		return Head{}, nil, err
	}
	fields := make([][]byte, min(n, int64(limit)))
	if h.packed != nil {
		h.expirePacked(fields)
	} else {
		err = h.expirePaged(fields)
	}
	return h.Head(), fields, err
}

// expirePacked and expirePaged fill fields with the earliest ones, and remove those.
func (h *Hash) expirePacked(fields [][]byte) {
	at := h.packed.First()
	for i := range fields {
		field, _, next := h.pairAt(at)
		fields[i], at = h.x.Copy(field), next
	}
	h.packed = h.packed.Delete(h.packed.First(), len(fields)*timedWidth)
}

func (h *Hash) expirePaged(fields [][]byte) error {
	keys := make([][]byte, 0, len(fields))
	c := h.schedule.Cursor()
	ok := c.SeekRank(0)
	for ; ok && len(keys) < len(fields); ok = c.Next() {
		key := bytes.Clone(c.Key()[deadlineSize:])
		h.expiring.Expect(key)
		keys = append(keys, key)
	}
	if h.earliest = 0; ok {
		h.earliest = decodeDeadline(c.Key())
	} else if err := c.Err(); err != nil {
		return err
	}
	for i, key := range keys {
		if _, err := h.expiring.Delete(key); err != nil {
			return err
		}
		fields[i] = memberOf(key)
	}
	return h.schedule.DeleteRange(0, int64(len(keys)))
}

// TimedFields counts the fields with a deadline, in a hash whose fields all have one.
func (h *Head) TimedFields() int64 {
	if h.Kind.Paged() {
		return h.root(1).Count
	}
	return int64(codec.Listpack(h.Value[:len(h.Value)-fieldDeadlinesSize]).Len() / timedWidth)
}
