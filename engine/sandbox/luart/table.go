package luart

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua keeps every positive whole key in a table's array, so that
// t[50000000]=1 would take 800 MB. As in Lua, Set puts a key that would leave a
// gap in the hash part, and sizes the array so that it is over half full. The
// key just past the array is never in use. The interpreter does not look for
// such keys in the hash part, so a table that has any gets a stand-in for its
// metatable, whose __index does.

// marker is a value that scripts never see.
type marker string

func (m marker) String() string       { return string(m) }
func (m marker) Type() lua.LValueType { return lua.LTUserData }

// frozen fills the spare slot after the array of a read-only table.
const frozen = marker("frozen")

// NewTable returns a table with room for so many items and fields. Unlike
// gopher-lua's, it does not jump to 32 of either.
func NewTable(L *lua.LState, items, fields int) *lua.LTable {
	if items == 0 {
		fields = max(fields, 1)
	}
	return L.CreateTable(items, fields)
}

// NewLibrary returns a table of functions.
func NewLibrary(L *lua.LState, functions map[string]lua.LGFunction) *lua.LTable {
	t := NewTable(L, 0, len(functions))
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		t.RawSetString(name, L.NewFunction(functions[name]))
	}
	return t
}

// Freeze makes t, its metatable and the tables in it read-only for scripts. Go
// code can still use RawSetString.
func Freeze(t *lua.LTable) {
	h := tableOf(t)
	if h.isFrozen() {
		return
	}
	n := len(h.array)
	h.array = append(slices.Clip(h.array), frozen)[: n : n+1]
	freeze := func(_, v lua.LValue) {
		if inner, ok := v.(*lua.LTable); ok {
			Freeze(inner)
		}
	}
	t.ForEach(freeze)
	freeze(nil, t.Metatable)
}

func (h *table) isFrozen() bool {
	n := len(h.array)
	if cap(h.array) != n+1 {
		return false
	}
	_, ok := h.array[:n+1][n].(marker)
	return ok
}

// CheckWritable raises an error if t is read-only.
func CheckWritable(L *lua.LState, t *lua.LTable) {
	if tableOf(t).isFrozen() {
		runError(L, "Attempt to modify a readonly table")
	}
}

// arrayIndex returns key as a position in an array, from 1.
func arrayIndex(key lua.LValue) (int, bool) {
	f, ok := key.(lua.LNumber)
	i := int(f)
	return i, ok && lua.LNumber(i) == f && i > 0 && i < lua.MaxArrayIndex
}

// Get is rawget.
func Get(t *lua.LTable, key lua.LValue) lua.LValue {
	if i, ok := arrayIndex(key); ok {
		return GetInt(t, i)
	}
	return t.RawGetH(key)
}

// GetInt is rawget for a whole number.
func GetInt(t *lua.LTable, i int) lua.LValue {
	h := tableOf(t)
	if uint(i-1) < uint(len(h.array)) {
		return h.array[i-1]
	}
	if v, ok := h.dict[lua.LNumber(i)]; ok {
		return v
	}
	return lua.LNil
}

// Set is rawset. It charges for what it allocates.
func Set(L *lua.LState, t *lua.LTable, key, value lua.LValue) {
	if i, ok := arrayIndex(key); ok {
		SetInt(L, t, i, value)
		return
	}
	CheckWritable(L, t)
	if f, ok := key.(lua.LNumber); ok && math.IsNaN(float64(f)) {
		runError(L, "table index is NaN")
	} else if key == lua.LNil {
		runError(L, "table index is nil")
	}
	tableOf(t).setField(L, key, value)
}

// SetInt is Set for a whole number.
func SetInt(L *lua.LState, t *lua.LTable, i int, value lua.LValue) {
	CheckWritable(L, t)
	switch h := tableOf(t); {
	case uint(i-1) < uint(len(h.array)):
		h.array[i-1] = value
	case i < 1 || i >= lua.MaxArrayIndex || value == lua.LNil:
		h.setField(L, lua.LNumber(i), value)
	case i == len(h.array)+1 && !slices.Contains(h.array, lua.LNil):
		h.resize(L, powerOfTwo(i))
		h.array[i-1] = value
	default:
		h.setSparse(L, t, i, value)
	}
}

// powerOfTwo returns the least one that is not below n.
func powerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }

// resize gives the array n slots, or more if the hash part has the next key.
// Values move between the two parts to fit.
func (h *table) resize(L *lua.LState, n int) {
	if n < len(h.array) {
		for i, value := range h.array[n:] {
			h.setField(L, lua.LNumber(n+1+i), value)
		}
		h.array = append([]lua.LValue{}, h.array[:n]...)
	}
	for {
		if n > cap(h.array) {
			allocate(L, (n-cap(h.array))*slotBytes)
			h.array = append(make([]lua.LValue, 0, max(n, 4)), h.array...)
		}
		for len(h.array) < n {
			h.array = append(h.array, h.take(len(h.array)+1))
		}
		if len(h.dict) == 0 || h.dict[lua.LNumber(n+1)] == nil {
			break
		}
		n = powerOfTwo(n + 1)
	}
	h.dropDeletedKeys()
}

// take removes key i from the hash part, and returns its value.
func (h *table) take(i int) lua.LValue {
	if len(h.dict) > 0 {
		if value, ok := h.dict[lua.LNumber(i)]; ok {
			delete(h.dict, lua.LNumber(i))
			return value
		}
	}
	return lua.LNil
}

func (h *table) setSparse(L *lua.LState, t *lua.LTable, i int, value lua.LValue) {
	before := len(h.keys)
	h.setField(L, lua.LNumber(i), value)
	if h.array == nil {
		h.array = []lua.LValue{} // without one, LTable.Next goes round in circles
	}
	// Counting is linear, so it waits for the array to overflow, or for the hash
	// part to double and to matter beside the array.
	doubled := len(h.keys) > before && before&(before-1) == 0 && before >= len(h.array)/64
	if i == len(h.array)+1 || doubled {
		h.resize(L, h.densePrefix())
	}
	if len(h.dict) > 0 && standIn(t) == nil {
		t.Metatable = newStandIn(L, Metatable(L, t))
	}
}

// densePrefix is the largest power of two n such that over half of the keys
// from 1 to n are in use.
func (h *table) densePrefix() int {
	var counts [32]int // by the least power of two that is not below the key
	for i, v := range h.array {
		if v != lua.LNil {
			counts[bits.Len(uint(i))]++
		}
	}
	for key := range h.dict {
		if i, ok := arrayIndex(key); ok {
			counts[bits.Len(uint(i-1))]++
		}
	}
	best, used := 0, 0
	for power, count := range counts {
		if used += count; used > 1<<power/2 {
			best = 1 << power
		}
	}
	return best
}

func (h *table) setField(L *lua.LState, key, value lua.LValue) {
	name, named := key.(lua.LString)
	before := len(h.strdict) + len(h.dict)
	switch {
	case value == lua.LNil && named:
		delete(h.strdict, string(name))
	case value == lua.LNil:
		delete(h.dict, key)
	case named:
		if h.strdict == nil {
			h.strdict = map[string]lua.LValue{}
		}
		h.strdict[string(name)] = value
	default:
		if h.dict == nil {
			h.dict = map[lua.LValue]lua.LValue{}
		}
		h.dict[key] = value
	}
	if len(h.strdict)+len(h.dict) <= before {
		return
	}
	if h.keys == nil {
		h.keys, h.k2i = make([]lua.LValue, 0, 4), map[lua.LValue]int{}
	}
	if len(h.keys) > before { // some are deleted, perhaps this one
		if _, listed := h.k2i[key]; listed {
			return
		}
	}
	h.k2i[key] = len(h.keys)
	h.keys = append(h.keys, key)
	h.dropDeletedKeys()
	allocate(L, fieldBytes)
}

// dropDeletedKeys forgets the positions of deleted keys once they are the
// majority. Only an insertion may call it: next needs them during a traversal.
func (h *table) dropDeletedKeys() {
	live := len(h.strdict) + len(h.dict)
	if len(h.keys) <= 2*live+16 {
		return
	}
	keys, positions := make([]lua.LValue, 0, live), make(map[lua.LValue]int, live)
	for _, key := range h.keys {
		if h.field(key) != nil {
			positions[key] = len(keys)
			keys = append(keys, key)
		}
	}
	h.keys, h.k2i = keys, positions
	h.strdict, h.dict = shrunk(h.strdict), shrunk(h.dict)
}

// shrunk copies a map, which would keep the room of its deleted keys. So would maps.Clone.
func shrunk[K comparable](m map[K]lua.LValue) map[K]lua.LValue {
	if len(m) == 0 {
		return nil
	}
	return maps.Collect(maps.All(m))
}

// field returns the value of key in the hash part, or Go's nil.
func (h *table) field(key lua.LValue) lua.LValue {
	if name, ok := key.(lua.LString); ok {
		return h.strdict[string(name)]
	}
	return h.dict[key]
}

// Len is the # operator. Like Lua's, it bisects an array that ends with nil.
func Len(t *lua.LTable) int {
	array := tableOf(t).array
	present, absent := 0, len(array)
	if absent == 0 || array[absent-1] != lua.LNil {
		return absent
	}
	for absent-present > 1 {
		if middle := (present + absent) / 2; array[middle-1] == lua.LNil {
			absent = middle
		} else {
			present = middle
		}
	}
	return present
}

// Items returns the values from 1 to Len(t). They are t's own.
func Items(t *lua.LTable) []lua.LValue { return tableOf(t).array[:Len(t)] }

// Next is next: the array in order, then the other keys from oldest to newest.
// The key is nil at the end.
func Next(L *lua.LState, t *lua.LTable, key lua.LValue) (lua.LValue, lua.LValue) {
	h := tableOf(t)
	item, field := 0, 0
	if i, ok := arrayIndex(key); ok && i <= len(h.array) {
		item = i
	} else if key != lua.LNil {
		position, ok := h.k2i[key]
		if !ok {
			runError(L, "invalid key to 'next'")
		}
		item, field = len(h.array), position+1
	}
	for ; item < len(h.array); item++ {
		if v := h.array[item]; v != lua.LNil {
			return Number(float64(item + 1)), v
		}
	}
	for _, key := range h.keys[field:] {
		if v := h.field(key); v != nil {
			return key, v
		}
	}
	return lua.LNil, lua.LNil
}
