package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrBadZiplist says that bytes are not a well-formed ziplist.
var ErrBadZiplist = errors.New("malformed ziplist")

// A ziplist, which Redis had before the listpack, is its size u32, the offset of its last
// entry u32, its entry count u16, the entries and a terminator. An entry is the size of the
// one before, a tag, and its data.
const (
	ziplistHeader = 10
	// zipLong and zipEnd are the same in a zipmap. A size that starts with zipLong is a u32.
	zipLong, zipEnd = 0xfe, 0xff

	zipString14 = 0x40
	zipString32 = 0x80
	zipInt16    = 0xc0
	zipInt32    = 0xd0
	zipInt64    = 0xe0
	zipInt24    = 0xf0
	zipZero     = 0xf1 // and so on, to 12
	zipInt8     = 0xfe
	zipTopBits  = 0xc0
)

// ListpackFromZiplist checks a ziplist of under 2 GiB, and returns its entries in a listpack
// that reuses buf.
func ListpackFromZiplist(buf, b []byte) (Listpack, error) {
	if len(b) <= ziplistHeader || uint64(binary.LittleEndian.Uint32(b)) != uint64(len(b)) || b[len(b)-1] != zipEnd {
		return nil, ErrBadZiplist
	}
	l, rest, count, lastSize := NewListpack(buf), b[ziplistHeader:len(b)-1], 0, 0
	for ; len(rest) > 0; count++ {
		before, entry, ok := cutZipSize(rest)
		if !ok || before != uint64(lastSize) {
			return nil, ErrBadZiplist
		}
		if l, entry, ok = appendZipEntry(l, entry); !ok {
			return nil, ErrBadZiplist
		}
		lastSize, rest = len(rest)-len(entry), entry
	}
	lastAt, stored := binary.LittleEndian.Uint32(b[4:]), binary.LittleEndian.Uint16(b[8:])
	if uint64(lastAt) != uint64(len(b)-1-lastSize) || stored != math.MaxUint16 && int(stored) != count {
		return nil, ErrBadZiplist
	}
	return l, nil
}

func cutZipSize(b []byte) (size uint64, rest []byte, ok bool) {
	switch {
	case len(b) > 0 && b[0] < zipLong:
		return uint64(b[0]), b[1:], true
	case len(b) >= 5 && b[0] == zipLong:
		return uint64(binary.LittleEndian.Uint32(b[1:])), b[5:], true
	}
	return 0, nil, false
}

// appendZipEntry moves the tag and data that b starts with to l.
func appendZipEntry(l Listpack, b []byte) (_ Listpack, rest []byte, ok bool) {
	if len(b) == 0 {
		return nil, nil, false
	}
	var size uint64
	tag, b := b[0], b[1:]
	switch {
	case tag < zipString14:
		size = uint64(tag)
	case tag < zipString32 && len(b) >= 1:
		size, b = uint64(tag&^zipTopBits)<<8|uint64(b[0]), b[1:]
	case tag == zipString32 && len(b) >= 4:
		size, b = uint64(binary.BigEndian.Uint32(b)), b[4:]
	case zipZero <= tag && tag < zipInt8:
		return l.AppendInt(int64(tag - zipZero)), b, true
	default:
		width := zipIntWidth(tag)
		if width == 0 || len(b) < width {
			return nil, nil, false
		}
		var n [8]byte
		copy(n[8-width:], b)
		return l.AppendInt(int64(binary.LittleEndian.Uint64(n[:])) >> (64 - 8*width)), b[width:], true
	}
	if size > uint64(len(b)) {
		return nil, nil, false
	}
	return l.Append(b[:size]), b[size:], true
}

func zipIntWidth(tag byte) int {
	switch tag {
	case zipInt8:
		return 1
	case zipInt16:
		return 2
	case zipInt24:
		return 3
	case zipInt32:
		return 4
	case zipInt64:
		return 8
	}
	return 0
}
