package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
)

// Listpack is Redis's packed list of strings, byte for byte: its size and entry
// count, the entries, and a terminator. It must stay under 4 GiB.
//
// Entries are addressed by byte offset. An edit works in place when capacity
// allows and returns the new slice, like append; it keeps the offsets up to its
// own valid. The text that it is given must not be a slice of the same listpack.
// Bytes from outside must pass CheckListpack first.
type Listpack []byte

const (
	listpackHeader     = 6
	listpackTerminator = 0xff
	// listpackUncounted in the header says that the entries must be counted.
	listpackUncounted = math.MaxUint16
)

// ErrBadListpack says that bytes are not a well-formed listpack.
var ErrBadListpack = errors.New("malformed listpack")

// NewListpack returns an empty listpack that reuses buf, which may be nil.
func NewListpack(buf []byte) Listpack {
	return append(buf[:0], listpackHeader+1, 0, 0, 0, 0, 0, listpackTerminator)
}

// CheckListpack returns nil if every method is safe to use on b.
func CheckListpack(b []byte) error {
	if len(b) <= listpackHeader || uint64(binary.LittleEndian.Uint32(b)) != uint64(len(b)) ||
		b[len(b)-1] != listpackTerminator {
		return ErrBadListpack
	}
	l, count := Listpack(b), 0
	for at := l.First(); at < l.End(); count++ {
		room := l.End() - at
		if b[at] > tagInt64 || b[at] == tagString32 && room < 5 {
			return ErrBadListpack
		}
		size := l.bodySize(at)
		if size <= 0 || size >= room {
			return ErrBadListpack
		}
		var buf [5]byte
		back := appendBackLength(buf[:0], size)
		if b[at+size] != 0 {
			back = unpadded(back)
		}
		if at += size; !bytes.HasPrefix(b[at:l.End()], back) {
			return ErrBadListpack
		}
		at += len(back)
	}
	if stored := l.storedCount(); stored != listpackUncounted && stored != count {
		return ErrBadListpack
	}
	return nil
}

// Reframed returns a copy in which the few entries that servers end in different ways, those of
// 2^14-1 bytes and the like, end as in Redis 7.4 if padded is set, and otherwise as in Valkey 9.
func (l Listpack) Reframed(padded bool) Listpack {
	out := append(make(Listpack, 0, len(l)+1), l[:listpackHeader]...)
	for at := l.First(); at < l.End(); at = l.Next(at) {
		var buf [5]byte
		size := l.bodySize(at)
		back := appendBackLength(buf[:0], size)
		if !padded {
			back = unpadded(back)
		}
		out = append(append(out, l[at:at+size]...), back...)
	}
	binary.LittleEndian.PutUint32(out, uint32(len(out)+1))
	return append(out, listpackTerminator)
}

func (l Listpack) storedCount() int { return int(binary.LittleEndian.Uint16(l[4:])) }

// Len returns the number of entries. From 65535 on it has to walk them.
func (l Listpack) Len() int {
	if n := l.storedCount(); n != listpackUncounted {
		return n
	}
	return l.walkedCount()
}

func (l Listpack) walkedCount() (n int) {
	for at := l.First(); at < l.End(); at = l.Next(at) {
		n++
	}
	return n
}

// First returns the offset of the first entry, or End if there is none.
func (l Listpack) First() int { return listpackHeader }

// End returns the offset just past the last entry.
func (l Listpack) End() int { return len(l) - 1 }

// Next returns the offset that follows the entry at at, which must not be End.
func (l Listpack) Next(at int) int {
	if size := entrySizes[l[at]]; size != 0 {
		return at + int(size)
	}
	size := l.bodySize(at)
	if at += size; l[at] == 0 { // see backLengthSize
		at++
	}
	return at + (bits.Len(uint(size))+6)/7
}

// Prev returns the offset of the entry before at, which must not be First.
func (l Listpack) Prev(at int) int {
	size := 0
	for shift := 0; ; shift += 7 {
		at--
		size |= int(l[at]&0x7f) << shift
		if l[at] < 0x80 {
			return at - size
		}
	}
}

// Skip moves n entries on from at, or back if n is negative. It stops at End or First.
func (l Listpack) Skip(at, n int) int {
	for ; n > 0 && at < l.End(); n-- {
		at = l.Next(at)
	}
	for ; n < 0 && at > l.First(); n++ {
		at = l.Prev(at)
	}
	return at
}

// Seek returns the offset of the entry at index, from 0 to Len, which gives End.
func (l Listpack) Seek(index int) int {
	if n := l.storedCount(); n != listpackUncounted && index > n/2 {
		return l.Skip(l.End(), index-n)
	}
	return l.Skip(l.First(), index)
}

// Find returns the offset of the first entry that reads as text, or End. It
// starts at from and passes over skip entries after each that it compares.
func (l Listpack) Find(from int, text []byte, skip int) int {
	n, isInt := ParseInt(text)
	if isInt || len(text) == 0 || len(text) > maxString6 {
		return l.findAny(from, text, n, isInt, skip)
	}
	// The tag holds the length, and names tend to differ at their end, so these
	// two bytes turn away most entries. Writers give a string its shortest tag,
	// but readers accept the longer ones.
	tag, last := tagString6|byte(len(text)), text[len(text)-1]
	at, wait := from, 0
	for at < len(l) {
		b := l[at]
		size := int(b) - (tagString6 - 2)
		if b&0xc0 != tagString6 {
			if size = int(entrySizes[b]); size == 0 {
				if b == listpackTerminator || wait == 0 && string(l.stringAt(at)) == string(text) {
					break
				}
				size = l.Next(at) - at
			}
		}
		if wait--; wait < 0 {
			if b == tag && l[at+len(text)] == last && string(l[at+1:at+1+len(text)]) == string(text) {
				break
			}
			wait = skip
		}
		at += size
	}
	return at
}

// findAny is Find for any text; n and isInt are what ParseInt makes of it.
func (l Listpack) findAny(at int, text []byte, n int64, isInt bool, skip int) int {
	for wait := 0; at < l.End(); {
		if wait--; wait < 0 {
			if v, ok := l.Int(at); ok {
				if isInt && v == n {
					break
				}
			} else if string(l.stringAt(at)) == string(text) {
				break
			}
			wait = skip
		}
		if size := entrySizes[l[at]]; size != 0 {
			at += int(size)
		} else {
			at = l.Next(at)
		}
	}
	return at
}

// Append adds text at the end.
func (l Listpack) Append(text []byte) Listpack { return l.Insert(l.End(), text) }

// AppendInt adds n at the end.
func (l Listpack) AppendInt(n int64) Listpack { return l.spliceInt(l.End(), l.End(), 1, n) }

// Insert adds texts, in order, before the entry at at, or at End.
func (l Listpack) Insert(at int, texts ...[]byte) Listpack {
	size := 0
	for _, text := range texts {
		size += ListpackEntrySize(text)
	}
	l = l.resize(at, at, size, len(texts))
	for _, text := range texts {
		at = len(appendEntry(l[:at], text))
	}
	return l
}

// Replace puts text in place of the entry at at.
func (l Listpack) Replace(at int, text []byte) Listpack {
	l = l.resize(at, l.Next(at), ListpackEntrySize(text), 0)
	appendEntry(l[:at], text)
	return l
}

// ReplaceInt puts n in place of the entry at at.
func (l Listpack) ReplaceInt(at int, n int64) Listpack { return l.spliceInt(at, l.Next(at), 0, n) }

// Delete removes that many entries from at on, or all that there are.
func (l Listpack) Delete(at, entries int) Listpack {
	to, removed := at, 0
	for ; removed < entries && to < l.End(); removed++ {
		to = l.Next(to)
	}
	return l.resize(at, to, 0, -removed)
}

func (l Listpack) spliceInt(from, to, added int, n int64) Listpack {
	var buf [maxIntEntry]byte
	entry := appendIntEntry(buf[:0], n)
	l = l.resize(from, to, len(entry), added)
	copy(l[from:], entry)
	return l
}

// resize makes l[from:to] size bytes long, for the caller to fill, and records
// that the list has gained that many entries.
func (l Listpack) resize(from, to, size, added int) Listpack {
	if grow := size - (to - from); grow != 0 {
		tail := l[to:]
		l = slices.Grow(l, max(grow, 0))[:len(l)+grow]
		copy(l[to+grow:], tail)
		binary.LittleEndian.PutUint32(l, uint32(len(l)))
	}
	if n := l.storedCount(); n != listpackUncounted {
		binary.LittleEndian.PutUint16(l[4:], uint16(min(n+added, listpackUncounted)))
	}
	return l
}
