package value

import (
	"errors"
	"slices"
	"strconv"

	"terrace/codec"
	"terrace/engine/tree"
)

// Add adds members, and returns how many were new. Like Redis, it chooses the form by their
// number before it knows that.
func (s *Set) Add(members ...[]byte) (added int, err error) {
	limits := s.x.Limits
	if s.kind == None {
		kind := SetPacked
		if isInt(members[0]) && len(members) <= limits.SetMaxIntsetEntries {
			kind = SetInts
		}
		*s = s.x.emptySet(kind)
	}
	if s.kind == SetInts && len(members) > limits.SetMaxIntsetEntries || s.kind == SetPacked && len(members) > limits.SetMaxListpackEntries {
		if err := s.page(); err != nil {
			return 0, err
		}
	}
	return s.editEach(members, true)
}

// Remove removes members, and returns how many were there.
func (s *Set) Remove(members ...[]byte) (removed int, err error) { return s.editEach(members, false) }

func (s *Set) editEach(members [][]byte, adding bool) (changed int, err error) {
	order := s.treeOrder(members)
	for i := range members {
		if i%expectBatch == 0 && s.kind == SetPaged && s.x.Txn.Cold {
			for next := i; next < min(i+expectBatch, len(members)); next++ {
				s.tree.Expect(s.key(order.pick(members, next)))
			}
		}
		var done bool
		if adding {
			done, err = s.add(order.pick(members, i))
		} else {
			done, err = s.remove(order.pick(members, i))
		}
		if err != nil {
			return 0, err
		}
		if done {
			changed++
		}
	}
	return changed, nil
}

// editOrder holds, for each member, its hash above its index. Nil is the order as given.
type editOrder []uint64

func (o editOrder) pick(members [][]byte, i int) []byte {
	if o != nil {
		i = int(uint32(o[i]))
	}
	return members[i]
}

// treeOrder sorts many members, so that editing them reads and writes each page once.
func (s *Set) treeOrder(members [][]byte) editOrder {
	if s.kind != SetPaged || len(members) <= 4*expectBatch {
		return nil
	}
	order := make(editOrder, len(members))
	for i, member := range members {
		order[i] = tree.Prefix(s.key(member)[:memberHashSize]) | uint64(i)
	}
	slices.Sort(order)
	return order
}

func (s *Set) add(member []byte) (added bool, err error) {
	if s.kind != SetPaged {
		added, fits := s.addSmall(member)
		if fits {
			return added, nil
		}
		if err := s.page(); err != nil {
			return false, err
		}
	}
	c, key := s.tree.Cursor(), s.key(member)
	if c.Find(key) {
		return false, nil
	}
	return true, s.tree.Insert(&c, key, nil)
}

// addSmall changes nothing if the member does not fit in a small form.
func (s *Set) addSmall(member []byte) (added, fits bool) {
	if _, found := s.findSmall(member); found {
		return false, true
	}
	limits, count := s.x.Limits, int(s.Len())
	if n, ok := codec.ParseInt(member); ok && s.kind == SetInts {
		if count >= min(limits.SetMaxIntsetEntries, maxPackedBytes/8-1) {
			return false, false
		}
		s.small, _ = s.ints().Add(n)
		return true, true
	}
	if count >= limits.SetMaxListpackEntries || len(member) > limits.SetMaxListpackValue {
		return false, false
	}
	l := s.packed()
	if s.kind == SetInts {
		l = codec.NewListpack(s.x.Buffer(2*len(s.small) + len(member) + 256))
		for i := range count {
			n := s.ints().At(i)
			if len(strconv.AppendInt(s.buffer(), n, 10)) > limits.SetMaxListpackValue {
				return false, false
			}
			l = l.AppendInt(n)
		}
	}
	if len(l)+codec.ListpackEntrySize(member) > maxPackedBytes {
		return false, false
	}
	s.kind, s.small = SetPacked, l.Append(member)
	return true, true
}

// page moves a small set into a tree.
func (s *Set) page() error {
	paged := s.x.emptySet(SetPaged)
	err := s.Each(func(member []byte) error {
		_, err := paged.tree.Put(paged.key(member), nil)
		return err
	})
	*s = paged
	return err
}

// repack moves the members to a set that starts in a small form, if they fit in one.
func (s *Set) repack(kind Kind) error {
	small := s.x.emptySet(kind)
	if fits, err := small.gather(s); !fits {
		return err
	}
	err := s.tree.Drop()
	*s = small
	return err
}

// Shrink makes a tree a listpack if it can.
func (s *Set) Shrink() error {
	if s.kind != SetPaged || s.Len() > int64(s.x.Limits.SetMaxListpackEntries) {
		return nil
	}
	return s.repack(SetPacked)
}

func (s *Set) remove(member []byte) (found bool, err error) {
	if s.kind == SetPaged {
		return s.tree.Delete(s.key(member))
	}
	at, found := s.findSmall(member)
	if found {
		s.removeSmall(at)
	}
	return found, nil
}

func (s *Set) removeSmall(at int) {
	if s.kind == SetInts {
		s.small = s.ints().DeleteAt(at)
	} else {
		s.small = s.packed().Delete(at, 1)
	}
}

// RemoveAt removes the member at a rank below Len, and returns a copy of it.
func (s *Set) RemoveAt(rank int64) (member []byte, err error) {
	at := int(rank)
	switch s.kind {
	case SetInts:
		member = strconv.AppendInt(s.x.Buffer(maxDigits), s.ints().At(at), 10)
	case SetPacked:
		at = s.packed().Seek(at)
		member = s.x.Copy(s.packed().Text(at, s.digits()))
	default:
		c := s.tree.Cursor()
		if c.SeekRank(rank) {
			member = s.x.Copy(memberOf(c.Key()))
		}
		return member, s.tree.Remove(&c)
	}
	s.removeSmall(at)
	return member, nil
}

// errEnough ends a walk early. It never leaves this package.
var errEnough = errors.New("enough members")

// gather adds the members of another set to a small one. It gives up as soon as they need a tree.
func (s *Set) gather(other *Set) (fits bool, err error) {
	err = other.Each(func(member []byte) error {
		if _, fits := s.addSmall(member); !fits {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return false, nil
	}
	return err == nil, err
}

func isInt(member []byte) bool {
	_, ok := codec.ParseInt(member)
	return ok
}
