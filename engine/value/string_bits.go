package value

import (
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"math/bits"
)

// Bits are numbered from the highest bit of the first byte.

// Bits returns 1 to 64 bits as a number. Those past the end are zero.
func (s *String) Bits(offset int64, width int) (uint64, error) {
	var window [9]byte
	skip := int(offset % 8)
	err := s.Read(window[:(skip+width+7)/8], offset/8)
	word := binary.BigEndian.Uint64(window[:])<<skip | uint64(window[8])>>(8-skip)
	return word >> (64 - width), err
}

// SetBits stores the lowest 1 to 64 bits of a number, and grows the string to hold them.
func (s *String) SetBits(offset int64, width int, n uint64) error {
	var window [9]byte
	skip := int(offset % 8)
	used := window[:(skip+width+7)/8]
	if skip != 0 || width%8 != 0 {
		if err := s.Read(used, offset/8); err != nil {
			return err
		}
	}
	word, mask := n<<(64-width), ^uint64(0)<<(64-width)
	binary.BigEndian.PutUint64(window[:], binary.BigEndian.Uint64(window[:])&^(mask>>skip)|word>>skip)
	window[8] = window[8]&^byte(mask<<(8-skip)) | byte(word<<(8-skip))
	return s.Write(offset/8, used)
}

// CountBits counts the ones from one bit up to another.
func (s *String) CountBits(from, to int64) (n int64, err error) {
	if from >= to {
		return 0, nil
	}
	if s.kind == StringPaged && from == 0 && to >= s.length*8 {
		return s.chunks.ones, nil
	}
	err = s.eachStored(from/8, (to+7)/8, func(offset int64, part []byte) error {
		ones := countOnes(part)
		if offset == from/8 {
			ones -= bits.OnesCount8(part[0] >> (8 - from%8))
		}
		if (offset+int64(len(part)))*8 > to {
			ones -= bits.OnesCount8(part[len(part)-1] << (to % 8))
		}
		n += int64(ones)
		return nil
	})
	return n, err
}

func countOnes(b []byte) (n int) {
	for ; len(b) >= 32; b = b[32:] {
		n += bits.OnesCount64(binary.NativeEndian.Uint64(b)) + bits.OnesCount64(binary.NativeEndian.Uint64(b[8:])) +
			bits.OnesCount64(binary.NativeEndian.Uint64(b[16:])) + bits.OnesCount64(binary.NativeEndian.Uint64(b[24:]))
	}
	for _, c := range b {
		n += bits.OnesCount8(c)
	}
	return n
}

var errFound = errors.New("the search is over")

// FindBit returns the first one, or the first zero, from one bit up to another; or else that other.
func (s *String) FindBit(one bool, from, to int64) (int64, error) {
	unwanted := ^uint64(0)
	if one {
		unwanted = 0
	}
	at := from
	err := s.eachStored(from/8, (to+7)/8, func(offset int64, part []byte) error {
		if !one && offset*8 > at {
			return errFound // in a chunk that is absent
		}
		at = offset*8 + int64(firstOther(part, unwanted, int(max(at-offset*8, 0))))
		if at < (offset+int64(len(part)))*8 {
			return errFound
		}
		return nil
	})
	switch {
	case errors.Is(err, errFound):
		err = nil
	case one:
		at = to
	}
	return min(at, to), err
}

// firstOther returns the first bit of b, after up to seven that are skipped, which differs from
// those of a uniform word; or else the number of bits.
func firstOther(b []byte, uniform uint64, skip int) int {
	for i := 0; i < len(b); skip = 0 {
		if other := (b[i] ^ byte(uniform)) & (0xff >> skip); other != 0 {
			return i*8 + bits.LeadingZeros8(other)
		}
		for i++; i+8 <= len(b) && binary.NativeEndian.Uint64(b[i:]) == uniform; {
			i += 8
		}
	}
	return len(b) * 8
}

// BitOperation is what BITOP does.
type BitOperation uint8

// The operations. Not takes one string.
const (
	BitAnd BitOperation = iota
	BitOr
	BitXor
	BitNot
)

// CombineBits makes a string as long as the longest of the sources, which are padded with zeros.
// It is absent if they are all empty.
func (x *Context) CombineBits(op BitOperation, sources []String) (result String, err error) {
	// One source at a time is read into a window, so their number costs no memory.
	const windowSize = 1 << 20
	var length int64
	for i := range sources {
		length = max(length, sources[i].length)
	}
	if result = x.String(Head{}); length == 0 {
		return result, nil
	}
	if err = result.growWithin(length, MaxWholeString); err != nil {
		return result, err
	}
	if result.kind != StringPaged {
		_, err = combineWindow(op, sources, 0, result.text)
		return result, err
	}
	buffer := make([]byte, min(length, windowSize))
	for from := int64(0); from < length && err == nil; from += windowSize {
		window, used := buffer[:min(length-from, windowSize)], false
		if used, err = combineWindow(op, sources, from, window); used && err == nil {
			err = result.Write(from, window)
			clear(window)
		}
	}
	return result, err
}

// combineWindow puts the result from an offset on into a window of zeros. It reports false if
// it left the window alone.
func combineWindow(op BitOperation, sources []String, from int64, window []byte) (used bool, err error) {
	if op == BitNot {
		for n := copy(window, "\xff"); n < len(window); {
			n += copy(window[n:], window[:n])
		}
		used = true
	}
	for i := range sources {
		masks, done := op == BitAnd && i > 0, int64(0)
		if masks && !used {
			break
		}
		err := sources[i].eachStored(from, from+int64(len(window)), func(offset int64, part []byte) error {
			switch dst := window[offset-from:][:len(part)]; {
			case masks:
				clear(window[done : offset-from])
				andBytes(dst, part)
			case op == BitOr && i > 0:
				orBytes(dst, part)
			default:
				subtle.XORBytes(dst, dst, part)
			}
			used, done = true, offset-from+int64(len(part))
			return nil
		})
		if err != nil {
			return false, err
		}
		if masks {
			clear(window[done:])
		}
	}
	return used, nil
}

func andBytes(dst, src []byte) {
	for ; len(dst) >= 8 && len(src) >= 8; dst, src = dst[8:], src[8:] {
		binary.NativeEndian.PutUint64(dst, binary.NativeEndian.Uint64(dst)&binary.NativeEndian.Uint64(src))
	}
	for i, b := range src {
		dst[i] &= b
	}
}

func orBytes(dst, src []byte) {
	for ; len(dst) >= 8 && len(src) >= 8; dst, src = dst[8:], src[8:] {
		binary.NativeEndian.PutUint64(dst, binary.NativeEndian.Uint64(dst)|binary.NativeEndian.Uint64(src))
	}
	for i, b := range src {
		dst[i] |= b
	}
}
