package luart

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Spaces are the bytes that C's isspace accepts.
const Spaces = " \t\n\v\f\r"

// AppendNumber appends f as Lua writes it: C's %.14g.
func AppendNumber(dst []byte, f float64) []byte {
	if n := int64(f); float64(n) == f && n != 0 && -1e14 < n && n < 1e14 {
		return strconv.AppendInt(dst, n, 10)
	}
	if math.Signbit(f) {
		dst = append(dst, '-')
	}
	switch {
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 0):
		return append(dst, "inf"...)
	}
	return strconv.AppendFloat(dst, math.Abs(f), 'g', 14, 64)
}

// FormatNumber is AppendNumber for a string.
func FormatNumber(f float64) string {
	var buf [24]byte
	return string(AppendNumber(buf[:0], f))
}

// ParseNumber reads s as Lua does, which is by C's strtod: decimal or
// hexadecimal, "inf" and "nan" too, with spaces around it, up to a zero byte.
func ParseNumber(s string) (float64, bool) {
	if n, ok := parseDigits(s); ok {
		return n, true
	}
	s, _, _ = strings.Cut(s, "\x00")
	s = strings.Trim(s, Spaces)
	sign := 1.0
	if s != "" && (s[0] == '-' || s[0] == '+') {
		if s[0] == '-' {
			sign = -1
		}
		s = s[1:]
	}
	if s == "" || s[0] == '-' || s[0] == '+' || strings.Contains(s, "_") {
		return 0, false
	}
	if len(s) > 2 && s[0] == '0' && s[1]|0x20 == 'x' && !strings.ContainsAny(s, "pP") {
		s += "p0"
	}
	f, err := strconv.ParseFloat(s, 64)
	return math.Copysign(f, sign), err == nil || errors.Is(err, strconv.ErrRange)
}

// parseDigits is the usual case: a whole number that a float holds exactly.
func parseDigits(s string) (float64, bool) {
	if s == "" || len(s) > 15 {
		return 0, false
	}
	var n int64
	for i := range len(s) {
		digit := s[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = n*10 + int64(digit)
	}
	return float64(n), true
}

// ToNumber accepts a number, or a string that holds one.
func ToNumber(v lua.LValue) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return ParseNumber(string(v))
	}
	return 0, false
}

// ToString accepts a string or a number.
func ToString(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		return FormatNumber(float64(v)), true
	}
	return "", false
}

// ToInteger truncates f as C does on x86-64, where whatever does not fit
// becomes the lowest integer.
func ToInteger(f float64) int64 {
	if f >= -(1<<63) && f < 1<<63 {
		return int64(f)
	}
	return math.MinInt64
}

// PushNumber pushes Number(f).
func PushNumber(L *lua.LState, f float64) { L.Push(Number(f)) }

// Number makes a value of f, without allocating if it is a small whole number.
func Number(f float64) lua.LValue {
	if n := int(f); uint(n) < uint(len(smallNumbers)) && math.Float64bits(float64(n)) == math.Float64bits(f) {
		return smallNumbers[n]
	}
	return lua.LNumber(f)
}

var smallNumbers = func() (numbers [1024]lua.LValue) {
	for i := range numbers {
		numbers[i] = lua.LNumber(i)
	}
	return numbers
}()
