package luart

import lua "github.com/yuin/gopher-lua"

// ShortText is the size of an array in which to begin a string. It stays on the
// stack through Grow, Append and Text, so that a short result is one allocation.
const ShortText = 256

// Grow returns text with room for n more bytes, and charges for them.
func Grow(L *lua.LState, text []byte, n int) []byte {
	if n <= cap(text)-len(text) {
		return text
	}
	return enlarge(L, text, n)
}

func enlarge(L *lua.LState, text []byte, n int) []byte {
	size := max(len(text)+n+ShortText, cap(text)+cap(text)/2)
	Charge(L, size-cap(text))
	return append(make([]byte, 0, size), text...)
}

// Append is append with a charge for what it allocates.
func Append(L *lua.LState, text []byte, s string) []byte { return append(Grow(L, text, len(s)), s...) }

// Text returns a copy of text as a value, and charges for it.
func Text(L *lua.LState, text []byte) lua.LValue {
	Charge(L, len(text))
	return lua.LString(text)
}
