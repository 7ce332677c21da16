// Package luastruct is the struct library of Redis's Lua, which converts
// between values and C structures.
package luastruct

import (
	"math"
	"strings"
	"unicode"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// Open returns the struct table.
func Open(L *lua.LState) *lua.LTable {
	return luart.NewLibrary(L, map[string]lua.LGFunction{"pack": pack, "unpack": unpack, "size": size})
}

// struct.pack(format, ...)
func pack(L *lua.LState) int {
	f := formatArg(L)
	L.Push(lua.LNil) // the C library calls the first missing argument nil
	var short [luart.ShortText]byte
	out := short[:0]
	for arg := 2; f.next(); {
		out = luart.Grow(L, out, 2*maxIntegerSize)
		for range f.padding(len(out)) {
			out = append(out, 0)
		}
		switch f.option {
		case 'b', 'B', 'h', 'H', 'i', 'I', 'l', 'L', 'T':
			out = f.appendBits(out, luart.ToUnsigned(luart.CheckNumber(L, arg)))
		case 'f':
			out = f.appendBits(out, uint64(math.Float32bits(float32(luart.CheckNumber(L, arg)))))
		case 'd':
			out = f.appendBits(out, math.Float64bits(luart.CheckNumber(L, arg)))
		case 's':
			out = luart.Append(L, luart.Append(L, out, luart.CheckString(L, arg)), "\x00")
		case 'c':
			s := luart.CheckString(L, arg)
			if len(s) < f.size {
				luart.ArgError(L, arg+1, "string too short") // Redis blames the next argument too
			}
			if f.size > 0 {
				s = s[:f.size]
			}
			out = luart.Append(L, out, s)
		case 'x':
			out = append(out, 0)
			continue
		default:
			f.control()
			continue
		}
		arg++
	}
	return luart.Return(L, luart.Text(L, out))
}

// struct.unpack(format, data [, init]) returns the values and the position after them.
func unpack(L *lua.LState) int {
	f, data, pos := formatArg(L), luart.CheckString(L, 2), int(luart.OptInteger(L, 3, 1))
	if pos == 0 {
		luart.ArgError(L, 3, "offset must be 1 or greater")
	}
	pos--
	args := L.GetTop()
	for f.next() {
		pos += f.padding(pos)
		need(L, data, pos, uint64(f.size))
		luart.CheckStack(L, 2, "too many results")
		switch rest := data[pos:]; f.option {
		case 'b', 'h', 'i', 'l':
			L.Push(luart.Int(int(f.signed(rest))))
		case 'B', 'H', 'I', 'L', 'T':
			L.Push(lua.LNumber(f.bits(rest)))
		case 'f':
			L.Push(lua.LNumber(math.Float32frombits(uint32(f.bits(rest)))))
		case 'd':
			L.Push(lua.LNumber(math.Float64frombits(f.bits(rest))))
		case 's':
			s, _, ended := strings.Cut(rest, "\x00")
			if !ended {
				luart.Errorf(L, "unfinished string in data")
			}
			f.size = len(s) + 1
			luart.Tick(L, f.size)
			L.Push(lua.LString(s))
		case 'c':
			if f.size == 0 {
				length := popLength(L, args)
				need(L, data, pos, length)
				f.size = int(length)
			}
			L.Push(lua.LString(rest[:f.size]))
		case 'x':
		default:
			f.control()
		}
		pos += f.size
	}
	L.Push(luart.Int(pos + 1))
	return L.GetTop() - args
}

func need(L *lua.LState, data string, pos int, length uint64) {
	if pos < 0 || pos > len(data) || length > uint64(len(data)-pos) {
		luart.ArgError(L, 2, "data string too short")
	}
}

// popLength takes back the latest result, which is the length of a c0.
func popLength(L *lua.LState, args int) uint64 {
	length, ok := luart.ToNumber(L.Get(-1))
	if !ok || L.GetTop() == args {
		luart.Errorf(L, "format 'c0' needs a previous size")
	}
	L.Pop(1)
	return luart.ToUnsigned(length)
}

// struct.size(format)
func size(L *lua.LState) int {
	f, total := formatArg(L), 0
	for f.next() {
		total += f.padding(total) + f.size
		switch c := rune(f.option); {
		case c == 's':
			luart.ArgError(L, 1, "option 's' has no fixed size")
		case c == 'c' && f.size == 0:
			luart.ArgError(L, 1, "option 'c0' has no fixed size")
		case c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c):
			f.control() // so unknown letters pass, as in Redis
		}
	}
	return luart.Return(L, luart.Int(total))
}
