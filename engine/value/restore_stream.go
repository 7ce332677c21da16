package value

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"terrace/codec"
	"terrace/rdb"
)

// streamRestorer builds a stream as an rdb.StreamVisitor.
type streamRestorer struct {
	Stream
	estimates bool // the encoding has no counts of entries read
	group     StreamGroup
	consumer  StreamConsumer
	// An entry's deliveries and its owner come apart. They meet here, under the group's
	// number and the ID: first the time and count, and then the consumer's number.
	pending *Sorter
}

func (x *Context) restoreStream(r *rdb.Reader, e rdb.Encoding) (Head, error) {
	s := streamRestorer{Stream: x.Stream(Head{}), estimates: e == rdb.StreamListpacks, pending: x.NewSorter()}
	err := r.Stream(e, &s)
	if err == nil {
		err = s.assignPending()
	}
	return s.Head(), err
}

// Node keeps a node's live entries, so that the ordinals count every entry.
func (s *streamRestorer) Node(master rdb.StreamID, pack codec.Listpack) error {
	n := streamNode{master: StreamID(master), pack: pack}
	if n.parse(); n.live == 0 {
		return nil
	}
	var first StreamEntry
	for n.read(n.entriesAt, &first); !first.live(); {
		n.read(first.end, &first)
	}
	if n.deleted > 0 || first.ID != n.master {
		n.compact(s.buffer(len(pack)), first.ID)
	} else {
		s.edit(&n, nodeTrailerSize)
	}
	if s.Len == 0 {
		s.First = first.ID
	}
	n.ordinal, s.Top = s.Len, n.lastID()
	s.Len += n.live
	var key [streamIDSize]byte
	return s.nodes.Append(n.master.append(key[:0]), n.finish())
}

// compact copies the live entries to buffer, under a new master ID.
func (n *streamNode) compact(buffer []byte, master StreamID) {
	var digits [maxDigits]byte
	pack := codec.NewListpack(buffer)
	copyUpTo := func(at, end int) {
		for ; at < end; at = n.pack.Next(at) {
			pack = pack.Append(n.pack.Text(at, &digits))
		}
	}
	copyUpTo(n.pack.First(), n.entriesAt)
	var e StreamEntry
	for at := n.entriesAt; at < n.pack.End(); at = e.end {
		if n.read(at, &e); e.live() {
			pack = pack.AppendInt(e.flags).AppendInt(int64(e.ID.Time - master.Time)).AppendInt(int64(e.ID.Seq - master.Seq))
			copyUpTo(n.pack.Skip(at, 3), e.end)
		}
	}
	n.master, n.pack = master, pack
	n.parse()
	n.deleted = 0
}

func (s *streamRestorer) State(state rdb.StreamState) error {
	s.LastID, s.appended = StreamID(state.Last), s.Len
	s.SetHistory(state.EntriesAdded, StreamID(state.MaxDeleted))
	return nil
}

func (s *streamRestorer) Group(g rdb.Group) error {
	if _, found, err := s.Stream.Group(g.Name); found || err != nil {
		return cmp.Or(err, ErrInconsistent)
	}
	s.group = StreamGroup{Name: g.Name, LastID: StreamID(g.LastID), EntriesRead: g.EntriesRead}
	switch {
	case s.estimates && s.Len == 0:
		s.group.EntriesRead = 0
	case s.estimates:
		s.group.EntriesRead = s.entriesUpTo(s.group.LastID)
	}
	return s.SetGroup(&s.group)
}

func (s *streamRestorer) Pending(p rdb.Pending) error {
	return s.note(p.ID, p.DeliveredAt, p.Deliveries)
}

func (s *streamRestorer) note(id rdb.StreamID, facts ...int64) error {
	var key [8 + streamIDSize]byte
	var value [16]byte
	return s.pending.Add(StreamID(id).append(binary.BigEndian.AppendUint64(key[:0], uint64(s.group.number))), appendInts(value[:0], facts...))
}

func (s *streamRestorer) Consumer(c rdb.Consumer) (err error) {
	if _, found, err := s.Stream.Consumer(&s.group, c.Name); found || err != nil {
		return cmp.Or(err, ErrInconsistent)
	}
	if s.consumer, err = s.AddConsumer(&s.group, c.Name, c.SeenAt); err != nil {
		return err
	}
	s.consumer.ActiveAt = c.ActiveAt
	return s.SaveConsumer(&s.group, &s.consumer)
}

func (s *streamRestorer) Owned(id rdb.StreamID) error { return s.note(id, s.consumer.number) }

// Released gives the entry to the consumer with the empty name, which is how Redis shows it.
func (s *streamRestorer) Released(id rdb.StreamID) error {
	nobody, found, err := s.Stream.Consumer(&s.group, nil)
	if err == nil && !found {
		nobody, err = s.AddConsumer(&s.group, nil, 0)
	}
	if err != nil {
		return err
	}
	return s.note(id, nobody.number)
}

func (s *streamRestorer) assignPending() error {
	var key []byte
	for notes := s.pending; notes.Next(); {
		if len(notes.Value()) != 16 {
			return ErrInconsistent
		}
		key = append(key[:0], notes.Key()...)
		p := Pending{ID: idOfKey(key), DeliveredAt: intAt(notes.Value(), 0), Deliveries: intAt(notes.Value(), 1)}
		if !notes.Next() || !bytes.Equal(key, notes.Key()) {
			return cmp.Or(notes.Err(), ErrInconsistent)
		}
		g, c := StreamGroup{number: int64(binary.BigEndian.Uint64(key))}, StreamConsumer{number: intAt(notes.Value(), 0)}
		if err := s.Assign(&g, &c, p); err != nil {
			return err
		}
	}
	return s.pending.Err()
}
