package value

import (
	"bytes"
	"encoding/binary"
)

// AppendNumberKey appends bytes that sort as the number does, or in reverse.
func AppendNumberKey(dst []byte, n float64, descending bool) []byte {
	ordered := orderedScore(n)
	if descending {
		ordered = ^ordered
	}
	return binary.BigEndian.AppendUint64(dst, ordered)
}

// AppendTextKey appends bytes that sort as the text does, or in reverse, whatever follows
// them: 0 0 ends the text, and 0 1 stands for a zero byte in it.
func AppendTextKey(dst, text []byte, descending bool) []byte {
	if !descending && bytes.IndexByte(text, 0) < 0 {
		return append(append(dst, text...), 0, 0)
	}
	var flip byte
	if descending {
		flip = 0xff
	}
	for _, b := range text {
		if dst = append(dst, b^flip); b == 0 {
			dst = append(dst, 1^flip)
		}
	}
	return append(dst, flip, flip)
}
