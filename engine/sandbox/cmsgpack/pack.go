package cmsgpack

import (
	"encoding/binary"
	"math"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

const (
	maxNesting = 16 // a table below it is written as nil, which also ends cycles
	maxHeader  = 9
)

// cmsgpack.pack(...)
func (c *codec) pack(L *lua.LState) int {
	if L.GetTop() == 0 {
		luart.ArgError(L, 0, "MessagePack pack needs input.")
	}
	out := c.scratch[:0]
	for arg := 1; arg <= L.GetTop(); arg++ {
		out = appendValue(L, out, L.Get(arg), 0)
	}
	return luart.Return(L, luart.Text(L, out))
}

func appendValue(L *lua.LState, out []byte, value lua.LValue, depth int) []byte {
	out = luart.Grow(L, out, maxHeader)
	switch v := value.(type) {
	case lua.LString:
		return luart.Append(L, appendStringHeader(out, len(v)), string(v))
	case lua.LNumber:
		return appendNumber(out, float64(v))
	case lua.LBool:
		if v {
			return append(out, tagTrue)
		}
		return append(out, tagFalse)
	case *lua.LTable:
		if depth < maxNesting {
			return appendTable(L, out, v, depth+1)
		}
	}
	return append(out, tagNil)
}

func appendTable(L *lua.LState, out []byte, t *lua.LTable, depth int) []byte {
	count, highest := luart.Census(L, t)
	if count == highest {
		out = appendCount(out, fixArray, tagArray16, count)
		for i := 1; i <= count; i++ {
			out = appendValue(L, out, luart.GetInt(t, i), depth)
		}
		return out
	}
	out = appendCount(out, fixMap, tagMap16, count)
	for key, value := luart.Next(L, t, lua.LNil); key != lua.LNil; key, value = luart.Next(L, t, key) {
		out = appendValue(L, appendValue(L, out, key, depth), value, depth)
	}
	return out
}

func appendCount(out []byte, fix, tag16 byte, count int) []byte {
	switch {
	case count < 16:
		return append(out, fix|byte(count))
	case count <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(out, tag16), uint16(count))
	}
	return binary.BigEndian.AppendUint32(append(out, tag16+1), uint32(count))
}

func appendStringHeader(out []byte, length int) []byte {
	if length < 32 {
		return append(out, fixString|byte(length))
	}
	return appendNarrowest(out, tagString8, uint64(length), uint64(length))
}

func appendNumber(out []byte, n float64) []byte {
	whole := n == math.Trunc(n) && n >= -1<<63 && n < 1<<63
	switch i := int64(n); {
	case !whole && float64(float32(n)) == n:
		return binary.BigEndian.AppendUint32(append(out, tagFloat32), math.Float32bits(float32(n)))
	case !whole:
		return binary.BigEndian.AppendUint64(append(out, tagFloat64), math.Float64bits(n))
	case i >= -32 && i < 128:
		return append(out, byte(i))
	case i > 0:
		return appendNarrowest(out, tagUint8, uint64(i), uint64(i))
	default:
		return appendNarrowest(out, tagInt8, uint64(i), uint64(^i)<<1) // with a bit for the sign
	}
}

// appendNarrowest appends value in the first form of a family that has room for magnitude.
func appendNarrowest(out []byte, tag8 byte, value, magnitude uint64) []byte {
	switch {
	case magnitude <= math.MaxUint8:
		return append(out, tag8, byte(value))
	case magnitude <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(out, tag8+1), uint16(value))
	case magnitude <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(out, tag8+2), uint32(value))
	}
	return binary.BigEndian.AppendUint64(append(out, tag8+3), value)
}
