package codec

import "errors"

// ErrBadLZF says that bytes are not LZF data of the promised length.
var ErrBadLZF = errors.New("malformed LZF data")

const (
	lzfWindow     = 8 << 10 // how far back a reference reaches
	maxLZFLiteral = 32
	maxLZFMatch   = 264

	// MaxLZFToken is the size of the longest token.
	MaxLZFToken = 1 + maxLZFLiteral
	// MaxLZFRatio is the most that a byte expands to.
	MaxLZFRatio = maxLZFMatch / 3
)

// AppendLZF expands tokens from src onto dst, whose bytes they may refer to. It stops once
// dst has at least enough bytes, or src has no whole token, and returns what is left of src.
func AppendLZF(dst, src []byte, enough int) (expanded, rest []byte, err error) {
	for len(src) > 0 && len(dst) < enough {
		control := int(src[0])
		if control < maxLZFLiteral {
			if len(src) < control+2 {
				break
			}
			dst, src = append(dst, src[1:control+2]...), src[control+2:]
			continue
		}
		length, size := control>>5+2, 2
		if control>>5 == 7 {
			size++
		}
		if len(src) < size {
			break
		}
		if size == 3 {
			length += int(src[1])
		}
		from := len(dst) - (control&0x1f)<<8 - int(src[size-1]) - 1
		if from < 0 {
			return dst, src, ErrBadLZF
		}
		// A match may overlap its own output, and then repeats.
		for end := len(dst) + length; len(dst) < end; {
			dst = append(dst, dst[from:min(len(dst), from+end-len(dst))]...)
		}
		src = src[size:]
	}
	return dst, src, nil
}

// LZFWindow drops the expanded bytes that no later token can refer to.
func LZFWindow(expanded []byte) []byte {
	return append(expanded[:0], expanded[max(len(expanded)-lzfWindow, 0):]...)
}
