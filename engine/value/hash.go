package value

import (
	"encoding/binary"

	"terrace/codec"
	"terrace/engine/tree"
)

// Hash is an open hash. Seek chooses a field, and Value, Deadline, Put, SetDeadline and
// Remove work on that one; after an edit it must be chosen again. A field that has expired
// stays stored until ExpireFields or Put, but is absent to every read.
//
// The small form is a listpack of fields and values. From the first deadline on, each pair is
// followed by its deadline, or 0, and the earliest come first. The large form is three trees:
//
//	lasting   member key              value
//	expiring  member key              deadline u64 | value
//	schedule  deadline | member key   nothing
//
// A field is in one of the first two. So the live fields are all of lasting and the end of
// schedule, and have ranks however many have expired. The head of a hash with no deadlines
// holds only lasting. That of any other has the latest deadline after its three roots.
type Hash struct {
	x   *Context
	now int64

	packed codec.Listpack // nil in the large form
	width  int            // entries of packed for each field

	lasting, expiring, schedule tree.Tree
	earliest, latest            int64 // in schedule, or 0

	// The chosen field.
	field    []byte
	stored   bool
	deadline int64
	at       int         // in packed
	cursor   tree.Cursor // in expiring if the field has a deadline, or else in lasting
	value    []byte      // only if it is in expiring

	key, item, digits []byte // reused
	offsets           []byte // of the live fields in packed, once Pick needs them
}

const (
	pairWidth, timedWidth = 2, 3
	deadlineSize          = 8
)

// Hash opens a hash as it is at that time. At time 0 no field has expired.
func (x *Context) Hash(head Head, now int64) Hash {
	h := x.PeekHash(head, now)
	if h.packed != nil {
		h.packed = x.editable(h.packed)
	}
	return h
}

// PeekHash is Hash without the copy: it must not be edited, nor read after its key is unlocked.
func (x *Context) PeekHash(head Head, now int64) (h Hash) {
	h.x, h.now, h.width = x, now, pairWidth
	switch head.Kind {
	case None:
		h.packed = codec.NewListpack(x.Buffer(8))
	case HashPacked:
		h.packed = head.Value
	case HashPackedTimed:
		h.packed, h.width = head.Value[:len(head.Value)-fieldDeadlinesSize], timedWidth
	default:
		if rest := x.openTrees(head, &h.lasting, &h.expiring, &h.schedule); head.Kind.Timed() {
			h.earliest, h.latest = head.FieldDeadlines().First, decodeDeadline(rest)
		}
	}
	return h
}

// Head ends the editing, and returns what the key is to hold.
func (h *Hash) Head() Head {
	switch {
	case h.storedLen() == 0:
		return Head{}
	case h.packed != nil && h.width == pairWidth:
		return Head{Kind: HashPacked, Value: h.packed}
	case h.packed != nil:
		last, _ := h.packed.Int(h.packed.Prev(h.packed.End()))
		return Head{Kind: HashPackedTimed, Value: FieldDeadlines{h.deadlineAt(h.packed.First()), last}.append(h.packed)}
	case h.expiring.Len() == 0:
		return h.x.pagedHead(HashPaged, nil, &h.lasting)
	}
	deadlines := FieldDeadlines{First: h.earliest}
	if h.lasting.Len() == 0 {
		deadlines.Last = h.latest
	}
	var rest [deadlineSize + fieldDeadlinesSize]byte
	return h.x.pagedHead(HashPagedTimed, deadlines.append(appendDeadline(rest[:0], h.latest)), &h.lasting, &h.expiring, &h.schedule)
}

func appendDeadline(dst []byte, deadline int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(deadline))
}

func decodeDeadline(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }

func (h *Hash) storedLen() int64 {
	if h.packed != nil {
		return int64(h.packed.Len() / h.width)
	}
	return h.lasting.Len() + h.expiring.Len()
}

// Len returns the number of live fields.
func (h *Hash) Len() (int64, error) {
	expired, err := h.expiredLen()
	return h.storedLen() - expired, err
}

// Get returns a field's value, which is valid until the next call.
func (h *Hash) Get(field []byte) (value []byte, found bool, err error) {
	if found, err = h.Seek(field); found {
		value, err = h.Value()
	}
	return value, found && err == nil, err
}

// Seek chooses a field, and reports whether it is there and live.
func (h *Hash) Seek(field []byte) (found bool, err error) {
	h.field, h.deadline = field, 0
	if h.packed != nil {
		h.at = h.packed.Find(h.packed.First(), field, h.width-1)
		if h.stored = h.at != h.packed.End(); h.stored {
			h.deadline = h.deadlineAt(h.at)
		}
	} else if err := h.seekPaged(); err != nil {
		return false, err
	}
	return h.stored && !h.Expired(), nil
}

// Expired reports whether the chosen field is absent only because of the time.
func (h *Hash) Expired() bool { return Passed(h.deadline, h.now) }

// Deadline returns when the chosen field expires, or 0 if it is absent or never does.
func (h *Hash) Deadline() int64 {
	if h.Expired() {
		return 0
	}
	return h.deadline
}

// Value returns the value of the field that Seek found. It is valid until the next call.
func (h *Hash) Value() ([]byte, error) {
	switch {
	case h.packed != nil:
		return h.text(h.packed.Next(h.at), valueDigits), nil
	case h.deadline != 0:
		return h.value, nil
	}
	value := h.cursor.Value()
	return value, h.cursor.Err()
}

// ValueLen is the length of Value, and reads no page.
func (h *Hash) ValueLen() int {
	switch {
	case h.packed != nil:
		return len(h.text(h.packed.Next(h.at), valueDigits))
	case h.deadline != 0:
		return len(h.value)
	}
	return h.cursor.ValueLen()
}

// Put gives the chosen field a value, which must not be the hash's own bytes, and a deadline or 0.
func (h *Hash) Put(value []byte, deadline int64) error {
	if h.packed == nil {
		return h.putPaged(value, deadline)
	}
	limits := h.x.Limits
	if max(len(h.field), len(value)) > limits.HashMaxListpackValue || len(h.packed)+len(h.field)+len(value) > maxPackedBytes {
		if err := h.unpack(); err != nil {
			return err
		}
		if _, err := h.Seek(h.field); err != nil {
			return err
		}
		return h.putPaged(value, deadline)
	}
	if h.putPacked(value, deadline); h.storedLen() > int64(limits.HashMaxListpackEntries) {
		return h.unpack()
	}
	return nil
}

// SetDeadline changes when the field that Seek found expires; 0 is never.
func (h *Hash) SetDeadline(deadline int64) error {
	value, err := h.Value()
	if err != nil {
		return err
	}
	value = h.makeItem(value, deadline)[deadlineSize:]
	if h.packed == nil {
		return h.putPaged(value, deadline)
	}
	// Redis moves the field even if its deadline stays the same.
	h.packed, h.stored = h.packed.Delete(h.at, h.width), false
	if h.putPacked(value, deadline); len(h.packed) > maxPackedBytes {
		return h.unpack()
	}
	return nil
}

// Remove deletes the field that Seek found.
func (h *Hash) Remove() error {
	if h.packed != nil {
		h.packed = h.packed.Delete(h.at, h.width)
		return nil
	}
	if err := h.treeFor(h.deadline).Remove(&h.cursor); err != nil {
		return err
	}
	return h.reschedule(0)
}

// PutAll stores fields and values, which alternate, and counts the fields that were absent.
// deadline gives each one's new deadline from its old one.
func (h *Hash) PutAll(pairs [][]byte, deadline func(field []byte, old int64) int64) (added int64, err error) {
	if h.packed != nil && len(pairs)/2 > h.x.Limits.HashMaxListpackEntries {
		if err := h.unpack(); err != nil {
			return 0, err
		}
	}
	err = h.SeekAnyOrder(pairs, 2, func(i int, found bool) error {
		if !found {
			added++
		}
		return h.Put(pairs[i+1], deadline(pairs[i], h.Deadline()))
	})
	return added, err
}
