package value

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strconv"
)

// StreamID names an entry of a stream. No entry has the zero ID.
type StreamID struct{ Time, Seq uint64 }

const (
	streamIDSize = 16
	// MaxStreamIDLen is the length of the longest ID as text.
	MaxStreamIDLen = 41
)

// MaxStreamID returns the greatest ID.
func MaxStreamID() StreamID { return StreamID{math.MaxUint64, math.MaxUint64} }

// ParseStreamID takes "time-seq", or "time" with a default for the rest.
func ParseStreamID(text []byte, defaultSeq uint64) (id StreamID, ok bool) {
	const maxText = 127 // as in Redis
	if len(text) > maxText {
		return id, false
	}
	time, seq, hasSeq := bytes.Cut(text, []byte{'-'})
	id.Seq = defaultSeq
	if id.Time, ok = parseIDPart(time); ok && hasSeq {
		id.Seq, ok = parseIDPart(seq)
	}
	return id, ok
}

// parseIDPart is as lenient as C's strtoull.
func parseIDPart(text []byte) (uint64, bool) {
	if len(text) > 0 && text[0] < '0' {
		text = bytes.TrimPrefix(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte{'+'})
	}
	n, err := strconv.ParseUint(string(text), 10, 64)
	return n, err == nil
}

// AppendText appends the ID as clients see it.
func (id StreamID) AppendText(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Time, 10), '-'), id.Seq, 10)
}

// Compare returns -1, 0 or +1.
func (id StreamID) Compare(other StreamID) int {
	return cmp.Or(cmp.Compare(id.Time, other.Time), cmp.Compare(id.Seq, other.Seq))
}

// Before reports whether the ID is less than the other.
func (id StreamID) Before(other StreamID) bool {
	return id.Time < other.Time || id.Time == other.Time && id.Seq < other.Seq
}

// IsZero reports whether the ID is 0-0.
func (id StreamID) IsZero() bool { return id == StreamID{} }

// Next returns the following ID, if there is one.
func (id StreamID) Next() (next StreamID, ok bool) {
	if id.Seq++; id.Seq == 0 {
		id.Time++
	}
	return id, !id.IsZero()
}

// Prev returns the preceding ID, if there is one.
func (id StreamID) Prev() (prev StreamID, ok bool) {
	if id.Seq--; id.Seq == math.MaxUint64 {
		id.Time--
	}
	return id, id != MaxStreamID()
}

// append encodes the ID so that bytes sort as IDs do.
func (id StreamID) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, id.Time), id.Seq)
}

func decodeStreamID(b []byte) StreamID {
	return StreamID{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}
}

// appendInts and intAt keep a stream's counters and times, in eight bytes each.
func appendInts(dst []byte, ints ...int64) []byte {
	for _, n := range ints {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
	}
	return dst
}

func intAt(b []byte, i int) int64 { return int64(binary.LittleEndian.Uint64(b[8*i:])) }
