package cjson

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

const (
	// A backslash and a byte of escapeLetters stand for the same byte of escapedBytes.
	escapeLetters = `"\/btnfr`
	escapedBytes  = "\"\\/\b\t\n\f\r"

	hexDigits = "0123456789abcdef"
	maxNumber = 32 // bytes in the text of one
)

// cjson.encode(value)
func (c *codec) encode(L *lua.LState) int {
	checkOneArgument(L)
	return luart.Return(L, luart.Text(L, c.appendValue(L, c.scratch[:0], L.Get(1), 0)))
}

func refuse(L *lua.LState, value lua.LValue, reason string) {
	luart.Errorf(L, "Cannot serialise %s: %s", value.Type(), reason)
}

func (c *codec) appendValue(L *lua.LState, out []byte, value lua.LValue, depth int) []byte {
	switch v := value.(type) {
	case lua.LString:
		return appendString(L, out, string(v))
	case lua.LNumber:
		return c.appendNumber(L, out, float64(v))
	case lua.LBool:
		return luart.Append(L, out, v.String())
	case *lua.LTable:
		if depth++; depth > min(c.encodeDepth, maxDepth) {
			luart.Errorf(L, "Cannot serialise, excessive nesting (%d)", depth)
		}
		if length, ok := c.arrayLength(L, v); ok {
			return c.appendArray(L, out, v, length, depth)
		}
		return c.appendObject(L, out, v, depth)
	}
	if value != lua.LNil && value != (null{}) {
		refuse(L, value, "type not supported")
	}
	return luart.Append(L, out, "null")
}

// arrayLength reports whether t is written as an array, and of how many elements.
func (c *codec) arrayLength(L *lua.LState, t *lua.LTable) (int, bool) {
	if lua.LVAsBool(luart.Metamethod(L, t, arrayMark)) {
		return luart.Len(t), true
	}
	count, highest := luart.Census(L, t)
	if highest <= 0 {
		return 0, false
	}
	if c.sparseRatio > 0 && highest > count*c.sparseRatio && highest > c.sparseSafe {
		if c.sparseAsObject == off {
			refuse(L, t, "excessively sparse array")
		}
		return 0, false
	}
	return highest, true
}

func (c *codec) appendArray(L *lua.LState, out []byte, t *lua.LTable, length, depth int) []byte {
	out = luart.Append(L, out, "[")
	for i := 1; i <= length; i++ {
		if i > 1 {
			out = luart.Append(L, out, ",")
		}
		out = c.appendValue(L, out, luart.GetInt(t, i), depth)
	}
	return luart.Append(L, out, "]")
}

func (c *codec) appendObject(L *lua.LState, out []byte, t *lua.LTable, depth int) []byte {
	out = luart.Append(L, out, "{")
	start := len(out)
	for key, value := luart.Next(L, t, lua.LNil); key != lua.LNil; key, value = luart.Next(L, t, key) {
		if len(out) > start {
			out = luart.Append(L, out, ",")
		}
		switch k := key.(type) {
		case lua.LString:
			out = appendString(L, out, string(k))
		case lua.LNumber:
			out = luart.Append(L, c.appendNumber(L, luart.Append(L, out, `"`), float64(k)), `"`)
		default:
			refuse(L, key, "table key must be a number or string")
		}
		out = c.appendValue(L, luart.Append(L, out, ":"), value, depth)
	}
	return luart.Append(L, out, "}")
}

func (c *codec) appendNumber(L *lua.LState, out []byte, n float64) []byte {
	out = luart.Grow(L, out, maxNumber)
	finite := !math.IsNaN(n) && !math.IsInf(n, 0)
	switch {
	case finite && c.precision != maxPrecision:
		return strconv.AppendFloat(out, n, 'g', c.precision, 64)
	case finite:
	case c.encodeInvalid == off:
		refuse(L, lua.LNumber(n), "must not be NaN or Inf")
	case c.encodeInvalid == asNull:
		return append(out, "null"...)
	case math.IsNaN(n):
		return append(out, "nan"...)
	}
	return luart.AppendNumber(out, n)
}

func appendString(L *lua.LState, out []byte, s string) []byte {
	out = append(luart.Grow(L, out, len(s)+2), '"')
	copied := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' && c != '/' && c != 0x7f {
			continue
		}
		out = append(luart.Grow(L, out, len(s)-copied+len(`\u0000`)), s[copied:i]...)
		if short := strings.IndexByte(escapedBytes, c); short >= 0 {
			out = append(out, '\\', escapeLetters[short])
		} else {
			out = append(out, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
		copied = i + 1
	}
	return append(append(out, s[copied:]...), '"')
}
