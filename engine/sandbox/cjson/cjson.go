// Package cjson is the JSON library of Redis's Lua. An object's members are
// written in the order of next.
package cjson

import (
	"fmt"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

const (
	maxPrecision = 14
	libraryBytes = 4096 // about what open allocates
	// maxDepth bounds recursion whatever the settings say. Redis runs out of Lua stack about there.
	maxDepth = 8000
	// arrayMark is the field of a metatable that makes a table an array, even if empty.
	arrayMark = "__is_cjson_array"
)

// mode is the value of a setting that is not a number.
type mode int

const (
	off mode = iota
	on
	asNull // only for the encoding of NaN and infinities
)

// workspace serves all the cjson tables of a Lua state. Nothing here calls Lua, so one is enough.
type workspace struct {
	stack   luart.Stack
	scratch [1024]byte // where a text begins
}

// codec is the state behind one cjson table. Its settings outlast the script
// that changes them, as in Redis.
type codec struct {
	*workspace

	sparseAsObject           mode
	sparseRatio, sparseSafe  int
	encodeDepth, decodeDepth int
	precision                int
	encodeInvalid            mode
	decodeInvalid            mode
	markArrays               mode
	keepBuffer               mode // only reported: it makes no difference to a script
}

// null is cjson.null, which in C is a light userdata with the address 0.
type null struct{}

func (null) String() string       { return "userdata: (nil)" }
func (null) Type() lua.LValueType { return lua.LTUserData }

// Open returns a cjson table with the default settings.
func Open(L *lua.LState) *lua.LTable { return new(workspace).open(L) }

func (w *workspace) open(L *lua.LState) *lua.LTable {
	c := &codec{
		workspace:   w,
		sparseRatio: 2, sparseSafe: 10, encodeDepth: 1000, decodeDepth: 1000,
		precision: maxPrecision, decodeInvalid: on, keepBuffer: on,
	}
	lib := luart.NewLibrary(L, map[string]lua.LGFunction{
		"encode": c.encode,
		"decode": c.decode,
		"new": func(L *lua.LState) int {
			luart.Charge(L, libraryBytes)
			return luart.Return(L, w.open(L))
		},
		"encode_sparse_array": accessor(
			choice(&c.sparseAsObject, on), integer(&c.sparseRatio, 0, math.MaxInt32), integer(&c.sparseSafe, 0, math.MaxInt32)),
		"encode_max_depth":           accessor(integer(&c.encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":           accessor(integer(&c.decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision":    accessor(integer(&c.precision, 1, maxPrecision)),
		"encode_keep_buffer":         accessor(choice(&c.keepBuffer, on)),
		"encode_invalid_numbers":     accessor(choice(&c.encodeInvalid, asNull)),
		"decode_invalid_numbers":     accessor(choice(&c.decodeInvalid, on)),
		"decode_array_with_array_mt": accessor(choice(&c.markArrays, on)),
	})
	lib.RawSetString("null", null{})
	lib.RawSetString("_NAME", lua.LString("cjson"))
	lib.RawSetString("_VERSION", lua.LString("2.1.0"))
	return lib
}

// A setting takes an argument as its value, unless that is nil, and returns its value.
type setting func(L *lua.LState, arg int) lua.LValue

// accessor makes the Lua function that has an argument and a result for each setting.
func accessor(settings ...setting) lua.LGFunction {
	return func(L *lua.LState) int {
		if L.GetTop() > len(settings) {
			luart.ArgError(L, len(settings)+1, "found too many arguments")
		}
		L.SetTop(len(settings))
		for i, update := range settings {
			L.Push(update(L, i+1))
		}
		return len(settings)
	}
}

func integer(value *int, least, most int) setting {
	return func(L *lua.LState, arg int) lua.LValue {
		if L.Get(arg) != lua.LNil {
			n := luart.CheckInt(L, arg)
			if n < least || n > most {
				luart.ArgError(L, 1, fmt.Sprintf("expected integer between %d and %d", least, most))
			}
			*value = n
		}
		return luart.Int(*value)
	}
}

func choice(value *mode, last mode) setting {
	names := []string{off: "off", on: "on", asNull: "null"}[:last+1]
	return func(L *lua.LState, arg int) lua.LValue {
		switch L.Get(arg) {
		case lua.LNil:
		case lua.LFalse:
			*value = off
		case lua.LTrue:
			*value = on
		default:
			name := luart.CString(luart.CheckString(L, arg))
			i := slices.Index(names, name)
			if i < 0 {
				luart.ArgError(L, arg, "invalid option '"+name+"'")
			}
			*value = mode(i)
		}
		if *value == asNull {
			return lua.LString(names[asNull])
		}
		return lua.LBool(*value == on)
	}
}

func checkOneArgument(L *lua.LState) {
	if L.GetTop() != 1 {
		luart.ArgError(L, 1, "expected 1 argument")
	}
}
