package value

import (
	"bytes"

	"terrace/codec"
	"terrace/engine/tree"
)

// streamNode is an item of a stream's tree of nodes. Its key is the master ID, and its value is
// Redis's listpack and then two numbers of our own, ordinal and skip. The listpack holds:
//
//	live entries | deleted entries | number of master fields | their names | 0 | entry...
//
// An entry is as follows, or has only the values after its ID if it has the master's fields:
//
//	flags | time and seq, less the master's | number of fields | name, value... | elements so far
type streamNode struct {
	master StreamID
	pack   codec.Listpack
	// ordinal is how many entries the stream had been given when the node was made.
	ordinal int64
	// skip is a number of bytes, at the start of the entries, in which all are deleted.
	skip int

	live, deleted      int64
	fields             int
	namesAt, entriesAt int
}

const (
	nodeTrailerSize = 16

	entryDeleted    = 1
	entrySameFields = 2
)

// load reads the cursor's node, and reports false if that has stopped the cursor.
func (n *streamNode) load(c *tree.Cursor) bool {
	b := c.Value()
	if b == nil {
		return false
	}
	end := len(b) - nodeTrailerSize
	n.master, n.pack, n.ordinal, n.skip = decodeStreamID(c.Key()), b[:end:end], intAt(b[end:], 0), int(intAt(b[end:], 1))
	n.parse()
	return true
}

// parse reads what comes before the entries.
func (n *streamNode) parse() {
	var at int
	var fields int64
	n.live, at = n.int(n.pack.First())
	n.deleted, at = n.int(at)
	fields, n.namesAt = n.int(at)
	n.fields = int(fields)
	n.entriesAt = n.pack.Skip(n.namesAt, n.fields+1)
}

// start makes a node with no entries, in buffer, whose master has the fields of the pairs.
func (n *streamNode) start(buffer []byte, master StreamID, ordinal int64, pairs [][]byte) {
	*n = streamNode{master: master, ordinal: ordinal, fields: len(pairs) / 2}
	pack := codec.NewListpack(buffer).AppendInt(0).AppendInt(0).AppendInt(int64(n.fields))
	n.namesAt = pack.End()
	for i := 0; i < len(pairs); i += 2 {
		pack = pack.Append(pairs[i])
	}
	n.pack = pack.AppendInt(0)
	n.entriesAt = n.pack.End()
}

// finish returns an edited node as an item's value. Its offsets are then out of date.
func (n *streamNode) finish() []byte {
	first := n.pack.First()
	pack := n.pack.ReplaceInt(n.pack.Next(first), n.deleted).ReplaceInt(first, n.live)
	return appendInts(pack, n.ordinal, int64(n.skip))
}

func (n *streamNode) int(at int) (value int64, next int) {
	if b := n.pack[at]; b < 0x80 { // the usual case, a small number in two bytes
		return int64(b), at + 2
	}
	value, _ = n.pack.Int(at)
	return value, n.pack.Next(at)
}

// front returns an offset before which no entry is live.
func (n *streamNode) front() int { return n.entriesAt + n.skip }

// read fills in the entry at an offset.
func (n *streamNode) read(at int, e *StreamEntry) {
	e.at = at
	e.flags, at = n.int(at)
	time, at := n.int(at)
	seq, at := n.int(at)
	e.ID = StreamID{n.master.Time + uint64(time), n.master.Seq + uint64(seq)}
	e.Fields, e.nameAt = n.fields, n.namesAt
	elements := n.fields
	if e.flags&entrySameFields == 0 {
		var fields int64
		fields, at = n.int(at)
		e.Fields, elements = int(fields), 2*int(fields)
	}
	e.pack, e.valueAt, e.end = n.pack, at, n.pack.Skip(at, elements+1)
}

// before returns the offset of the entry that ends at an offset.
func (n *streamNode) before(at int) int {
	at = n.pack.Prev(at)
	elements, _ := n.int(at)
	return n.pack.Skip(at, -int(elements))
}

// lastID may be that of a deleted entry.
func (n *streamNode) lastID() StreamID {
	var e StreamEntry
	n.read(n.before(n.pack.End()), &e)
	return e.ID
}

// seek returns the offset of the first entry from front on that is not before the ID, or the end.
func (n *streamNode) seek(id StreamID) int {
	at, end := n.front(), n.pack.End()
	if !n.master.Before(id) {
		return at
	}
	// Readers are mostly near the newest entry, so start from whichever end seems closer.
	last := n.lastID()
	if last.Before(id) {
		return end
	}
	fromEnd := last.Time-id.Time < id.Time-n.master.Time
	if last.Time == n.master.Time {
		fromEnd = last.Seq-id.Seq < id.Seq-n.master.Seq
	}
	var e StreamEntry
	if fromEnd {
		for ; end > at; end = e.at {
			if n.read(n.before(end), &e); e.ID.Before(id) {
				break
			}
		}
		return end
	}
	for ; at < end; at = e.end {
		if n.read(at, &e); !e.ID.Before(id) {
			break
		}
	}
	return at
}

func (n *streamNode) hasFieldsOf(pairs [][]byte) bool {
	if len(pairs) != 2*n.fields {
		return false
	}
	var digits [20]byte
	for i, at := 0, n.namesAt; i < len(pairs); i, at = i+2, n.pack.Next(at) {
		if !bytes.Equal(n.pack.Text(at, &digits), pairs[i]) {
			return false
		}
	}
	return true
}

func (n *streamNode) add(id StreamID, pairs [][]byte) {
	same, flags, elements := n.hasFieldsOf(pairs), int64(0), len(pairs)+4
	if same {
		flags, elements = entrySameFields, len(pairs)/2+3
	}
	pack := n.pack.AppendInt(flags).AppendInt(int64(id.Time - n.master.Time)).AppendInt(int64(id.Seq - n.master.Seq))
	if same {
		for i := 1; i < len(pairs); i += 2 {
			pack = pack.Append(pairs[i])
		}
	} else {
		pack = pack.AppendInt(int64(len(pairs) / 2))
		pack = pack.Insert(pack.End(), pairs...)
	}
	n.pack = pack.AppendInt(int64(elements))
	n.live++
}

// remove marks a live entry as deleted, which moves nothing.
func (n *streamNode) remove(e *StreamEntry) {
	n.pack = n.pack.ReplaceInt(e.at, e.flags|entryDeleted)
	n.live, n.deleted = n.live-1, n.deleted+1
	if e.at == n.front() {
		n.skip = e.end - n.entriesAt
	}
}

// StreamEntry is an entry whose fields can be read once, in order.
type StreamEntry struct {
	ID     StreamID
	Fields int

	pack                     codec.Listpack
	flags                    int64
	at, nameAt, valueAt, end int
}

func (e *StreamEntry) live() bool { return e.flags&entryDeleted == 0 }

// NextName returns the next field's name, perhaps in digits. NextValue must follow.
func (e *StreamEntry) NextName(digits *[20]byte) []byte {
	if e.flags&entrySameFields == 0 {
		return e.NextValue(digits)
	}
	at := e.nameAt
	e.nameAt = e.pack.Next(at)
	return e.pack.Text(at, digits)
}

// NextValue returns the field's value, perhaps in digits.
func (e *StreamEntry) NextValue(digits *[20]byte) []byte {
	at := e.valueAt
	e.valueAt = e.pack.Next(at)
	return e.pack.Text(at, digits)
}
