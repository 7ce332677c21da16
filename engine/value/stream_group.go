package value

import (
	"bytes"
	"encoding/binary"
	"iter"

	"terrace/engine/tree"
)

// Groups and consumers have numbers, so that long names are stored once. A key of the tree
// of groups is a group's number, a section and a rest. No number's bytes are a prefix
// of another's, so every list is one range of keys, and so is a whole group.
const (
	sectionGroups    = iota // only under number 0; name: number, entries read, last ID
	sectionConsumers        // name: number, seen time, active time
	sectionNames            // consumer's number: name
	sectionOwned            // consumer's number, ID: nothing
	sectionPending          // ID: delivery time, deliveries, consumer's number
)

// UnknownCount stands for a group's entries read, or lag, when deletions hide it.
const UnknownCount = -1

// StreamGroup is a copy of a consumer group's record.
type StreamGroup struct {
	Name        []byte
	LastID      StreamID
	EntriesRead int64
	number      int64
}

// StreamConsumer is a copy of a consumer's record. Times are Unix milliseconds.
type StreamConsumer struct {
	Name []byte
	// SeenAt is its latest attempt to read or claim, and ActiveAt its latest success or -1.
	SeenAt, ActiveAt int64
	number           int64
}

// keyOf returns a key that is valid until the next call, with room for a number and an ID.
func (s *Stream) keyOf(group int64, section byte, name []byte) []byte {
	if size := 2*binary.MaxVarintLen64 + 1 + streamIDSize + len(name); cap(s.key) < size {
		s.key = s.x.Buffer(size + 64)
	}
	return append(append(binary.AppendUvarint(s.key, uint64(group)), section), name...)
}

func (s *Stream) consumerKey(g *StreamGroup, section byte, consumer int64) []byte {
	return binary.AppendUvarint(s.keyOf(g.number, section, nil), uint64(consumer))
}

// ranks returns the range of the keys with a prefix, which ends in a number or a section.
func (s *Stream) ranks(prefix []byte) (from, to int64, err error) {
	if from, _, err = s.groups.Rank(prefix); err == nil {
		prefix[len(prefix)-1]++
		to, _, err = s.groups.Rank(prefix)
	}
	return from, to, err
}

func (s *Stream) countPrefix(prefix []byte) (int64, error) {
	from, to, err := s.ranks(prefix)
	return to - from, err
}

func (s *Stream) deletePrefix(prefix []byte) error {
	from, to, err := s.ranks(prefix)
	if err != nil {
		return err
	}
	return s.groups.DeleteRange(from, to)
}

// records yields the records in a section of names, or at last an error.
func records[T any](s *Stream, group int64, section byte, decode func(name, b []byte) T) iter.Seq2[T, error] {
	c, prefix := s.groups.Cursor(), s.x.Copy(s.keyOf(group, section, nil))
	return func(yield func(T, error) bool) {
		for ok := c.Seek(prefix); ok && bytes.HasPrefix(c.Key(), prefix); ok = c.Next() {
			if !yield(decode(c.Key()[len(prefix):], c.Value()), nil) {
				return
			}
		}
		if c.Err() != nil {
			var none T
			yield(none, c.Err())
		}
	}
}

func decodeGroup(name, b []byte) StreamGroup {
	return StreamGroup{Name: name, number: intAt(b, 0), EntriesRead: intAt(b, 1), LastID: decodeStreamID(b[16:])}
}

// Group looks a group up.
func (s *Stream) Group(name []byte) (g StreamGroup, found bool, err error) {
	b, found, err := s.groups.Get(s.keyOf(0, sectionGroups, name))
	if found {
		g = decodeGroup(name, b)
	}
	return g, found, err
}

// Groups yields the groups by name.
func (s *Stream) Groups() iter.Seq2[StreamGroup, error] {
	return records(s, 0, sectionGroups, decodeGroup)
}

// GroupCount returns the number of groups.
func (s *Stream) GroupCount() (int64, error) { return s.countPrefix(s.keyOf(0, sectionGroups, nil)) }

// SetGroup makes a group, whose name must be free, or moves one that Group gave to any ID.
func (s *Stream) SetGroup(g *StreamGroup) error {
	if g.number == 0 {
		s.numbered++
		g.number = s.numbered
	}
	s.restamp()
	return s.SaveGroup(g)
}

// SaveGroup stores a group that has moved forward.
func (s *Stream) SaveGroup(g *StreamGroup) error {
	if !g.LastID.Before(s.Top) {
		s.drained |= g.bit()
	}
	var buffer [16 + streamIDSize]byte
	_, err := s.groups.Put(s.keyOf(0, sectionGroups, g.Name), g.LastID.append(appendInts(buffer[:0], g.number, g.EntriesRead)))
	return err
}

// bit is zero for all but the early groups.
func (g *StreamGroup) bit() int64 { return 1 << (g.number - 1) }

// DestroyGroup removes a group with its consumers and pending entries, and reads few of them.
func (s *Stream) DestroyGroup(g *StreamGroup) error {
	s.restamp()
	if _, err := s.groups.Delete(s.keyOf(0, sectionGroups, g.Name)); err != nil {
		return err
	}
	key := s.keyOf(g.number, 0, nil)
	return s.deletePrefix(key[:len(key)-1])
}

// StreamWatch is what a blocked reader has seen of a stream.
type StreamWatch struct {
	after      StreamID
	group      bool
	stamp, bit int64
}

// WatchAfter is for a reader that waits for an entry after an ID.
func WatchAfter(id StreamID) StreamWatch { return StreamWatch{after: id} }

// WatchGroup is for a reader that waits for an entry that its group has not had.
func (s *Stream) WatchGroup(g *StreamGroup) StreamWatch {
	return StreamWatch{after: g.LastID, group: true, stamp: s.stamp, bit: g.bit()}
}

// Changed reports whether the reader should look again, now that its key has this head.
func (w *StreamWatch) Changed(h Head) bool {
	s := h.StreamState()
	if w.group && (h.Kind != StreamPaged || s.stamp != w.stamp) {
		return true
	}
	return w.after.Before(s.Top) && s.drained&w.bit == 0
}

// Advance moves a group on to the next entry. It must then be saved.
func (s *Stream) Advance(g *StreamGroup, id StreamID) {
	switch {
	case g.EntriesRead != UnknownCount && !g.LastID.Before(s.First) && !s.deletedFrom(g.LastID):
		g.EntriesRead = max(g.EntriesRead, g.EntriesRead+1) // which cannot overflow
	case s.EntriesAdded != 0:
		g.EntriesRead = s.entriesUpTo(id)
	}
	g.LastID = id
}

// Lag returns how many entries a group has yet to read, if that can be told.
func (s *Stream) Lag(g *StreamGroup) (lag int64, known bool) {
	switch {
	case s.EntriesAdded == 0 || s.Len == 0:
		return 0, true
	case g.LastID.Before(s.First) && s.MaxDeletedID.Before(s.First):
		return s.Len, true
	case g.EntriesRead != UnknownCount && !s.deletedFrom(g.LastID):
		return s.EntriesAdded - g.EntriesRead, true
	}
	read := s.entriesUpTo(g.LastID)
	return s.EntriesAdded - read, read != UnknownCount
}

func (s *Stream) deletedFrom(id StreamID) bool {
	return !s.MaxDeletedID.IsZero() && !s.MaxDeletedID.Before(id)
}

// entriesUpTo returns how many entries a stream that is not empty had been given when it
// reached an ID, in the cases in which Redis can tell.
func (s *Stream) entriesUpTo(id StreamID) int64 {
	switch {
	case !id.IsZero() && id.Before(s.MaxDeletedID):
		return UnknownCount
	case id == s.LastID:
		return s.EntriesAdded
	case s.LastID.Before(id) || !s.MaxDeletedID.Before(s.First) || s.First.Before(id):
		return UnknownCount
	case id == s.First:
		return s.EntriesAdded - s.Len + 1
	}
	return s.EntriesAdded - s.Len
}

func decodeConsumer(name, b []byte) StreamConsumer {
	return StreamConsumer{Name: name, number: intAt(b, 0), SeenAt: intAt(b, 1), ActiveAt: intAt(b, 2)}
}

// Consumer looks a consumer up.
func (s *Stream) Consumer(g *StreamGroup, name []byte) (c StreamConsumer, found bool, err error) {
	b, found, err := s.groups.Get(s.keyOf(g.number, sectionConsumers, name))
	if found {
		c = decodeConsumer(name, b)
	}
	return c, found, err
}

// Consumers yields a group's consumers by name.
func (s *Stream) Consumers(g *StreamGroup) iter.Seq2[StreamConsumer, error] {
	return records(s, g.number, sectionConsumers, decodeConsumer)
}

// ConsumerCount returns the number of a group's consumers.
func (s *Stream) ConsumerCount(g *StreamGroup) (int64, error) {
	return s.countPrefix(s.keyOf(g.number, sectionConsumers, nil))
}

// AddConsumer makes a consumer, whose name must be free.
func (s *Stream) AddConsumer(g *StreamGroup, name []byte, now int64) (StreamConsumer, error) {
	// The number of a deleted consumer may be used again: nothing refers to it.
	c := StreamConsumer{Name: name, SeenAt: now, ActiveAt: -1, number: 1}
	cursor := s.groups.Cursor()
	if cursor.SeekBefore(s.keyOf(g.number, sectionNames+1, nil)) {
		if last, ok := bytes.CutPrefix(cursor.Key(), s.keyOf(g.number, sectionNames, nil)); ok {
			c.number += int64(binary.BigEndian.Uint64(last))
		}
	}
	if err := cursor.Err(); err != nil {
		return c, err
	}
	if _, err := s.groups.Put(s.nameKey(g, c.number), name); err != nil {
		return c, err
	}
	return c, s.SaveConsumer(g, &c)
}

// nameKey has the number in eight bytes, so that the last key has the greatest.
func (s *Stream) nameKey(g *StreamGroup, consumer int64) []byte {
	return binary.BigEndian.AppendUint64(s.keyOf(g.number, sectionNames, nil), uint64(consumer))
}

// SaveConsumer stores a consumer's times.
func (s *Stream) SaveConsumer(g *StreamGroup, c *StreamConsumer) error {
	var buffer [24]byte
	_, err := s.groups.Put(s.keyOf(g.number, sectionConsumers, c.Name), appendInts(buffer[:0], c.number, c.SeenAt, c.ActiveAt))
	return err
}

// DeleteConsumer removes a consumer, and returns how many pending entries went with it.
func (s *Stream) DeleteConsumer(g *StreamGroup, c *StreamConsumer) (pending int64, err error) {
	from, to, err := s.ranks(s.consumerKey(g, sectionOwned, c.number))
	// The pending section comes last, so deleting from it changes none of these ranks.
	for rank := from; rank < to && err == nil; rank++ {
		var key []byte
		if key, _, err = s.groups.At(rank); err == nil {
			_, err = s.groups.Delete(s.pendingKey(g, idOfKey(key)))
		}
	}
	if err == nil {
		err = s.groups.DeleteRange(from, to)
	}
	if err == nil {
		_, err = s.groups.Delete(s.nameKey(g, c.number))
	}
	if err == nil {
		_, err = s.groups.Delete(s.keyOf(g.number, sectionConsumers, c.Name))
	}
	return to - from, err
}

// mustGet is for a key that another one refers to.
func (s *Stream) mustGet(key []byte) ([]byte, error) {
	b, found, err := s.groups.Get(key)
	if err == nil && !found {
		err = tree.ErrMalformed
	}
	return b, err
}
