package codec

import (
	"encoding/binary"
	"errors"
	"slices"
)

// Intset is Redis's packed set of integers, byte for byte: the members' width,
// their count, and the members in rising order. An edit works in place when
// capacity allows and returns the new slice, like append. Bytes from outside
// must pass CheckIntset first.
type Intset []byte

const intsetHeader = 8

// ErrBadIntset says that bytes are not a well-formed intset.
var ErrBadIntset = errors.New("malformed intset")

// NewIntset returns an empty intset that reuses buf, which may be nil.
func NewIntset(buf []byte) Intset { return append(buf[:0], 2, 0, 0, 0, 0, 0, 0, 0) }

// CheckIntset returns nil if every method is safe to use on b. It may be empty.
func CheckIntset(b []byte) error {
	if len(b) < intsetHeader {
		return ErrBadIntset
	}
	s, width := Intset(b), uint64(binary.LittleEndian.Uint32(b))
	if width != 2 && width != 4 && width != 8 || uint64(s.Len())*width != uint64(len(b)-intsetHeader) {
		return ErrBadIntset
	}
	for i := 1; i < s.Len(); i++ {
		if s.At(i-1) >= s.At(i) {
			return ErrBadIntset
		}
	}
	return nil
}

func (s Intset) width() int { return int(s[0]) }

// Len returns the number of members.
func (s Intset) Len() int { return int(binary.LittleEndian.Uint32(s[4:])) }

// At returns the member of rank i.
func (s Intset) At(i int) int64 {
	switch s.width() {
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(s[intsetHeader+2*i:])))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(s[intsetHeader+4*i:])))
	}
	return int64(binary.LittleEndian.Uint64(s[intsetHeader+8*i:]))
}

// Search returns the rank that n has, or would have.
func (s Intset) Search(n int64) (i int, found bool) {
	for end := s.Len(); i < end; {
		middle := (i + end) >> 1
		switch member := s.At(middle); {
		case member < n:
			i = middle + 1
		case member > n:
			end = middle
		default:
			return middle, true
		}
	}
	return i, false
}

// Add inserts n, widening the members if it must, and reports whether n is new.
func (s Intset) Add(n int64) (Intset, bool) {
	i, found := s.Search(n)
	if found {
		return s, false
	}
	count, width := s.Len(), s.width()
	if n != int64(int32(n)) {
		width = 8
	} else if n != int64(int16(n)) {
		width = max(width, 4)
	}
	size := intsetHeader + (count+1)*width
	s = slices.Grow(s, size-len(s))[:size]
	if width != s.width() {
		for j := count - 1; j >= 0; j-- { // backwards, so that nothing unread is overwritten
			s.put(j, width, s.At(j))
		}
		s[0] = byte(width)
	}
	at := intsetHeader + i*width
	copy(s[at+width:], s[at:])
	s.put(i, width, n)
	binary.LittleEndian.PutUint32(s[4:], uint32(count+1))
	return s, true
}

// DeleteAt removes the member of rank i. The width never shrinks.
func (s Intset) DeleteAt(i int) Intset {
	at := intsetHeader + i*s.width()
	s = append(s[:at], s[at+s.width():]...)
	binary.LittleEndian.PutUint32(s[4:], uint32(s.Len()-1))
	return s
}

func (s Intset) put(i, width int, n int64) {
	var buf [8]byte
	binary.LittleEndian.PutUint64(buf[:], uint64(n))
	copy(s[intsetHeader+i*width:], buf[:width])
}
