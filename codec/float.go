package codec

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"unsafe"
)

// MaxDoubleLen is room enough for AppendDouble.
const MaxDoubleLen = 32

// AppendDouble appends f as Redis prints a score.
func AppendDouble(dst []byte, f float64) []byte {
	if f != 0 && math.Abs(f) <= 1<<62 && f == float64(int64(f)) {
		return strconv.AppendInt(dst, int64(f), 10)
	}
	if math.IsNaN(f) {
		return append(dst, "nan"...)
	}
	if math.Signbit(f) {
		dst, f = append(dst, '-'), -f
	}
	if f == 0 {
		return append(dst, '0')
	}
	if math.IsInf(f, 1) {
		return append(dst, "inf"...)
	}
	var buf [MaxDoubleLen]byte
	digits, scale := grisu2(buf[:0], f)
	point := len(digits) + scale // how many digits come before the decimal point
	const zeros = "0000000"
	switch {
	case 0 <= scale && scale <= len(zeros):
		return append(append(dst, digits...), zeros[:scale]...)
	case scale < 0 && (scale > -7 || -3 < point && point < 5):
		if point <= 0 {
			return append(append(append(dst, "0."...), zeros[:-point]...), digits...)
		}
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	if dst = append(dst, 'e'); point > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(point-1), 10)
}

// ParseDouble reads a score or an increment as Redis does. It accepts what C's
// strtod does, except for leading space, NaN, and numbers that round to
// infinity or, not being zero, to zero.
func ParseDouble(text []byte) (float64, bool) {
	if f, ok := parseShortDecimal(text); ok {
		return f, true
	}
	f, inRange, ok := strtod(text)
	if !ok || !inRange {
		return 0, false
	}
	return f, true
}

// ParseScoreBound reads an end of a score range, which a leading "(" makes
// exclusive. Redis is more lenient here than in ParseDouble: the text ends at
// a NUL, space may lead, no text is zero, and any size of number is accepted.
func ParseScoreBound(text []byte) (f float64, exclusive, ok bool) {
	if exclusive = len(text) > 0 && text[0] == '('; exclusive {
		text = text[1:]
	}
	if f, ok = parseShortDecimal(text); ok {
		return f, exclusive, true
	}
	if text, _, _ = bytes.Cut(text, []byte{0}); len(text) == 0 {
		return 0, exclusive, true
	}
	f, _, ok = strtod(bytes.TrimLeft(text, " \t\n\v\f\r"))
	return f, exclusive, ok
}

// parseShortDecimal reads up to 15 digits with a minus and a point. They and the
// power of ten are exact as doubles, so one division rounds correctly.
func parseShortDecimal(text []byte) (float64, bool) {
	sign := 1.0
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) == 0 || len(text) > 15 {
		return 0, false
	}
	n, point := int64(0), -1
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			n = n*10 + int64(c-'0')
		case c == '.' && point < 0 && len(text) > 1:
			point = i
		default:
			return 0, false
		}
	}
	if point < 0 {
		return sign * float64(n), true
	}
	return sign * float64(n) / math.Pow10(len(text)-1-point), true
}

// strtod reads all of text as a number in C's syntax, other than NaN.
func strtod(text []byte) (f float64, inRange, ok bool) {
	if len(text) == 0 || bytes.IndexByte(text, '_') >= 0 {
		return 0, false, false
	}
	exponentMarks := "eE"
	if bytes.ContainsAny(text, "xX") {
		exponentMarks = "pP"
		if !bytes.ContainsAny(text, exponentMarks) { // optional in C, but not in Go
			text = append(text[:len(text):len(text)], "p0"...)
		}
	}
	f, err := strconv.ParseFloat(unsafe.String(&text[0], len(text)), 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return f, false, true
	case err != nil || math.IsNaN(f):
		return 0, false, false
	case f != 0:
		return f, true, true
	}
	if i := bytes.IndexAny(text, exponentMarks); i >= 0 {
		text = text[:i]
	}
	return f, len(bytes.Trim(text, "+-0.xX")) == 0, true
}
