package value

import (
	"strconv"

	"terrace/codec"
	"terrace/engine/tree"
)

// Set is an intset, a listpack, or one tree of member keys with empty values.
type Set struct {
	x     *Context
	kind  Kind
	small []byte
	tree  tree.Tree
	// scratch holds the digits or the key of one member.
	scratch []byte
}

// expectBatch is how many members have their cold pages read together.
const expectBatch = 64

// Set opens a set.
func (x *Context) Set(h Head) Set {
	s := x.viewSet(h)
	if s.small != nil {
		s.small = x.editable(s.small)
	}
	return s
}

// viewSet does not copy the head, so the set is read-only and needs its key's lock.
func (x *Context) viewSet(h Head) Set {
	s := Set{x: x, kind: h.Kind}
	if x.openTrees(h, &s.tree); !h.Kind.Paged() {
		s.small = h.Value
	}
	return s
}

// emptySet returns a new set that starts in the given form.
func (x *Context) emptySet(kind Kind) Set {
	s := x.viewSet(Head{})
	switch s.kind = kind; kind {
	case SetInts:
		s.small = codec.NewIntset(x.editable(nil))
	case SetPacked:
		s.small = codec.NewListpack(x.editable(nil))
	}
	return s
}

// Head returns what the key is to hold.
func (s *Set) Head() Head {
	switch {
	case s.Len() == 0:
		return Head{}
	case s.kind == SetPaged:
		return s.x.pagedHead(SetPaged, nil, &s.tree)
	}
	return Head{Kind: s.kind, Value: s.small}
}

func (s *Set) ints() codec.Intset     { return s.small }
func (s *Set) packed() codec.Listpack { return s.small }

// Len returns the number of members.
func (s *Set) Len() int64 {
	switch s.kind {
	case SetInts:
		return int64(s.ints().Len())
	case SetPacked:
		return int64(s.packed().Len())
	}
	return s.tree.Len()
}

func (s *Set) buffer() []byte {
	if s.scratch == nil {
		s.scratch = s.x.Buffer(64)
	}
	return s.scratch[:0]
}

func (s *Set) digits() *[maxDigits]byte { return (*[maxDigits]byte)(s.buffer()[:maxDigits]) }

func (s *Set) key(member []byte) []byte {
	s.scratch = s.x.appendMemberKey(s.buffer(), member)
	return s.scratch
}

// findSmall returns a member's rank in an intset, or its offset in a listpack.
func (s *Set) findSmall(member []byte) (at int, found bool) {
	if s.kind == SetPacked {
		l := s.packed()
		at = l.Find(l.First(), member, 0)
		return at, at != l.End()
	}
	if n, ok := codec.ParseInt(member); ok && s.kind == SetInts {
		return s.ints().Search(n)
	}
	return 0, false
}

// Contains reports whether the set has a member.
func (s *Set) Contains(member []byte) (found bool, err error) {
	if s.kind == SetPaged {
		_, found, err = s.tree.Get(s.key(member))
	} else {
		_, found = s.findSmall(member)
	}
	return found, err
}

// Expect says that members are about to be looked up.
func (s *Set) Expect(members [][]byte) {
	if s.kind == SetPaged && s.x.Txn.Cold {
		for _, member := range members {
			s.tree.Expect(s.key(member))
		}
	}
}

// ExpectRanks is Expect for At and RemoveAt.
func (s *Set) ExpectRanks(ranks []int64) {
	for _, rank := range ranks {
		s.tree.ExpectRank(rank)
	}
}

// At returns the member at a rank below Len. It is valid until the next call of a method.
func (s *Set) At(rank int64) ([]byte, error) {
	switch s.kind {
	case SetInts:
		return strconv.AppendInt(s.buffer(), s.ints().At(int(rank)), 10), nil
	case SetPacked:
		return s.packed().Text(s.packed().Seek(int(rank)), s.digits()), nil
	}
	key, _, err := s.tree.At(rank)
	if err != nil {
		return nil, err
	}
	return memberOf(key), nil
}

// Each visits the members in the order of their ranks. A member is valid during its visit,
// which must not use the set.
func (s *Set) Each(visit func(member []byte) error) (err error) {
	switch s.kind {
	case SetInts:
		for i, n := 0, s.ints().Len(); i < n && err == nil; i++ {
			err = visit(strconv.AppendInt(s.buffer(), s.ints().At(i), 10))
		}
	case SetPacked:
		l, digits := s.packed(), s.digits()
		for at := l.First(); at < l.End() && err == nil; at = l.Next(at) {
			err = visit(l.Text(at, digits))
		}
	default:
		c := s.tree.Cursor()
		for ok := c.SeekRank(0); ok; ok = c.Next() {
			if err := visit(memberOf(c.Key())); err != nil {
				return err
			}
		}
		return c.Err()
	}
	return err
}

// Scan visits about count members from a cursor on, or all of a small set, and returns the
// next cursor.
func (s *Set) Scan(cursor uint64, count int, visit func(member []byte) error) (next uint64, err error) {
	if s.kind != SetPaged {
		return 0, s.Each(visit)
	}
	return scanMembers(&s.tree, cursor, count, func(c *tree.Cursor) error { return visit(memberOf(c.Key())) })
}
