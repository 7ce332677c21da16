package luart

import lua "github.com/yuin/gopher-lua"

// A stand-in is the metatable that the interpreter sees in place of the one
// that scripts see, which is its own Metatable. Strings have one, and so do
// tables with sparse keys.

func standIn(t *lua.LTable) *lua.LTable {
	if mt, ok := t.Metatable.(*lua.LTable); ok && isStandIn(mt) {
		return mt
	}
	return nil
}

func isStandIn(mt *lua.LTable) bool {
	array := tableOf(mt).array
	if len(array) != 1 {
		return false
	}
	_, ok := array[0].(marker)
	return ok
}

// interpretedEvents are those that the interpreter looks up by itself, apart
// from __index.
var interpretedEvents = [...]string{"__add", "__sub", "__mul", "__div", "__unm", "__eq", "__lt", "__le", "__call"}

// newStandIn returns a stand-in for a sparse table's metatable, which may be nil.
func newStandIn(L *lua.LState, visible *lua.LTable) *lua.LTable {
	m := meterOf(L)
	if visible == nil && m != nil && m.plainStandIn != nil {
		return m.plainStandIn
	}
	mt := L.CreateTable(1, 1)
	mt.Append(marker("stand-in"))
	mt.RawSetString("__index", operator(indexSparse))
	if visible != nil {
		mt.Metatable = visible
		for _, event := range interpretedEvents {
			mt.RawSetString(event, visible.RawGetString(event))
		}
	} else if m != nil {
		m.plainStandIn = mt
	}
	return mt
}

func indexSparse(L *lua.LState) int {
	object, key := L.Get(1), L.Get(2)
	for range lua.MaxTableGetLoop {
		t, isTable := object.(*lua.LTable)
		if isTable {
			if v := Get(t, key); v != lua.LNil {
				return Return(L, v)
			}
		}
		switch handler := Metamethod(L, object, "__index"); {
		case handler.Type() == lua.LTFunction:
			return Return(L, Apply(L, handler, object, key))
		case handler != lua.LNil:
			object = handler
		case isTable:
			return Return(L, lua.LNil)
		default:
			operandError(L, "index", unnamed, object)
		}
	}
	runError(L, "loop in gettable")
	return 0
}

// SetStringMetatable gives strings the methods in library, and arithmetic that
// reads numbers as Lua does.
func SetStringMetatable(L *lua.LState, library lua.LValue) {
	visible := NewTable(L, 0, 1)
	visible.RawSetString("__index", library)
	Freeze(visible)
	mt := newStandIn(L, visible)
	mt.RawSetString("__index", library)
	for _, event := range []string{"__add", "__sub", "__mul", "__div", "__unm"} {
		mt.RawSetString(event, Arithmetic(event))
	}
	L.SetMetatable(lua.LString(""), mt)
}

// Metatable returns that of v, or nil. It ignores __metatable.
func Metatable(L *lua.LState, v lua.LValue) *lua.LTable {
	var found lua.LValue
	switch v := v.(type) {
	case *lua.LTable:
		found = v.Metatable
	case *lua.LUserData:
		found = v.Metatable
	case lua.LString:
		found = L.GetMetatable(v)
	}
	mt, _ := found.(*lua.LTable)
	if mt != nil && isStandIn(mt) {
		mt, _ = mt.Metatable.(*lua.LTable)
	}
	return mt
}

// SetMetatable sets that of t, or removes it if mt is nil.
func SetMetatable(L *lua.LState, t, mt *lua.LTable) {
	CheckWritable(L, t)
	switch {
	case standIn(t) != nil:
		t.Metatable = newStandIn(L, mt)
	case mt == nil:
		t.Metatable = lua.LNil
	default:
		t.Metatable = mt
	}
}

// Metamethod returns a field of v's metatable, or LNil.
func Metamethod(L *lua.LState, v lua.LValue, event string) lua.LValue {
	if mt := Metatable(L, v); mt != nil {
		return mt.RawGetString(event)
	}
	return lua.LNil
}
