package value

import "sort"

// StreamTrim says which of a stream's oldest entries are to go.
type StreamTrim struct {
	// ByID chooses MinID in place of MaxLen.
	ByID   bool
	MinID  StreamID
	MaxLen int64
	// Approximate removes only whole nodes, with up to Limit entries unless that is 0.
	Approximate bool
	Limit       int64
}

// allows reports whether so many entries of the stream's length may be left.
func (t *StreamTrim) allows(left, length int64) bool {
	return (t.ByID || left >= t.MaxLen) && (t.Limit == 0 || length-left <= t.Limit)
}

// Trim returns how many entries it removed.
func (s *Stream) Trim(t *StreamTrim) (removed int64, err error) {
	if !t.ByID && s.Len <= t.MaxLen {
		return 0, nil
	}
	length := s.Len
	nodes, left, err := s.nodesToTrim(t)
	if err == nil && nodes > 0 {
		s.Len, err = left, s.nodes.DeleteRange(0, nodes)
	}
	if err == nil && !t.Approximate && s.Len > 0 {
		err = s.trimFirstNode(t)
	}
	switch {
	case err != nil:
	case s.Len == 0:
		s.First, s.Top = StreamID{}, StreamID{}
	case s.Len < length:
		s.First, err = s.edge(false)
	}
	return length - s.Len, err
}

// nodesToTrim returns how many whole nodes go, and how many entries the others have.
func (s *Stream) nodesToTrim(t *StreamTrim) (nodes, left int64, err error) {
	const walkedBeforeLeap = 3
	var n streamNode
	c, left := s.nodes.Cursor(), s.Len
	for ok := c.SeekRank(0); ok && (t.ByID || left > t.MaxLen) && n.load(&c); {
		if !t.allows(left-n.live, s.Len) || t.ByID && !n.lastID().Before(t.MinID) {
			break
		}
		if nodes, left = nodes+1, left-n.live; nodes != walkedBeforeLeap {
			ok = c.Next()
			continue
		}
		if nodes, left, err = s.leap(t, nodes, left); err != nil {
			return 0, 0, err
		}
		ok = c.SeekRank(nodes)
	}
	return nodes, left, c.Err()
}

// leap goes on with nodesToTrim by bisection, among the nodes after the last deleted entry.
func (s *Stream) leap(t *StreamTrim, nodes, left int64) (newNodes, newLeft int64, err error) {
	var n streamNode
	c, start := s.nodes.Cursor(), nodes
	if findNode(&c, s.lastHole) {
		start = max(start, c.Rank()+1)
	}
	sort.Search(int(s.Nodes()-start), func(i int) (tooFar bool) {
		rank := start + int64(i)
		if !c.SeekRank(rank) || !n.load(&c) || !t.allows(s.appended-n.ordinal, s.Len) || t.ByID && t.MinID.Before(n.master) {
			return true
		}
		nodes, left = rank, s.appended-n.ordinal
		return false
	})
	return nodes, left, c.Err()
}

func (s *Stream) trimFirstNode(t *StreamTrim) error {
	if t.ByID && !s.First.Before(t.MinID) || !t.ByID && s.Len <= t.MaxLen {
		return nil
	}
	var n streamNode
	c := s.nodes.Cursor()
	if !c.SeekRank(0) || !n.load(&c) {
		return c.Err()
	}
	s.edit(&n, 0)
	var e StreamEntry
	for n.front() < n.pack.End() && (t.ByID || s.Len > t.MaxLen) {
		if n.read(n.front(), &e); t.ByID && !e.ID.Before(t.MinID) {
			break
		}
		if e.live() {
			n.remove(&e)
			s.Len--
		}
		n.skip = e.end - n.entriesAt
	}
	return s.nodes.Replace(&c, n.finish())
}
