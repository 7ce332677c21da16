package value

import (
	"math"
	"math/rand/v2"

	"terrace/engine/tree"
)

// maxNodeBytes bounds a node whatever the limits say, since each new entry rewrites it.
const maxNodeBytes = 16 << 10

// Stream is a tree of Redis's nodes, and a second tree for all that consumer groups keep.
// It has no small form, and exists even when it is empty.
type Stream struct {
	StreamState
	x             *Context
	nodes, groups tree.Tree
	scratch, key  []byte
}

// StreamState is what a stream's head tells, with no page read. Only Stream changes it.
type StreamState struct {
	Len, EntriesAdded int64
	// First and Top are the IDs of the oldest and newest entries, or zero.
	First, Top StreamID
	// LastID is what a new entry's ID must exceed.
	LastID, MaxDeletedID StreamID

	// appended and lastHole are EntriesAdded and MaxDeletedID, but clients cannot set them.
	// Past lastHole, the nodes' ordinals tell how many entries there are.
	appended int64
	lastHole StreamID

	// numbered counts the groups ever made.
	numbered int64
	// stamp changes when a group is made, destroyed or rewound. It is random so that it
	// also tells one stream from another that has taken its key.
	stamp int64
	// drained has a bit for each early group that is known to have nothing left to read.
	drained int64
}

const streamStateSize = 5*streamIDSize + 6*8

// StreamState returns zero unless the head is a stream's.
func (h *Head) StreamState() (s StreamState) {
	if h.Kind == StreamPaged {
		s.decode(h.rest())
	}
	return s
}

func (s *StreamState) decode(b []byte) {
	for _, id := range [...]*StreamID{&s.First, &s.Top, &s.LastID, &s.MaxDeletedID, &s.lastHole} {
		*id, b = decodeStreamID(b), b[streamIDSize:]
	}
	s.Len, s.EntriesAdded, s.appended = intAt(b, 0), intAt(b, 1), intAt(b, 2)
	s.numbered, s.stamp, s.drained = intAt(b, 3), intAt(b, 4), intAt(b, 5)
}

func (s *StreamState) restamp() { s.stamp, s.drained = rand.Int64(), 0 }

// Stream opens a stream.
func (x *Context) Stream(h Head) Stream {
	s := Stream{x: x}
	if rest := x.openTrees(h, &s.nodes, &s.groups); h.Exists() {
		s.decode(rest)
	}
	return s
}

// Head is never zero.
func (s *Stream) Head() Head {
	var buffer [streamStateSize]byte
	b := buffer[:0]
	for _, id := range [...]StreamID{s.First, s.Top, s.LastID, s.MaxDeletedID, s.lastHole} {
		b = id.append(b)
	}
	b = appendInts(b, s.Len, s.EntriesAdded, s.appended, s.numbered, s.stamp, s.drained)
	return s.x.pagedHead(StreamPaged, b, &s.nodes, &s.groups)
}

// Nodes returns the number of nodes.
func (s *Stream) Nodes() int64 { return s.nodes.Len() }

// buffer returns the one empty buffer in which nodes are edited.
func (s *Stream) buffer(size int) []byte {
	const usualGrowth = 128
	if cap(s.scratch) < size+usualGrowth {
		s.scratch = s.x.Buffer(size + usualGrowth)
	}
	return s.scratch
}

// edit gives a node bytes of its own, with room for so many more.
func (s *Stream) edit(n *streamNode, room int) {
	n.pack = append(s.buffer(len(n.pack)+room), n.pack...)
}

// findNode moves to the last node whose master is not after the ID.
func findNode(c *tree.Cursor, id StreamID) bool {
	var key [streamIDSize]byte
	return c.Find(id.append(key[:0])) || c.Prev()
}

// Add appends an entry, whose ID must be after LastID.
func (s *Stream) Add(id StreamID, pairs [][]byte) error {
	size := 0
	for _, text := range pairs {
		size += len(text)
	}
	limits, maxBytes := s.x.Limits, maxNodeBytes
	if limits.StreamNodeMaxBytes > 0 {
		maxBytes = min(maxBytes, limits.StreamNodeMaxBytes)
	}
	var n streamNode
	var err error
	c, room := s.nodes.Cursor(), size+4*len(pairs)
	if s.Nodes() > 0 && c.SeekRank(s.Nodes()-1) && c.ValueLen()-nodeTrailerSize+size < maxBytes && n.load(&c) &&
		(limits.StreamNodeMaxEntries == 0 || n.live+n.deleted < int64(limits.StreamNodeMaxEntries)) {
		s.edit(&n, room)
		n.add(id, pairs)
		err = s.nodes.Replace(&c, n.finish())
	} else if err = c.Err(); err == nil {
		var key [streamIDSize]byte
		n.start(s.buffer(room), id, s.appended, pairs)
		n.add(id, pairs)
		err = s.nodes.Append(id.append(key[:0]), n.finish())
	}
	if s.Len == 0 {
		s.First = id
	}
	s.Len, s.EntriesAdded, s.appended = s.Len+1, max(s.EntriesAdded, s.EntriesAdded+1), s.appended+1
	s.Top, s.LastID, s.drained = id, id, 0
	return err
}

// Expect says that the entry is about to be looked up.
func (s *Stream) Expect(id StreamID) {
	var key [streamIDSize]byte
	s.nodes.Expect(id.append(key[:0]))
}

// Delete removes an entry, and reports whether it was there.
func (s *Stream) Delete(id StreamID) (found bool, err error) {
	r := s.Range(id, id, false)
	if !r.Next() {
		return false, r.Err()
	}
	if n := &r.node; n.live == 1 {
		err = s.nodes.Remove(&r.cursor)
	} else {
		s.edit(n, 0)
		n.remove(&r.Entry)
		err = s.nodes.Replace(&r.cursor, n.finish())
	}
	if err != nil {
		return false, err
	}
	if s.MaxDeletedID.Before(id) {
		s.MaxDeletedID = id
	}
	if s.lastHole.Before(id) {
		s.lastHole = id
	}
	switch s.Len--; {
	case s.Len == 0:
		s.First, s.Top = StreamID{}, StreamID{}
	case id == s.First:
		s.First, err = s.edge(false)
	case id == s.Top:
		s.Top, err = s.edge(true)
	}
	return true, err
}

// edge finds the first or last entry of a stream that has lost the one that it knew.
func (s *Stream) edge(last bool) (StreamID, error) {
	r := s.Range(s.First, s.Top, last)
	r.Next()
	return r.Entry.ID, r.Err()
}

// SetLastID takes an ID that is not before Top.
func (s *Stream) SetLastID(id StreamID) error {
	lowered := id.Before(s.LastID)
	if s.LastID = id; !lowered || s.Nodes() == 0 {
		return nil
	}
	if s.Len == 0 {
		return s.nodes.Drop()
	}
	// Deleted entries past the ID must go, or new ones would be out of order.
	var n streamNode
	c := s.nodes.Cursor()
	if !c.SeekRank(s.Nodes()-1) || !n.load(&c) || !id.Before(n.lastID()) {
		return c.Err()
	}
	s.edit(&n, 0)
	for id.Before(n.lastID()) {
		n.pack = n.pack.Delete(n.before(n.pack.End()), math.MaxInt)
		n.deleted--
	}
	return s.nodes.Replace(&c, n.finish())
}

// SetHistory changes what the stream says about its past, from which groups reckon their lag.
func (s *Stream) SetHistory(entriesAdded int64, maxDeleted StreamID) {
	s.EntriesAdded, s.MaxDeletedID = entriesAdded, maxDeleted
}

// StreamRange walks over entries. It is valid until the entries change; groups may.
type StreamRange struct {
	Entry StreamEntry

	cursor   tree.Cursor
	node     streamNode
	at       int
	from, to StreamID
	reverse  bool
	more     bool
}

// Range returns the entries from one ID to another, both included.
func (s *Stream) Range(from, to StreamID, reverse bool) (r StreamRange) {
	if from.Before(s.First) {
		from = s.First
	}
	if s.Top.Before(to) {
		to = s.Top
	}
	if s.Len == 0 || to.Before(from) {
		return r
	}
	r.cursor, r.from, r.to, r.reverse = s.nodes.Cursor(), from, to, reverse
	start := from
	if reverse {
		start = to
	}
	// While edge looks for a new First, the start may be before all nodes.
	if r.more = (findNode(&r.cursor, start) || r.cursor.SeekRank(0)) && r.node.load(&r.cursor); !r.more {
		return r
	}
	if r.at = r.node.seek(start); reverse && r.at < r.node.pack.End() {
		r.node.read(r.at, &r.Entry)
		r.at = r.Entry.end
	}
	return r
}

// Next moves to the next entry, and reports false at the end or after an error.
func (r *StreamRange) Next() bool {
	n, e := &r.node, &r.Entry
	for r.more {
		switch {
		case !r.reverse && r.at < n.pack.End():
			n.read(r.at, e)
			r.at, r.more = e.end, e.ID.Before(r.to)
		case r.reverse && r.at > n.front():
			n.read(n.before(r.at), e)
			r.at, r.more = e.at, r.from.Before(e.ID)
		case r.reverse:
			r.more = r.cursor.Prev() && n.load(&r.cursor)
			r.at = n.pack.End()
			continue
		default:
			r.more = r.cursor.Next() && n.load(&r.cursor)
			r.at = n.front()
			continue
		}
		if e.live() && !e.ID.Before(r.from) && !r.to.Before(e.ID) {
			return true
		}
	}
	return false
}

// Err returns the error that stopped Next, if any.
func (r *StreamRange) Err() error { return r.cursor.Err() }

// Count returns how many entries a range has, up to a limit. It reads only the two ends,
// unless an entry has been deleted at or after the start.
func (s *Stream) Count(from, to StreamID, limit int64) (n int64, err error) {
	if to.Before(from) {
		return 0, nil
	}
	if !s.lastHole.IsZero() && !s.lastHole.Before(from) {
		r := s.Range(from, to, false)
		for n < limit && r.Next() {
			n++
		}
		return n, r.Err()
	}
	n, err = s.countFrom(from)
	if after, ok := to.Next(); ok && err == nil {
		var beyond int64
		beyond, err = s.countFrom(after)
		n -= beyond
	}
	return min(n, limit), err
}

// countFrom counts the entries from an ID on, which must be after lastHole.
func (s *Stream) countFrom(id StreamID) (n int64, err error) {
	r := s.Range(id, MaxStreamID(), false)
	for start := r.node.master; r.Next(); n++ {
		if r.node.master != start {
			return n + s.appended - r.node.ordinal, nil
		}
	}
	return n, r.Err()
}
