package sandbox

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

func openTable(L *lua.LState) *lua.LTable {
	return luart.NewLibrary(L, map[string]lua.LGFunction{
		"concat": tableConcat, "insert": tableInsert, "remove": tableRemove, "sort": tableSort,
		"getn": tableGetN, "setn": tableSetN, "maxn": tableMaxN, "foreach": tableForEach, "foreachi": tableForEachItem,
	})
}

func tableConcat(L *lua.LState) int {
	separator, t := luart.OptString(L, 2, ""), luart.CheckTable(L, 1)
	items := luart.Items(t)
	first, last := luart.OptInt(L, 3, 1), luart.OptInt(L, 4, len(items))
	for i := first; i <= last; i++ {
		if v := luart.GetInt(t, i); !lua.LVCanConvToString(v) {
			luart.Errorf(L, "invalid value (%s) at index %d in table for 'concat'", v.Type(), i)
		}
	}
	if first >= 1 && first <= last && last <= len(items) {
		return luart.Return(L, luart.Join(L, items[first-1:last], separator))
	}
	var scattered []lua.LValue
	for i := first; i <= last; i++ {
		scattered = append(scattered, luart.GetInt(t, i))
	}
	return luart.Return(L, luart.Join(L, scattered, separator))
}

func tableInsert(L *lua.LState) int {
	t := luart.CheckTable(L, 1)
	end := luart.Len(t) + 1
	position := end
	switch L.GetTop() {
	case 2:
	case 3:
		position = luart.CheckInt(L, 2)
	default:
		luart.Errorf(L, "wrong number of arguments to 'insert'")
	}
	if items := luart.Items(t); position >= 1 && position < end {
		last := items[end-2]
		luart.CheckWritable(L, t)
		copy(items[position:], items[position-1:])
		luart.SetInt(L, t, end, last)
	} else {
		for i := end; i > position; i-- {
			luart.Tick(L, 1)
			luart.SetInt(L, t, i, luart.GetInt(t, i-1))
		}
	}
	luart.SetInt(L, t, position, L.Get(-1))
	return 0
}

func tableRemove(L *lua.LState) int {
	t := luart.CheckTable(L, 1)
	items := luart.Items(t)
	position := luart.OptInt(L, 2, len(items))
	if position < 1 || position > len(items) {
		return 0
	}
	luart.CheckWritable(L, t)
	L.Push(items[position-1])
	copy(items[position-1:], items[position:])
	items[len(items)-1] = lua.LNil
	return 1
}

func tableGetN(L *lua.LState) int {
	return luart.Return(L, luart.Number(float64(luart.Len(luart.CheckTable(L, 1)))))
}

func tableSetN(L *lua.LState) int {
	luart.CheckTable(L, 1)
	luart.Errorf(L, "'setn' is obsolete")
	return 0
}

func tableMaxN(L *lua.LState) int {
	var highest lua.LNumber
	luart.CheckTable(L, 1).ForEach(func(key, _ lua.LValue) {
		if n, ok := key.(lua.LNumber); ok {
			highest = max(highest, n)
		}
	})
	return luart.Return(L, highest)
}

func tableForEach(L *lua.LState) int {
	t, fn := luart.CheckTable(L, 1), luart.CheckFunction(L, 2)
	for key, value := luart.Next(L, t, lua.LNil); key != lua.LNil; key, value = luart.Next(L, t, key) {
		if result := luart.Apply(L, fn, key, value); result != lua.LNil {
			return luart.Return(L, result)
		}
	}
	return 0
}

func tableForEachItem(L *lua.LState) int {
	t, fn := luart.CheckTable(L, 1), luart.CheckFunction(L, 2)
	for i := range luart.Len(t) {
		if result := luart.Apply(L, fn, luart.Number(float64(i+1)), luart.GetInt(t, i+1)); result != lua.LNil {
			return luart.Return(L, result)
		}
	}
	return 0
}

func tableSort(L *lua.LState) int {
	s := sorter{L: L, t: luart.CheckTable(L, 1)}
	if L.Get(2) != lua.LNil {
		s.order = luart.CheckFunction(L, 2)
	}
	s.sort(1, luart.Len(s.t))
	return 0
}

// sorter is a quicksort that picks the pivots that Lua's does. The sort is not
// stable, so no other would leave equal items in the same order.
type sorter struct {
	L     *lua.LState
	t     *lua.LTable
	order *lua.LFunction
}

func (s sorter) at(i int) lua.LValue { return luart.GetInt(s.t, i) }

func (s sorter) less(a, b lua.LValue) bool {
	luart.Tick(s.L, 1)
	if s.order == nil {
		return s.L.LessThan(a, b)
	}
	return lua.LVAsBool(luart.Apply(s.L, s.order, a, b))
}

func (s sorter) swap(i, j int) {
	a, b := s.at(i), s.at(j)
	luart.SetInt(s.L, s.t, i, b)
	luart.SetInt(s.L, s.t, j, a)
}

// orderPair swaps items i and j if they are out of order, and says so.
func (s sorter) orderPair(i, j int) bool {
	wrong := s.less(s.at(j), s.at(i))
	if wrong {
		s.swap(i, j)
	}
	return wrong
}

func (s sorter) sort(low, high int) {
	for low < high {
		s.orderPair(low, high)
		if high-low == 1 {
			return
		}
		middle := (low + high) / 2
		if !s.orderPair(low, middle) {
			s.orderPair(middle, high)
		}
		if high-low == 2 {
			return
		}
		// Recursion takes the smaller side, to stay shallow.
		if split := s.partition(low, middle, high); split-low < high-split {
			s.sort(low, split-1)
			low = split + 1
		} else {
			s.sort(split+1, high)
			high = split - 1
		}
	}
}

// partition returns where the item at middle ends up.
func (s sorter) partition(low, middle, high int) int {
	pivot := s.at(middle)
	s.swap(middle, high-1)
	for i, j := low+1, high-2; ; i, j = i+1, j-1 {
		for ; s.less(s.at(i), pivot); i++ {
			s.require(i <= high)
		}
		for ; s.less(pivot, s.at(j)); j-- {
			s.require(j >= low)
		}
		if j < i {
			s.swap(high-1, i)
			return i
		}
		s.swap(i, j)
	}
}

func (s sorter) require(inRange bool) {
	if !inRange {
		luart.Errorf(s.L, "invalid order function for sorting")
	}
}
