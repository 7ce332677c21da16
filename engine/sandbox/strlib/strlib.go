// Package strlib is the string library of Lua 5.1. Strings are bytes, and
// classes and cases are those of the C locale.
package strlib

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// Open returns the string table.
func Open(L *lua.LState) *lua.LTable {
	cache := patterns{}
	lib := luart.NewLibrary(L, map[string]lua.LGFunction{
		"byte":    byteValues,
		"char":    char,
		"dump":    dump,
		"find":    cache.find,
		"format":  format,
		"gmatch":  cache.gmatch,
		"gsub":    cache.gsub,
		"len":     length,
		"lower":   func(L *lua.LState) int { return translate(L, toLower) },
		"match":   cache.match,
		"rep":     rep,
		"reverse": reverse,
		"sub":     sub,
		"upper":   func(L *lua.LState) int { return translate(L, toUpper) },
	})
	lib.RawSetString("gfind", lib.RawGetString("gmatch"))
	return lib
}

// absolute turns a position that may count from the end into one that counts
// from 1. It is 0 if it lies before the start.
func absolute(pos, length int) int {
	if pos < 0 {
		return max(pos+length+1, 0)
	}
	return pos
}

// between returns s from one position to another, both included.
func between(s string, first, last int) string {
	first, last = max(absolute(first, len(s)), 1), min(absolute(last, len(s)), len(s))
	if first > last {
		return ""
	}
	return s[first-1 : last]
}

// string.len(s)
func length(L *lua.LState) int {
	return luart.Return(L, luart.Int(len(luart.CheckString(L, 1))))
}

// string.sub(s, i [, j])
func sub(L *lua.LState) int {
	return luart.Return(L, lua.LString(between(luart.CheckString(L, 1), int(luart.CheckInteger(L, 2)), int(luart.OptInteger(L, 3, -1)))))
}

// string.byte(s [, i [, j]])
func byteValues(L *lua.LState) int {
	s, first := luart.CheckString(L, 1), int(luart.OptInteger(L, 2, 1))
	s = between(s, first, int(luart.OptInteger(L, 3, int64(first))))
	luart.CheckStack(L, len(s), "string slice too long")
	for i := range len(s) {
		L.Push(luart.Int(int(s[i])))
	}
	return len(s)
}

// string.char(...)
func char(L *lua.LState) int {
	var short [luart.ShortText]byte
	out := luart.Grow(L, short[:0], L.GetTop())
	for arg := 1; arg <= L.GetTop(); arg++ {
		c := luart.CheckInt(L, arg)
		if c < 0 || c > 255 {
			luart.ArgError(L, arg, "invalid value")
		}
		out = append(out, byte(c))
	}
	return luart.Return(L, luart.Text(L, out))
}

// string.rep(s, n)
func rep(L *lua.LState) int {
	s, n := luart.CheckString(L, 1), max(luart.CheckInt(L, 2), 0)
	luart.Charge(L, len(s)*n)
	return luart.Return(L, lua.LString(strings.Repeat(s, n)))
}

// string.reverse(s)
func reverse(L *lua.LState) int {
	var short [luart.ShortText]byte
	out := luart.Append(L, short[:0], luart.CheckString(L, 1))
	slices.Reverse(out)
	return luart.Return(L, luart.Text(L, out))
}

// translate returns the first argument with each of its bytes replaced.
func translate(L *lua.LState, replace func(byte) byte) int {
	var short [luart.ShortText]byte
	out := luart.Append(L, short[:0], luart.CheckString(L, 1))
	for i, c := range out {
		out[i] = replace(c)
	}
	return luart.Return(L, luart.Text(L, out))
}

// string.dump(f) writes f's instructions and constants. Nothing loads them again.
func dump(L *lua.LState) int {
	f := luart.CheckFunction(L, 1)
	if f.IsG {
		luart.Errorf(L, "unable to dump given function")
	}
	return luart.Return(L, luart.Text(L, appendPrototype(L, []byte("\x1bLua"), f.Proto)))
}

func appendPrototype(L *lua.LState, out []byte, p *lua.FunctionProto) []byte {
	out = luart.Append(L, out, fmt.Sprintln(p.NumParameters, p.IsVarArg, p.NumUpvalues, p.NumUsedRegisters,
		p.Code, len(p.Constants), len(p.FunctionPrototypes)))
	for _, v := range p.Constants {
		text := v.String()
		if operator, ok := v.(*lua.LFunction); ok {
			text = strconv.Itoa(slices.Index(luart.Operators, operator))
		}
		out = luart.Append(L, out, fmt.Sprintln(v.Type(), len(text), text))
	}
	for _, inner := range p.FunctionPrototypes {
		out = appendPrototype(L, out, inner)
	}
	return out
}
