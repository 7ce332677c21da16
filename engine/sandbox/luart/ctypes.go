package luart

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// CString returns what C sees of s: the bytes before the first zero.
func CString(s string) string {
	if end := strings.IndexByte(s, 0); end >= 0 {
		return s[:end]
	}
	return s
}

// ToUnsigned converts f to an unsigned long as C does on x86-64: negative
// numbers wrap around, and those too large become 0.
func ToUnsigned(f float64) uint64 {
	if f >= 1<<63 {
		return uint64(ToInteger(f-1<<63)) ^ 1<<63
	}
	return uint64(ToInteger(f))
}

// Int is Number for a whole number.
func Int(n int) lua.LValue { return Number(float64(n)) }

// CheckStack raises an error unless the running Go function may push n more values.
func CheckStack(L *lua.LState, n int, reason string) {
	if !HasRoom(L, n) {
		Errorf(L, "stack overflow (%s)", reason)
	}
}
