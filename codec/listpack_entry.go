package codec

import (
	"encoding/binary"
	"strconv"
)

// A listpack entry is a body, which is a tag and its data, and then the body's
// size written to be read backwards. The first four tags share their byte with
// a value or a length; the digits say how many bits that has in all.
const (
	tagUint7    = 0x00
	tagString6  = 0x80
	tagInt13    = 0xc0
	tagString12 = 0xe0
	tagString32 = 0xf0
	tagInt16    = 0xf1
	tagInt24    = 0xf2
	tagInt32    = 0xf3
	tagInt64    = 0xf4

	maxString6  = 1<<6 - 1
	maxString12 = 1<<12 - 1
	maxIntEntry = 10
)

// entrySizes gives an entry's whole size by its first byte, or 0 if that does not tell.
var entrySizes = func() (sizes [256]uint8) {
	for b := range uint8(tagString12) {
		switch {
		case b < tagString6:
			sizes[b] = 2
		case b < tagInt13:
			sizes[b] = 2 + b&maxString6
		default:
			sizes[b] = 3
		}
	}
	sizes[tagInt16], sizes[tagInt24], sizes[tagInt32], sizes[tagInt64] = 4, 5, 6, maxIntEntry
	return sizes
}()

func (l Listpack) bodySize(at int) int {
	switch b := l[at]; {
	case b&0xf0 == tagString12:
		return 2 + int(b&0x0f)<<8 + int(l[at+1])
	case b == tagString32:
		return 5 + int(binary.LittleEndian.Uint32(l[at+1:]))
	default:
		return int(entrySizes[b]) - 1
	}
}

// Int returns the entry at at if it is stored as an integer.
func (l Listpack) Int(at int) (int64, bool) {
	switch b := l[at]; {
	case b < tagString6:
		return int64(b - tagUint7), true
	case b&0xe0 == tagInt13:
		return int64(int16(uint16(b)<<11|uint16(l[at+1])<<3) >> 3), true
	case b == tagInt16:
		return int64(int16(binary.LittleEndian.Uint16(l[at+1:]))), true
	case b == tagInt24:
		return int64(int32(binary.LittleEndian.Uint32(l[at:])) >> 8), true
	case b == tagInt32:
		return int64(int32(binary.LittleEndian.Uint32(l[at+1:]))), true
	case b == tagInt64:
		return int64(binary.LittleEndian.Uint64(l[at+1:])), true
	}
	return 0, false
}

// Text returns the entry at at: a slice of l, or of digits if it is an integer.
func (l Listpack) Text(at int, digits *[20]byte) []byte {
	if b := l[at]; b&0xc0 == tagString6 {
		end := at + 1 + int(b&maxString6)
		return l[at+1 : end : end]
	}
	if n, ok := l.Int(at); ok {
		return strconv.AppendInt(digits[:0], n, 10)
	}
	return l.stringAt(at)
}

// stringAt returns an entry that is not an integer.
func (l Listpack) stringAt(at int) []byte {
	start, end := at+1, at+l.bodySize(at)
	if l[at] == tagString32 {
		start = at + 5
	} else if l[at] >= tagString12 {
		start = at + 2
	}
	return l[start:end:end]
}

// ListpackEntrySize returns how many bytes text adds to a listpack.
func ListpackEntrySize(text []byte) int {
	var buf [maxIntEntry]byte
	if n, ok := ParseInt(text); ok {
		return len(appendIntEntry(buf[:0], n))
	}
	size := len(appendStringTag(buf[:0], len(text))) + len(text)
	return size + backLengthSize(size)
}

func appendEntry(dst, text []byte) []byte {
	if n, ok := ParseInt(text); ok {
		return appendIntEntry(dst, n)
	}
	start := len(dst)
	dst = append(appendStringTag(dst, len(text)), text...)
	return appendBackLength(dst, len(dst)-start)
}

func appendStringTag(dst []byte, n int) []byte {
	switch {
	case n <= maxString6:
		return append(dst, tagString6|byte(n))
	case n <= maxString12:
		return append(dst, tagString12|byte(n>>8), byte(n))
	}
	return binary.LittleEndian.AppendUint32(append(dst, tagString32), uint32(n))
}

func appendIntEntry(dst []byte, n int64) []byte {
	switch {
	case 0 <= n && n < 1<<7:
		return append(dst, tagUint7|byte(n), 1)
	case -1<<12 <= n && n < 1<<12:
		return append(dst, tagInt13|byte(n>>8)&0x1f, byte(n), 2)
	case -1<<15 <= n && n < 1<<15:
		return append(dst, tagInt16, byte(n), byte(n>>8), 3)
	case -1<<23 <= n && n < 1<<23:
		return append(dst, tagInt24, byte(n), byte(n>>8), byte(n>>16), 4)
	case -1<<31 <= n && n < 1<<31:
		return append(binary.LittleEndian.AppendUint32(append(dst, tagInt32), uint32(n)), 5)
	}
	return append(binary.LittleEndian.AppendUint64(append(dst, tagInt64), uint64(n)), 9)
}

// backLengthSize follows Redis 7.4, whose limits after the first are one too low,
// so that a size such as 2^14-1 gets a leading zero byte. Valkey 9 writes none,
// and both are read.
func backLengthSize(size int) int {
	switch {
	case size < 1<<7:
		return 1
	case size < 1<<14-1:
		return 2
	case size < 1<<21-1:
		return 3
	case size < 1<<28-1:
		return 4
	}
	return 5
}

// appendBackLength writes seven bits a byte; the top bit says that more precede.
func appendBackLength(dst []byte, size int) []byte {
	shift := 7 * (backLengthSize(size) - 1)
	dst = append(dst, byte(size>>shift))
	for shift -= 7; shift >= 0; shift -= 7 {
		dst = append(dst, byte(size>>shift)|0x80)
	}
	return dst
}

// unpadded drops the leading zero that a back length may have.
func unpadded(back []byte) []byte {
	if back[0] != 0 {
		return back
	}
	back[1] &^= 0x80
	return back[1:]
}
