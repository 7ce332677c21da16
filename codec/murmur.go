package codec

import "encoding/binary"

// MurmurHash64A is Austin Appleby's 64-bit MurmurHash2, as on a little-endian machine.
func MurmurHash64A(data []byte, seed uint64) uint64 {
	const multiplier, shift = 0xc6a4a7935bd1e995, 47
	h := seed ^ uint64(len(data))*multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * multiplier
		h = (h ^ (word^word>>shift)*multiplier) * multiplier
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint64(b) << (8 * i)
		}
		h *= multiplier
	}
	h = (h ^ h>>shift) * multiplier
	return h ^ h>>shift
}
