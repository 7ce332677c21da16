package value

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"terrace/engine/tree"
)

// So many fields are announced at a time, to have their cold pages read together.
const fieldsAhead = 64

// SeekEach chooses every step-th of args in turn, and calls visit with its index and what
// Seek reported. visit may edit the field.
func (h *Hash) SeekEach(args [][]byte, step int, visit func(i int, found bool) error) error {
	return h.seekSome(args, len(args)/step, func(n int) int { return n * step }, visit)
}

// SeekAnyOrder is SeekEach, but takes many fields in the order of their pages. The mentions
// of one field stay in order.
func (h *Hash) SeekAnyOrder(args [][]byte, step int, visit func(i int, found bool) error) error {
	if h.packed != nil || len(args)/step <= fieldsAhead {
		return h.SeekEach(args, step, visit)
	}
	order := make([]uint64, len(args)/step)
	for n := range order {
		order[n] = uint64(binary.BigEndian.Uint32(h.makeKey(args[n*step])))<<32 | uint64(n)
	}
	slices.Sort(order)
	return h.seekSome(args, len(order), func(n int) int { return int(uint32(order[n])) * step }, visit)
}

func (h *Hash) seekSome(args [][]byte, count int, index func(n int) int, visit func(i int, found bool) error) error {
	announced := 0
	for n := range count {
		if n >= announced && h.packed == nil && h.x.Txn.Cold {
			for announced = n; announced < min(n+fieldsAhead, count); announced++ {
				h.expect(args[index(announced)])
			}
		}
		i := index(n)
		found, err := h.Seek(args[i])
		if err == nil {
			err = visit(i, found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A FieldVisitor is shown a live field. If the walk is not for values, value may be nil.
type FieldVisitor func(field, value []byte) error

// Each visits every field.
func (h *Hash) Each(values bool, visit FieldVisitor) error {
	if h.packed != nil {
		for _, at := h.packedBefore(h.now); at < h.packed.End(); {
			field, value, next := h.pairAt(at)
			if err := visit(field, value); err != nil {
				return err
			}
			at = next
		}
		return nil
	}
	for _, t := range [...]*tree.Tree{&h.lasting, &h.expiring} {
		c := t.Cursor()
		for ok := c.SeekRank(0); ok; ok = c.Next() {
			if err := h.show(t, &c, values, visit); err != nil {
				return err
			}
		}
		if err := c.Err(); err != nil {
			return err
		}
	}
	return nil
}

// show visits the item of lasting or expiring that a cursor is on, unless it has expired.
func (h *Hash) show(t *tree.Tree, c *tree.Cursor, values bool, visit FieldVisitor) error {
	var value []byte
	if values || t == &h.expiring {
		value = c.Value()
	}
	if err := c.Err(); err != nil {
		return err
	}
	if t == &h.expiring {
		if Passed(decodeDeadline(value), h.now) {
			return nil
		}
		value = value[deadlineSize:]
	}
	return visit(memberOf(c.Key()), value)
}

// Scan visits about count fields from a cursor on, or all of a small hash, and returns the
// next cursor, or 0 at the end.
func (h *Hash) Scan(cursor uint64, count int, values bool, visit FieldVisitor) (next uint64, err error) {
	if h.packed != nil {
		return 0, h.Each(values, visit)
	}
	trees, end := [...]*tree.Tree{&h.lasting, &h.expiring}, uint64(math.MaxUint64)
	// Fields move between the trees, so both must stop at the same hash.
	if h.lasting.Len() > 0 && h.expiring.Len() > 0 {
		for _, t := range trees {
			stop, err := scanMembers(t, cursor, count, func(*tree.Cursor) error { return nil })
			if err != nil {
				return 0, err
			}
			if stop != 0 {
				end = min(end, stop)
			}
		}
	}
	for _, t := range trees {
		if t.Len() == 0 {
			continue
		}
		stop, err := scanMembers(t, cursor, count, func(c *tree.Cursor) error {
			if uint64(binary.BigEndian.Uint32(c.Key())) >= end {
				return nil
			}
			return h.show(t, c, values, visit)
		})
		if err != nil {
			return 0, err
		}
		if stop != 0 {
			next = min(stop, end)
		}
	}
	return next, nil
}

// Pick visits the live fields at some ranks, which are below Len.
func (h *Hash) Pick(ranks []int64, values bool, visit FieldVisitor) error {
	if h.packed != nil {
		return h.pickPacked(ranks, visit)
	}
	expired, err := h.expiredLen()
	if err != nil {
		return err
	}
	place := func(rank int64) (*tree.Tree, int64) {
		if rank < h.lasting.Len() {
			return &h.lasting, rank
		}
		return &h.schedule, rank - h.lasting.Len() + expired
	}
	for _, rank := range ranks {
		t, rank := place(rank)
		t.ExpectRank(rank)
	}
	for _, rank := range ranks {
		t, rank := place(rank)
		c := t.Cursor()
		switch {
		case !c.SeekRank(rank):
			err = c.Err()
		case t == &h.lasting:
			err = h.show(t, &c, values, visit)
		case !values:
			err = visit(memberOf(c.Key()[deadlineSize:]), nil)
		default:
			key := c.Key()[deadlineSize:]
			if c = h.expiring.Cursor(); c.Find(key) {
				err = h.show(&h.expiring, &c, values, visit)
			} else {
				err = cmp.Or(c.Err(), tree.ErrMalformed)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *Hash) pickPacked(ranks []int64, visit FieldVisitor) error {
	_, first := h.packedBefore(h.now)
	if len(ranks) > 2 && h.offsets == nil {
		h.offsets = h.x.Buffer(4 * int(h.storedLen()))
		for at := first; at < h.packed.End(); at = h.packed.Skip(at, h.width) {
			h.offsets = binary.LittleEndian.AppendUint32(h.offsets, uint32(at))
		}
	}
	for _, rank := range ranks {
		var at int
		if h.offsets != nil {
			at = int(binary.LittleEndian.Uint32(h.offsets[4*rank:]))
		} else {
			at = h.packed.Skip(first, int(rank)*h.width)
		}
		field, value, _ := h.pairAt(at)
		if err := visit(field, value); err != nil {
			return err
		}
	}
	return nil
}
