package value

import (
	"cmp"

	"terrace/codec"
	"terrace/engine/tree"
	"terrace/rdb"
)

// Dump writes a value, without the key's expiry. The dialect, rdb.Redis74 or rdb.Valkey9, decides
// where the families differ; rdb.Common leaves field deadlines out. Fields that have expired and
// are still stored are written too. A paged value's head is not used once a byte has gone out.
func (x *Context) Dump(w *rdb.Writer, h Head, dialect rdb.Version) error {
	if e, packed := packedEncoding(h, dialect); packed != nil {
		return w.Packed(e, packed)
	}
	var next rdb.Element
	scored := func(member []byte, score float64) error {
		next.Member, next.Score = member, score
		return w.Element(&next)
	}
	plain := func(member []byte) error { return scored(member, 0) }
	switch h.Kind.Type() {
	case TypeString:
		if h.Kind != StringPaged {
			return w.String(h.Value)
		}
		s := x.String(h)
		w.BeginString(s.Len())
		return s.Each(0, s.Len(), w.Part)
	case TypeList:
		l := x.List(h)
		w.Begin(rdb.List, l.Len())
		return l.Walk(Left, 0, l.Len(), plain)
	case TypeSet:
		s := x.viewSet(h)
		w.Begin(rdb.Set, s.Len())
		return s.Each(plain)
	case TypeZSet:
		z := x.ZSet(h)
		w.Begin(rdb.ZSet, z.Len())
		// Redis loads fastest from the highest score down.
		return z.Walk(ZRange{To: z.Len(), Reverse: true}, true, scored)
	case TypeHash:
		hash := x.PeekHash(h, 0)
		if earliest := h.FieldDeadlines().First; earliest != 0 && dialect != rdb.Common {
			w.BeginTimedHash(dialect, hash.storedLen(), earliest)
		} else {
			w.Begin(rdb.Hash, hash.storedLen())
		}
		return hash.EachStored(w.Element)
	case TypeStream:
		s := x.Stream(h)
		return s.dump(w, dialect)
	}
	b := x.Bloom(h)
	return b.dump(w)
}

// packedEncoding returns nil unless the value can be written as the bytes that it is.
func packedEncoding(h Head, dialect rdb.Version) (rdb.Encoding, []byte) {
	switch {
	case h.Kind == SetInts:
		return rdb.SetIntset, h.Value
	case len(h.Value) > rdb.MaxPortableListpack:
	case h.Kind == ListPacked:
		return rdb.ListQuicklist2, h.Value
	case h.Kind == SetPacked:
		return rdb.SetListpack, h.Value
	case h.Kind == ZSetPacked:
		return rdb.ZSetListpack, h.Value
	case h.Kind == HashPacked:
		return rdb.HashListpack, h.Value
	case h.Kind == HashPackedTimed && dialect == rdb.Redis74 && h.FieldDeadlines().First != 0:
		return rdb.HashTimedListpack, h.Value[:len(h.Value)-fieldDeadlinesSize]
	}
	return 0, nil
}

// EachStored visits every field with its value and deadline, even if that has passed.
func (h *Hash) EachStored(visit func(*rdb.Element) error) error {
	var e rdb.Element
	if h.packed != nil {
		for at := h.packed.First(); at < h.packed.End(); {
			e.Deadline = h.deadlineAt(at)
			e.Member, e.Value, at = h.pairAt(at)
			if err := visit(&e); err != nil {
				return err
			}
		}
		return nil
	}
	for _, t := range [...]*tree.Tree{&h.lasting, &h.expiring} {
		err := eachItem(t, func(key, item []byte) error {
			if e.Member, e.Value = memberOf(key), item; t == &h.expiring {
				e.Deadline, e.Value = decodeDeadline(item), item[deadlineSize:]
			}
			return visit(&e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func eachItem(t *tree.Tree, visit func(key, value []byte) error) error {
	c := t.Cursor()
	for ok := c.SeekRank(0); ok; ok = c.Next() {
		value := c.Value()
		if c.Err() != nil {
			break
		}
		if err := visit(c.Key(), value); err != nil {
			return err
		}
	}
	return c.Err()
}

func (s *Stream) dump(w *rdb.Writer, dialect rdb.Version) error {
	w.BeginStream(s.Nodes())
	err := eachItem(&s.nodes, func(key, node []byte) error {
		pack := codec.Listpack(node[:len(node)-nodeTrailerSize])
		if len(pack) > rdb.MaxPortableListpack {
			pack = pack.Reframed(dialect != rdb.Valkey9)
		}
		return w.Node(rdb.StreamID(decodeStreamID(key)), pack)
	})
	if err != nil {
		return err
	}
	groups, err := s.GroupCount()
	if err != nil {
		return err
	}
	w.State(rdb.StreamState{
		Len: s.Len, EntriesAdded: s.EntriesAdded,
		First: rdb.StreamID(s.First), Last: rdb.StreamID(s.LastID), MaxDeleted: rdb.StreamID(s.MaxDeletedID),
	}, groups)
	for g, err := range s.Groups() {
		if err == nil {
			err = s.dumpGroup(w, &g)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) dumpGroup(w *rdb.Writer, g *StreamGroup) error {
	pending, pendingErr := s.PendingCount(g, nil)
	consumers, err := s.ConsumerCount(g)
	if err := cmp.Or(pendingErr, err); err != nil {
		return err
	}
	w.Group(rdb.Group{Name: g.Name, LastID: rdb.StreamID(g.LastID), EntriesRead: g.EntriesRead}, pending)
	err = s.EachPending(g, nil, StreamID{}, func(p Pending) (bool, error) {
		return true, w.Pending(rdb.Pending{ID: rdb.StreamID(p.ID), DeliveredAt: p.DeliveredAt, Deliveries: p.Deliveries})
	})
	if err != nil {
		return err
	}
	w.BeginConsumers(consumers)
	for c, err := range s.Consumers(g) {
		if err == nil {
			err = s.dumpConsumer(w, g, &c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dumpConsumer walks the keys itself, since EachPending would look each entry up.
func (s *Stream) dumpConsumer(w *rdb.Writer, g *StreamGroup, c *StreamConsumer) error {
	from, to, err := s.ranks(s.pendingPrefix(g, c))
	if err != nil {
		return err
	}
	w.Consumer(rdb.Consumer{Name: c.Name, SeenAt: c.SeenAt, ActiveAt: c.ActiveAt}, to-from)
	cursor := s.groups.Cursor()
	for ok := cursor.SeekRank(from); ok && from < to; ok, from = cursor.Next(), from+1 {
		if err := w.Owned(rdb.StreamID(idOfKey(cursor.Key()))); err != nil {
			return err
		}
	}
	return cursor.Err()
}
