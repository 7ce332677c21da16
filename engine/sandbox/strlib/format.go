package strlib

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

const (
	flagLetters = "-+ #0"
	maxItem     = 512 // more than %99.99f of the largest number
	longString  = 100 // no width pads it
)

// directive is a conversion of C's printf.
type directive struct {
	left, plus, space, alternate, zeros bool

	width     int
	precision int // -1 without one
	verb      byte
}

// string.format(format, ...)
func format(L *lua.LState) int {
	rest := luart.CheckString(L, 1)
	luart.Tick(L, len(rest))
	var short [luart.ShortText]byte
	out := short[:0]
	for arg := 1; ; {
		plain, after, found := strings.Cut(rest, "%")
		out = luart.Append(L, out, plain)
		if !found {
			return luart.Return(L, luart.Text(L, out))
		}
		if strings.HasPrefix(after, "%") {
			out, rest = luart.Append(L, out, "%"), after[1:]
			continue
		}
		if arg++; arg > L.GetTop() {
			luart.ArgError(L, arg, "no value")
		}
		var d directive
		rest = d.parse(L, after)
		out = d.appendArg(L, out, arg)
	}
}

// parse reads the directive after a %, and returns what follows it.
func (d *directive) parse(L *lua.LState, s string) string {
	flags := 0
	for ; flags < len(s) && strings.IndexByte(flagLetters, s[flags]) >= 0; flags++ {
		c := s[flags]
		d.left = d.left || c == '-'
		d.plus = d.plus || c == '+'
		d.space = d.space || c == ' '
		d.alternate = d.alternate || c == '#'
		d.zeros = d.zeros || c == '0'
	}
	if flags > len(flagLetters) {
		luart.Errorf(L, "invalid format (repeated flags)")
	}
	d.width, s = twoDigits(s[flags:])
	d.precision = -1
	if strings.HasPrefix(s, ".") {
		d.precision, s = twoDigits(s[1:])
	}
	if s == "" {
		return s
	}
	if d.verb = s[0]; isDigit(d.verb) {
		luart.Errorf(L, "invalid format (width or precision too long)")
	}
	return s[1:]
}

func twoDigits(s string) (n int, rest string) {
	for i := 0; i < 2 && s != "" && isDigit(s[0]); i++ {
		n, s = n*10+int(s[0]-'0'), s[1:]
	}
	return n, s
}

func (d *directive) appendArg(L *lua.LState, out []byte, arg int) []byte {
	var room [maxItem]byte
	item := room[:0]
	switch d.verb {
	case 'd', 'i':
		n := luart.CheckInteger(L, arg)
		magnitude := uint64(n)
		if n < 0 {
			magnitude = -magnitude
		}
		item = d.integer(d.sign(item, n < 0), magnitude, 10)
	case 'u':
		item = d.integer(item, luart.ToUnsigned(luart.CheckNumber(L, arg)), 10)
	case 'o':
		item = d.integer(item, luart.ToUnsigned(luart.CheckNumber(L, arg)), 8)
	case 'x', 'X':
		item = d.integer(item, luart.ToUnsigned(luart.CheckNumber(L, arg)), 16)
	case 'e', 'E', 'f', 'g', 'G':
		item = d.float(item, luart.CheckNumber(L, arg))
	case 'c':
		var c byte
		if n := luart.CheckNumber(L, arg); math.Abs(n) < 1<<31 {
			c = byte(int32(n))
		}
		// C Lua measures the item with strlen.
		item, _, _ = bytes.Cut(d.pad(append(item, c)), []byte{0})
	case 's':
		s := luart.CheckString(L, arg)
		if d.precision >= 0 {
			s = s[:min(len(s), d.precision)]
		} else if len(s) >= longString {
			return luart.Append(L, out, s)
		}
		item = d.pad(append(item, luart.CString(s)...))
	case 'q':
		return appendQuoted(L, out, luart.CheckString(L, arg))
	default:
		luart.Errorf(L, "invalid option '%%%s' to 'format'", luart.CString(string([]byte{d.verb})))
	}
	if d.verb == 'X' || d.verb == 'E' || d.verb == 'G' {
		for i, c := range item {
			item[i] = toUpper(c)
		}
	}
	return append(luart.Grow(L, out, len(item)), item...)
}

func (d *directive) sign(item []byte, negative bool) []byte {
	switch {
	case negative:
		return append(item, '-')
	case d.plus:
		return append(item, '+')
	case d.space:
		return append(item, ' ')
	}
	return item
}

// integer completes an item that holds the sign, if any.
func (d *directive) integer(item []byte, n uint64, base int) []byte {
	if d.alternate && base == 16 && n != 0 {
		item = append(item, "0x"...)
	}
	digits := len(item)
	if n != 0 || d.precision != 0 {
		item = strconv.AppendUint(item, n, base)
	}
	item = fill(item, digits, '0', digits+d.precision)
	if d.alternate && base == 8 && (len(item) == 0 || item[0] != '0') {
		item = slices.Insert(item, 0, '0')
	}
	if d.zeros && !d.left && d.precision < 0 {
		return fill(item, digits, '0', d.width)
	}
	return d.pad(item)
}

func (d *directive) float(item []byte, n float64) []byte {
	item = d.sign(item, math.Signbit(n))
	switch {
	case math.IsNaN(n):
		return d.pad(append(item, "nan"...))
	case math.IsInf(n, 0):
		return d.pad(append(item, "inf"...))
	}
	digits, verb, precision := len(item), toLower(d.verb), d.precision
	if precision < 0 {
		precision = 6
	} else if precision == 0 && verb == 'g' {
		precision = 1
	}
	item = strconv.AppendFloat(item, math.Abs(n), verb, precision, 64)
	if d.alternate {
		item = keepPoint(item, digits, verb, precision)
	}
	if d.zeros && !d.left {
		return fill(item, digits, '0', d.width)
	}
	return d.pad(item)
}

// keepPoint gives the number at item[start:] the form that # asks for: with a
// point, and for %g with its trailing zeros.
func keepPoint(item []byte, start int, verb byte, precision int) []byte {
	end := bytes.IndexByte(item, 'e')
	if end < 0 {
		end = len(item)
	}
	if !slices.Contains(item, '.') {
		item = slices.Insert(item, end, '.')
		end++
	}
	if verb != 'g' {
		return item
	}
	significant := bytes.TrimLeft(item[start:end], "0.")
	count := max(len(significant)-bytes.Count(significant, []byte{'.'}), 1)
	return fill(item, end, '0', len(item)+precision-count)
}

// pad widens an item with spaces.
func (d *directive) pad(item []byte) []byte {
	if d.left {
		return fill(item, len(item), ' ', d.width)
	}
	return fill(item, 0, ' ', d.width)
}

// fill inserts copies of c until item has the length.
func fill(item []byte, at int, c byte, length int) []byte {
	missing := length - len(item)
	if missing <= 0 {
		return item
	}
	item = item[:length]
	copy(item[at+missing:], item[at:])
	for i := range missing {
		item[at+i] = c
	}
	return item
}

// appendQuoted appends s as a Lua literal.
func appendQuoted(L *lua.LState, out []byte, s string) []byte {
	out = luart.Append(L, out, `"`)
	for {
		i := strings.IndexAny(s, "\"\\\n\r\x00")
		if i < 0 {
			return luart.Append(L, luart.Append(L, out, s), `"`)
		}
		out = append(luart.Grow(L, out, i+len(`\000`)), s[:i]...)
		switch s[i] {
		case '\r':
			out = append(out, `\r`...)
		case 0:
			out = append(out, `\000`...)
		default:
			out = append(out, '\\', s[i])
		}
		s = s[i+1:]
	}
}
