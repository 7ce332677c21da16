package rdb

import "terrace/codec"

// A node of a stream is a listpack of:
//
//	live entries | deleted entries | number of master fields | their names | 0 | entry...
//
// An entry is as follows, or has only the values after its ID if it has the master's fields:
//
//	flags | time and seq, less the master's | number of fields | name, value... | elements so far
const entryDeleted, entrySameFields = 1, 2

// nodeChecker walks over a sound listpack. Once it is bad, it stays where it is.
type nodeChecker struct {
	node codec.Listpack
	at   int
	bad  bool
}

func (c *nodeChecker) int() (n int64) {
	ok := false
	if !c.bad && c.at < c.node.End() {
		n, ok = c.node.Int(c.at)
		c.at = c.node.Next(c.at)
	}
	c.bad = !ok
	return n
}

// fields reads a number of fields, which cannot be more than the node has bytes.
func (c *nodeChecker) fields() int64 {
	n := c.int()
	c.bad = c.bad || n < 1 || n > int64(len(c.node))
	return n
}

// skip may stop at the end, which the int that always follows notices.
func (c *nodeChecker) skip(elements int64) {
	if !c.bad {
		c.at = c.node.Skip(c.at, int(elements))
	}
}

// addNode counts a node's live entries, and reports whether it is sound. Deleted entries may
// be out of order: XSETID used to allow that.
func (s *StreamState) addNode(master StreamID, node codec.Listpack) bool {
	c := nodeChecker{node: node, at: node.First()}
	live, deleted, masterFields := c.int(), c.int(), c.fields()
	if c.skip(masterFields); c.int() != 0 {
		return false
	}
	for !c.bad && c.at < node.End() {
		flags := c.int()
		id := StreamID{master.Time + uint64(c.int()), master.Seq + uint64(c.int())}
		texts, numbers := masterFields, int64(3)
		if flags&entrySameFields == 0 {
			texts, numbers = 2*c.fields(), 4
		}
		c.skip(texts)
		switch {
		case c.int() != texts+numbers || flags&^(entryDeleted|entrySameFields) != 0:
			return false
		case flags&entryDeleted != 0:
			deleted--
			continue
		case !s.Last.before(id):
			return false
		case s.Len == 0:
			s.First = id
		}
		s.Len, s.Last, live = s.Len+1, id, live-1
	}
	return !c.bad && live == 0 && deleted == 0
}
