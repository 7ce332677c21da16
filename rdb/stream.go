package rdb

import (
	"encoding/binary"

	"terrace/codec"
)

// StreamID names an entry of a stream.
type StreamID struct{ Time, Seq uint64 }

const streamIDSize = 16

func (id StreamID) before(other StreamID) bool {
	return id.Time < other.Time || id.Time == other.Time && id.Seq < other.Seq
}

// StreamState is what a stream knows beside its entries and groups.
type StreamState struct {
	Len, EntriesAdded       int64
	First, Last, MaxDeleted StreamID
}

// Group is a consumer group. EntriesRead is -1 if that is not known, as in StreamListpacks.
type Group struct {
	Name        []byte
	LastID      StreamID
	EntriesRead int64
}

// Pending is an entry that a group has delivered, and that is not yet acknowledged.
type Pending struct {
	ID                      StreamID
	DeliveredAt, Deliveries int64
}

// Consumer is a member of a group. Times are Unix milliseconds; an ActiveAt of -1 is never.
type Consumer struct {
	Name             []byte
	SeenAt, ActiveAt int64
}

// StreamVisitor is shown a stream's nodes, its state, and its groups. After each group come
// its pending entries, then its consumers, each with the IDs that it owns, then those
// that Redis's XNACK has taken from their owners.
type StreamVisitor interface {
	// Node gets Redis's listpack, whose live entries are in order and after all earlier ones.
	Node(master StreamID, node codec.Listpack) error
	State(StreamState) error
	Group(Group) error
	Pending(Pending) error
	Consumer(Consumer) error
	Owned(StreamID) error
	Released(StreamID) error
}

// Stream reads a stream. It passes over Redis's records of idempotent producers.
func (r *Reader) Stream(e Encoding, v StreamVisitor) error {
	var found StreamState
	r.repeat(func() {
		key := r.text(&r.second)
		if len(key) != streamIDSize {
			r.fail("the key of a stream's node is not an ID")
			return
		}
		master := StreamID{binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(key[8:])}
		if node := r.listpack(e); node != nil && !found.addNode(master, node) {
			r.fail("malformed node of a stream")
		} else {
			r.show(func() error { return v.Node(master, node) })
		}
	})
	state := StreamState{Len: r.count(), Last: r.id(), First: found.First}
	if state.EntriesAdded = state.Len; e >= StreamListpacks2 {
		r.id() // the first entry's, which the nodes have told
		state.MaxDeleted, state.EntriesAdded = r.id(), r.count()
	}
	if state.Len != found.Len || state.Last.before(found.Last) || state.EntriesAdded < state.Len {
		r.fail("a stream's length or last ID does not fit its entries")
	}
	r.show(func() error { return v.State(state) })
	r.repeat(func() { r.group(e, v) })
	if e >= StreamListpacks4 {
		r.skipProducers()
	}
	return r.err
}

// show calls a visitor unless the Reader has stopped.
func (r *Reader) show(visit func() error) {
	if r.err == nil {
		r.stop(visit())
	}
}

func (r *Reader) id() StreamID    { return StreamID{r.number(), r.number()} }
func (r *Reader) rawID() StreamID { return StreamID{r.bigEndian(8), r.bigEndian(8)} }
func (r *Reader) time() int64     { return int64(r.littleEndian(8)) }

func (r *Reader) group(e Encoding, v StreamVisitor) {
	g := Group{Name: r.text(&r.first), LastID: r.id(), EntriesRead: -1}
	if e >= StreamListpacks2 {
		if g.EntriesRead = int64(r.number()); g.EntriesRead < -1 {
			r.fail("a group's count of entries read is out of range")
		}
	}
	r.show(func() error { return v.Group(g) })
	var last StreamID
	r.repeat(func() {
		p := Pending{ID: r.rawID(), DeliveredAt: r.time(), Deliveries: r.count()}
		if !last.before(p.ID) {
			r.fail("a group's pending entries are out of order")
		}
		last = p.ID
		r.show(func() error { return v.Pending(p) })
	})
	r.repeat(func() {
		c := Consumer{Name: r.text(&r.first), SeenAt: r.time()}
		if c.ActiveAt = c.SeenAt; e >= StreamListpacks3 {
			c.ActiveAt = r.time()
		}
		r.show(func() error { return v.Consumer(c) })
		r.rawIDs(v.Owned)
	})
	if e >= StreamListpacks5 {
		r.rawIDs(v.Released)
	}
}

func (r *Reader) rawIDs(visit func(StreamID) error) {
	r.repeat(func() {
		id := r.rawID()
		r.show(func() error { return visit(id) })
	})
}

func (r *Reader) skipProducers() {
	r.number() // how long a message's name is remembered
	r.number() // and how many are
	r.repeat(func() {
		r.text(&r.first) // the producer
		r.repeat(func() {
			r.text(&r.first) // its name for a message
			r.id()
		})
	})
	r.number() // the messages added
	r.number() // and the duplicates refused
}

// BeginStream starts a stream. The rest follows in the order in which a StreamVisitor sees it.
// Each call takes the length of the list that comes next.
func (w *Writer) BeginStream(nodes int64) {
	w.begin(StreamListpacks3)
	w.number(uint64(nodes))
}

// Node writes a node of entries.
func (w *Writer) Node(master StreamID, node codec.Listpack) error {
	w.number(streamIDSize)
	w.rawID(master)
	w.text(node)
	return w.done()
}

// State follows the last node.
func (w *Writer) State(s StreamState, groups int64) {
	w.number(uint64(s.Len))
	w.id(s.Last)
	w.id(s.First)
	w.id(s.MaxDeleted)
	w.number(uint64(s.EntriesAdded))
	w.number(uint64(groups))
}

// Group starts a group.
func (w *Writer) Group(g Group, pending int64) {
	w.text(g.Name)
	w.id(g.LastID)
	w.number(uint64(g.EntriesRead))
	w.number(uint64(pending))
}

// Pending writes one of the group's pending entries.
func (w *Writer) Pending(p Pending) error {
	w.rawID(p.ID)
	w.littleEndian(uint64(p.DeliveredAt))
	w.number(uint64(p.Deliveries))
	return w.done()
}

// BeginConsumers follows the group's pending entries.
func (w *Writer) BeginConsumers(consumers int64) { w.number(uint64(consumers)) }

// Consumer starts a consumer.
func (w *Writer) Consumer(c Consumer, owned int64) {
	w.text(c.Name)
	w.littleEndian(uint64(c.SeenAt))
	w.littleEndian(uint64(c.ActiveAt))
	w.number(uint64(owned))
}

// Owned writes the ID of one of the consumer's pending entries.
func (w *Writer) Owned(id StreamID) error {
	w.rawID(id)
	return w.done()
}

func (w *Writer) id(id StreamID) {
	w.number(id.Time)
	w.number(id.Seq)
}

func (w *Writer) rawID(id StreamID) {
	w.buffer = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(w.buffer, id.Time), id.Seq)
}
