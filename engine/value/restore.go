package value

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"terrace/rdb"
)

// ErrInconsistent is for a value whose parts are well formed but do not fit together, as
// when a member comes twice.
var ErrInconsistent = errors.New("the value contradicts itself")

// MaxFieldDeadline is Redis's limit, in Unix milliseconds.
const MaxFieldDeadline = 1<<46 - 1

// Restore builds the value that the reader is at, in bounded memory and in the form that the
// limits call for. A string that is not paged comes as a StringRaw.
func (x *Context) Restore(r *rdb.Reader, e rdb.Encoding, t rdb.Type) (Head, error) {
	switch t {
	case rdb.String:
		return x.restoreString(r)
	case rdb.List:
		l := x.List(Head{})
		err := r.Elements(e, func(e *rdb.Element) error { return l.Push(Right, e.Member) })
		return l.Head(), err
	case rdb.Set:
		return x.restoreSet(r, e)
	case rdb.ZSet:
		return x.restoreZSet(r, e)
	case rdb.Hash:
		return x.restoreHash(r, e)
	case rdb.Stream:
		return x.restoreStream(r, e)
	}
	switch module, err := r.Module(); {
	case err != nil:
		return Head{}, err
	case module != bloomModule():
		return Head{}, &rdb.UnsupportedError{What: fmt.Sprintf("the module type %s (layout %d)", module.Name, module.Layout)}
	}
	return x.restoreBloom(r)
}

// restoreString holds the string to the reader's limit, as it could be read whole later.
func (x *Context) restoreString(r *rdb.Reader) (Head, error) {
	s, start := x.String(Head{}), x.Buffer(256)
	err := r.String(func(part []byte) error {
		switch size := s.Len() + int64(len(start)+len(part)); {
		case size > r.MaxElement:
			return &rdb.UnsupportedError{What: fmt.Sprintf("a string of more than %d bytes", r.MaxElement)}
		case size <= MaxWholeString:
			start = append(start, part...)
			return nil
		}
		if err := s.Write(s.Len(), start); err != nil {
			return err
		}
		start = nil
		return s.Write(s.Len(), part)
	})
	if s.Len() == 0 {
		return Head{Kind: StringRaw, Value: start}, err
	}
	return s.Head(), err
}

// eachDistinct visits a sorter's records, which must have different keys.
func eachDistinct(s *Sorter, visit func(key, value []byte) error) error {
	var last []byte
	for s.Next() {
		if last != nil && bytes.Equal(last, s.Key()) {
			return ErrInconsistent
		}
		if err := visit(s.Key(), s.Value()); err != nil {
			return err
		}
		last = append(last[:0], s.Key()...)
	}
	return s.Err()
}

func (x *Context) restoreSet(r *rdb.Reader, e rdb.Encoding) (Head, error) {
	s := x.emptySet(SetInts)
	if e == rdb.SetListpack {
		s = x.emptySet(SetPacked)
	}
	paged := x.emptySet(SetPaged)
	var sorter *Sorter
	toSorter := func(member []byte) error { return sorter.Add(paged.key(member), nil) }
	err := r.Elements(e, func(e *rdb.Element) error {
		if sorter == nil {
			if added, fits := s.addSmall(e.Member); added {
				return nil
			} else if fits {
				return ErrInconsistent
			}
			sorter = x.NewSorter()
			if err := s.Each(toSorter); err != nil {
				return err
			}
		}
		return toSorter(e.Member)
	})
	if err != nil || sorter == nil {
		return s.Head(), err
	}
	err = eachDistinct(sorter, paged.tree.Append)
	return paged.Head(), err
}

func (x *Context) restoreZSet(r *rdb.Reader, e rdb.Encoding) (Head, error) {
	b := x.NewZSetBuilder(NoOrder)
	if err := r.Elements(e, func(e *rdb.Element) error { return b.Add(e.Member, e.Score) }); err != nil {
		return Head{}, err
	}
	// The builder trusts that members are distinct, so they are looked at before it finishes.
	if b.paged {
		if err := eachDistinct(b.members.sorter, b.members.tree.Append); err != nil {
			return Head{}, err
		}
		b.members.sorter = nil
	}
	slices.SortFunc(b.waiting, func(m, n scoredMember) int { return bytes.Compare(m.member, n.member) })
	for i := 1; i < len(b.waiting); i++ {
		if bytes.Equal(b.waiting[i-1].member, b.waiting[i].member) {
			return Head{}, ErrInconsistent
		}
	}
	z, err := b.Finish()
	return z.Head(), err
}

func (x *Context) restoreHash(r *rdb.Reader, e rdb.Encoding) (Head, error) {
	small, paged := x.Hash(Head{}, 0), Hash{x: x}
	var sorter *Sorter
	toSorter := func(e *rdb.Element) error {
		return sorter.Add(paged.makeKey(e.Member), paged.makeItem(e.Value, e.Deadline))
	}
	err := r.Elements(e, func(e *rdb.Element) error {
		if e.Deadline = min(e.Deadline, MaxFieldDeadline); sorter == nil {
			if small.hasRoomFor(e) {
				return small.appendPacked(e)
			}
			sorter = x.NewSorter()
			if err := small.EachStored(toSorter); err != nil {
				return err
			}
		}
		return toSorter(e)
	})
	if err != nil || sorter == nil {
		return small.Head(), err
	}
	err = paged.fill(sorter)
	return paged.Head(), err
}

func (h *Hash) hasRoomFor(e *rdb.Element) bool {
	limits := h.x.Limits
	return h.storedLen() < int64(limits.HashMaxListpackEntries) && max(len(e.Member), len(e.Value)) <= limits.HashMaxListpackValue &&
		len(h.packed)+len(e.Member)+len(e.Value) <= maxPackedBytes
}

// appendPacked adds a new field after those with the same deadline, which keeps a listpack's order.
func (h *Hash) appendPacked(e *rdb.Element) error {
	if found, _ := h.Seek(e.Member); found {
		return ErrInconsistent
	}
	if e.Deadline == 0 {
		h.putPacked(e.Value, 0)
		return nil
	}
	h.widen()
	_, at := h.packedBefore(e.Deadline + 1)
	var digits [maxDigits]byte
	h.packed = h.packed.Insert(at, e.Member, e.Value, strconv.AppendInt(digits[:0], e.Deadline, 10))
	return nil
}

// fill makes the trees from member keys and items that all start with a deadline.
func (h *Hash) fill(fields *Sorter) error {
	h.x.openTrees(Head{}, &h.lasting, &h.expiring, &h.schedule)
	schedule := h.x.NewSorter()
	err := eachDistinct(fields, func(key, item []byte) error {
		deadline := decodeDeadline(item)
		if deadline == 0 {
			return h.lasting.Append(key, item[deadlineSize:])
		}
		h.earliest, h.latest = earlier(h.earliest, deadline), max(h.latest, deadline)
		h.key = append(appendDeadline(h.key[:0], deadline), key...)
		if err := schedule.Add(h.key, nil); err != nil {
			return err
		}
		return h.expiring.Append(key, item)
	})
	if err != nil {
		return err
	}
	return appendSorted(&h.schedule, schedule)
}
