// Package luart is what libraries for the sandbox are written with: Lua 5.1's
// conversions, argument checks, errors and tables, and the limits of a run.
//
// Where a function here has a twin in gopher-lua, use the one here: the twin
// differs from Lua 5.1, or knows nothing of limits. In particular, the methods
// of lua.LTable are right only for string keys and for filling or reading an
// array from 1 without gaps.
package luart

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// MaxValues is how many values a Go function may have on its stack.
const MaxValues = 8000

// HasRoom reports whether the running Go function may push n more values.
func HasRoom(L *lua.LState, n int) bool { return n <= MaxValues-L.GetTop() }

// ArgError raises "bad argument #n to 'f' (problem)".
func ArgError(L *lua.LState, n int, problem string) {
	name := "?"
	if running := threadOf(L).currentFrame; running != nil {
		if kind, quoted, ok := strings.Cut(operandName(running.Parent, 0), " "); ok {
			name = strings.Trim(quoted, "'")
			if kind == "method" {
				if n--; n == 0 {
					Errorf(L, "calling '%s' on bad self (%s)", name, problem)
				}
			}
		}
	}
	Errorf(L, "bad argument #%d to '%s' (%s)", n, name, problem)
}

// TypeError raises an ArgError that says what was expected and what was given.
func TypeError(L *lua.LState, n int, expected string) {
	got := "no value"
	if n <= L.GetTop() {
		got = L.Get(n).Type().String()
	}
	ArgError(L, n, expected+" expected, got "+got)
}

// CheckAny returns argument n, which may be nil but must be there.
func CheckAny(L *lua.LState, n int) lua.LValue {
	if n > L.GetTop() {
		ArgError(L, n, "value expected")
	}
	return L.Get(n)
}

// CheckString returns argument n, a string or a number, as a string.
func CheckString(L *lua.LState, n int) string {
	s, ok := ToString(L.Get(n))
	if !ok {
		TypeError(L, n, "string")
	}
	return s
}

// CheckNumber returns argument n, a number or a string that holds one.
func CheckNumber(L *lua.LState, n int) float64 {
	f, ok := ToNumber(L.Get(n))
	if !ok {
		TypeError(L, n, "number")
	}
	return f
}

// CheckInteger is CheckNumber cut to 64 bits, as by luaL_checkinteger.
func CheckInteger(L *lua.LState, n int) int64 { return ToInteger(CheckNumber(L, n)) }

// CheckInt is CheckNumber cut to 32 bits, as by luaL_checkint.
func CheckInt(L *lua.LState, n int) int { return int(int32(CheckInteger(L, n))) }

// CheckTable returns argument n, a table.
func CheckTable(L *lua.LState, n int) *lua.LTable {
	t, ok := L.Get(n).(*lua.LTable)
	if !ok {
		TypeError(L, n, "table")
	}
	return t
}

// CheckFunction returns argument n, a function.
func CheckFunction(L *lua.LState, n int) *lua.LFunction {
	f, ok := L.Get(n).(*lua.LFunction)
	if !ok {
		TypeError(L, n, "function")
	}
	return f
}

// OptString is CheckString, or fallback for an argument that is nil or absent.
func OptString(L *lua.LState, n int, fallback string) string {
	return optional(L, n, fallback, CheckString)
}

// OptInteger is CheckInteger with a fallback.
func OptInteger(L *lua.LState, n int, fallback int64) int64 {
	return optional(L, n, fallback, CheckInteger)
}

// OptInt is CheckInt with a fallback.
func OptInt(L *lua.LState, n, fallback int) int { return optional(L, n, fallback, CheckInt) }

func optional[T any](L *lua.LState, n int, fallback T, check func(*lua.LState, int) T) T {
	if L.Get(n) == lua.LNil {
		return fallback
	}
	return check(L, n)
}
