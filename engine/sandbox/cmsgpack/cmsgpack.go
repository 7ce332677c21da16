// Package cmsgpack is the MessagePack library of Redis's Lua. Like that one, it
// has neither the bin nor the ext family. A map's pairs are written in the
// order of next.
package cmsgpack

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// The first byte of a value. The forms that follow one of 8 or 16 bits are each
// twice as wide as the one before.
const (
	fixMap      = 0x80
	fixArray    = 0x90
	fixString   = 0xa0
	tagNil      = 0xc0
	tagFalse    = 0xc2
	tagTrue     = 0xc3
	tagFloat32  = 0xca
	tagFloat64  = 0xcb
	tagUint8    = 0xcc
	tagInt8     = 0xd0
	tagString8  = 0xd9
	tagArray16  = 0xdc
	tagMap16    = 0xde
	fixNegative = 0xe0
)

// codec is the working space of one Lua state. Nothing here calls Lua, so one is enough.
type codec struct {
	stack   luart.Stack
	scratch [1024]byte
}

// Open returns the cmsgpack table.
func Open(L *lua.LState) *lua.LTable {
	c := new(codec)
	lib := luart.NewLibrary(L, map[string]lua.LGFunction{
		"pack":       c.pack,
		"unpack":     func(L *lua.LState) int { return c.unpack(L, 0, 0) },
		"unpack_one": func(L *lua.LState) int { return c.unpack(L, 1, int(luart.OptInteger(L, 2, 0))) },
		"unpack_limit": func(L *lua.LState) int {
			return c.unpack(L, int(luart.CheckInteger(L, 2)), int(luart.OptInteger(L, 3, 0)))
		},
	})
	lib.RawSetString("_NAME", lua.LString("cmsgpack"))
	lib.RawSetString("_VERSION", lua.LString("lua-cmsgpack 0.4.0"))
	return lib
}
