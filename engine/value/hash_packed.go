package value

import "terrace/codec"

// Where text writes out an integer: a field and its value are shown together.
const (
	maxDigits                = 20
	fieldDigits, valueDigits = 0, maxDigits
)

func (h *Hash) text(at, place int) []byte {
	if h.digits == nil {
		h.digits = h.x.Buffer(2 * maxDigits)[:2*maxDigits]
	}
	return h.packed.Text(at, (*[maxDigits]byte)(h.digits[place:]))
}

// pairAt returns the field at an offset, its value, and the offset of the next field.
func (h *Hash) pairAt(at int) (field, value []byte, next int) {
	valueAt := h.packed.Next(at)
	return h.text(at, fieldDigits), h.text(valueAt, valueDigits), h.packed.Skip(valueAt, h.width-1)
}

func (h *Hash) deadlineAt(at int) (deadline int64) {
	if h.width == timedWidth {
		deadline, _ = h.packed.Int(h.packed.Skip(at, pairWidth))
	}
	return deadline
}

// packedBefore counts the fields with a deadline before that time, and returns the offset after them.
func (h *Hash) packedBefore(time int64) (n int64, at int) {
	for at = h.packed.First(); at < h.packed.End() && Passed(h.deadlineAt(at), time); n++ {
		at = h.packed.Skip(at, timedWidth)
	}
	return n, at
}

func (h *Hash) putPacked(value []byte, deadline int64) {
	if h.stored && deadline == h.deadline {
		h.packed = h.packed.Replace(h.packed.Next(h.at), value)
		return
	}
	if h.stored {
		h.packed = h.packed.Delete(h.at, h.width)
	}
	at := h.packed.End()
	if deadline != 0 {
		h.widen()
		_, at = h.packedBefore(deadline)
	}
	if h.width == pairWidth {
		h.packed = h.packed.Insert(at, h.field, value)
		return
	}
	h.packed = h.packed.Insert(at, h.field, value, []byte{'0'})
	h.packed = h.packed.ReplaceInt(h.packed.Skip(at, pairWidth), deadline)
}

// widen gives every field room for a deadline.
func (h *Hash) widen() {
	if h.width == timedWidth {
		return
	}
	wide := codec.NewListpack(h.x.Buffer(len(h.packed) + h.packed.Len() + 256))
	for at := h.packed.First(); at < h.packed.End(); {
		field, value, next := h.pairAt(at)
		wide, at = wide.Append(field).Append(value).AppendInt(0), next
	}
	h.packed, h.width = wide, timedWidth
}

// unpack changes to the large form, with the expired fields too. There is no way back.
func (h *Hash) unpack() error {
	paged := Hash{x: h.x, now: h.now}
	h.x.openTrees(Head{}, &paged.lasting, &paged.expiring, &paged.schedule)
	for at := h.packed.First(); at < h.packed.End(); {
		field, value, next := h.pairAt(at)
		if _, err := paged.Seek(field); err != nil {
			return err
		}
		if err := paged.putPaged(value, h.deadlineAt(at)); err != nil {
			return err
		}
		at = next
	}
	paged.field = h.field
	*h = paged
	return nil
}
