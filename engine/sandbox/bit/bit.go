// Package bit is LuaBitOp: operations on numbers as signed 32-bit integers.
package bit

import (
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// Open returns the bit table.
func Open(L *lua.LState) *lua.LTable {
	return luart.NewLibrary(L, map[string]lua.LGFunction{
		"tobit":   unary(func(x uint32) uint32 { return x }),
		"bnot":    unary(func(x uint32) uint32 { return ^x }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    fold(func(x, y uint32) uint32 { return x & y }),
		"bor":     fold(func(x, y uint32) uint32 { return x | y }),
		"bxor":    fold(func(x, y uint32) uint32 { return x ^ y }),
		"lshift":  shift(func(x uint32, n int) uint32 { return x << n }),
		"rshift":  shift(func(x uint32, n int) uint32 { return x >> n }),
		"arshift": shift(func(x uint32, n int) uint32 { return uint32(int32(x) >> n) }),
		"rol":     shift(bits.RotateLeft32),
		"ror":     shift(func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) }),
		"tohex":   toHex,
	})
}

// operand rounds an argument to even and takes it modulo 2^32. The addition
// does both: it leaves the integer in the low bits of the mantissa.
func operand(L *lua.LState, arg int) uint32 {
	return uint32(math.Float64bits(luart.CheckNumber(L, arg) + (1<<52 + 1<<51)))
}

func result(L *lua.LState, x uint32) int {
	return luart.Return(L, luart.Int(int(int32(x))))
}

func unary(op func(uint32) uint32) lua.LGFunction {
	return func(L *lua.LState) int { return result(L, op(operand(L, 1))) }
}

func fold(op func(x, y uint32) uint32) lua.LGFunction {
	return func(L *lua.LState) int {
		x := operand(L, 1)
		for arg := L.GetTop(); arg > 1; arg-- {
			x = op(x, operand(L, arg))
		}
		return result(L, x)
	}
}

func shift(op func(x uint32, n int) uint32) lua.LGFunction {
	return func(L *lua.LState) int { return result(L, op(operand(L, 1), int(operand(L, 2)&31))) }
}

// bit.tohex(x [, n]) gives the last n digits, in upper case if n is negative.
func toHex(L *lua.LState) int {
	var text [8]byte
	x, n, digits := operand(L, 1), len(text), "0123456789abcdef"
	if L.GetTop() > 1 {
		n = int(int32(operand(L, 2)))
	}
	if n < 0 {
		n, digits = -n, "0123456789ABCDEF"
	}
	n = min(n, len(text))
	for i := n - 1; i >= 0; i-- {
		text[i], x = digits[x&15], x>>4
	}
	return luart.Return(L, lua.LString(text[:n]))
}
