package luart

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// Census tells an encoder how many keys t has, and the highest if all of them
// are whole numbers from 1 to MaxInt32. Otherwise highest is -1.
func Census(L *lua.LState, t *lua.LTable) (count, highest int) {
	h := tableOf(t)
	Tick(L, 1+len(h.array)+len(h.keys))
	count = len(h.strdict) + len(h.dict)
	for i, v := range h.array {
		if v != lua.LNil {
			count, highest = count+1, i+1
		}
	}
	if len(h.strdict) > 0 {
		return count, -1
	}
	for key := range h.dict {
		f, _ := key.(lua.LNumber)
		if f < 1 || f > math.MaxInt32 || f != lua.LNumber(int(f)) {
			return count, -1
		}
		highest = max(highest, int(f))
	}
	return count, highest
}

const keptStackCap = 1024

// Stack is where a decoder gathers the contents of its unfinished tables, so
// that each is made at its exact size, and no length in the input is trusted.
// It charges for itself and for the tables.
type Stack struct{ values []lua.LValue }

// Borrow takes the space of s, which is empty, for one call. If that ends with
// an error, the values left in it are simply garbage.
func (s *Stack) Borrow() Stack {
	borrowed := *s
	s.values = nil
	return borrowed
}

// Return gives an emptied stack back for the next call, unless it is large.
func (s *Stack) Return(borrowed Stack) {
	if cap(borrowed.values) <= keptStackCap {
		*s = borrowed
	}
}

// Push adds a value.
func (s *Stack) Push(L *lua.LState, v lua.LValue) {
	if n := len(s.values); n == cap(s.values) {
		more := 32 + n/2
		Charge(L, more*slotBytes)
		s.values = append(make([]lua.LValue, 0, n+more), s.values...)
	}
	s.values = append(s.values, v)
}

func (s *Stack) top(n int) []lua.LValue { return s.values[len(s.values)-n:] }

func (s *Stack) drop(n int) {
	clear(s.top(n))
	s.values = s.values[:len(s.values)-n]
}

// boxBytes is what strings and numbers take outside their slots.
func boxBytes(values []lua.LValue) (bytes int) {
	for _, v := range values {
		switch v.(type) {
		case lua.LString:
			bytes += 16
		case lua.LNumber:
			bytes += 8
		}
	}
	return bytes
}

// PopArray makes an array of the last n values, which may include nil.
func (s *Stack) PopArray(L *lua.LState, n int) *lua.LTable {
	Charge(L, tableBytes+mapBytes+n*slotBytes+boxBytes(s.top(n)))
	t := NewTable(L, n, 0)
	h := tableOf(t)
	h.array = append(h.array, s.top(n)...)
	s.drop(n)
	return t
}

// PopMap makes a table of the last n pairs of a key and a value.
func (s *Stack) PopMap(L *lua.LState, n int) *lua.LTable {
	if n == 0 {
		return s.PopArray(L, 0)
	}
	Charge(L, tableBytes+max(n*fieldBytes, 2*(mapBytes+smallMapBytes))+boxBytes(s.top(2*n)))
	t := NewTable(L, 0, n)
	h := tableOf(t)
	h.keys, h.k2i = make([]lua.LValue, 0, n), make(map[lua.LValue]int, n)
	for pairs := s.top(2 * n); len(pairs) > 0; pairs = pairs[2:] {
		Set(L, t, pairs[0], pairs[1])
	}
	s.drop(2 * n)
	return t
}
