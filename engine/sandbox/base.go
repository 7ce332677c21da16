package sandbox

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

func (vm *VM) openBase() {
	L := vm.L
	luart.NewLibrary(L, map[string]lua.LGFunction{
		"assert": baseAssert, "error": baseError, "pcall": basePcall, "xpcall": baseXpcall,
		"type": baseType, "tostring": baseToString, "tonumber": baseToNumber,
		"select": baseSelect, "unpack": baseUnpack, "next": baseNext,
		"pairs": traversal(L.NewFunction(baseNext), lua.LNil), "ipairs": traversal(L.NewFunction(nextItem), lua.LNumber(0)),
		"rawequal": baseRawEqual, "rawget": baseRawGet, "rawset": baseRawSet,
		"getmetatable": baseGetMetatable, "setmetatable": baseSetMetatable, "newproxy": baseNewProxy,
		"getfenv": baseGetFenv, "setfenv": baseSetFenv, "load": baseLoad, "loadstring": baseLoadString,
		"collectgarbage": vm.collectGarbage, "gcinfo": vm.gcInfo,
	}).ForEach(vm.globals.RawSet)
	vm.SetGlobal("_G", vm.globals)
	vm.SetGlobal("_VERSION", lua.LString(lua.LuaVersion))
}

func baseAssert(L *lua.LState) int {
	if lua.LVIsFalse(luart.CheckAny(L, 1)) {
		luart.Errorf(L, "%s", luart.OptString(L, 2, "assertion failed!"))
	}
	return L.GetTop()
}

func baseError(L *lua.LState) int {
	value, level := L.Get(1), luart.OptInt(L, 2, 1)
	if message, ok := luart.ToString(value); ok && level > 0 {
		luart.Charge(L, len(message))
		value = lua.LString(luart.Where(L, level) + message)
	}
	luart.Raise(value)
	return 0
}

// try calls the function under args arguments. It returns what that raised,
// or Go's nil.
func try(L *lua.LState, args, results int) lua.LValue {
	if err := luart.Protect(L, args, results); err != nil {
		return catch(L, err)
	}
	return nil
}

// catch gives a script what was raised, unless it may not catch that.
func catch(L *lua.LState, err *Error) lua.LValue {
	if err.Cause != nil {
		panic(err)
	}
	if message, ok := err.Value.(lua.LString); ok { // which may repeat a long argument
		luart.Holding(L, len(message), len(message))
	}
	return err.Value
}

// outcome returns true and the whole stack, or false and what was raised.
func outcome(L *lua.LState, raised lua.LValue) int {
	if raised == nil {
		L.Insert(lua.LTrue, 1)
		return L.GetTop()
	}
	L.Push(lua.LFalse)
	L.Push(raised)
	return 2
}

func basePcall(L *lua.LState) int {
	luart.CheckAny(L, 1)
	raised := try(L, L.GetTop()-1, lua.MultRet)
	// Redis raises tables, but its pcall gives their text, as it did before 7.0.
	if t, ok := raised.(*lua.LTable); ok {
		if text := t.RawGetString("err"); lua.LVCanConvToString(text) {
			return outcome(L, text)
		}
		outcome(L, t)
		L.Push(lua.LNil) // Redis leaves the missing field on the stack
		return 3
	}
	return outcome(L, raised)
}

// The handler runs after the stack has unwound. Without the debug library it
// can hardly tell.
func baseXpcall(L *lua.LState) int {
	handler := luart.CheckAny(L, 2)
	L.SetTop(2)
	L.Push(L.Get(1))
	raised := try(L, 0, lua.MultRet)
	if raised == nil {
		L.Replace(2, lua.LTrue)
		return L.GetTop() - 1
	}
	// An error in the handler goes to the handler.
	for i := 0; i < luart.MaxNesting && handler.Type() == lua.LTFunction; i++ {
		L.Push(handler)
		L.Push(raised)
		if luart.Handling(L, func() { raised = try(L, 1, 1) }); raised == nil {
			return outcome(L, L.Get(-1))
		}
	}
	return outcome(L, lua.LString("error in error handling"))
}

var typeNames = func() (names [lua.LTChannel]lua.LValue) {
	for kind := range lua.LTChannel {
		names[kind] = lua.LString(kind.String())
	}
	return names
}()

func baseType(L *lua.LState) int { return luart.Return(L, typeNames[luart.CheckAny(L, 1).Type()]) }

func baseToString(L *lua.LState) int {
	switch v := luart.CheckAny(L, 1); v.Type() {
	case lua.LTString:
		return luart.Return(L, v)
	case lua.LTNumber:
		return luart.Return(L, lua.LString(luart.FormatNumber(float64(v.(lua.LNumber)))))
	default:
		if handler := luart.Metamethod(L, v, "__tostring"); handler != lua.LNil {
			return luart.Return(L, luart.Apply(L, handler, v))
		}
		return luart.Return(L, lua.LString(v.String()))
	}
}

func baseToNumber(L *lua.LState) int {
	var f float64
	var ok bool
	if base := luart.OptInt(L, 2, 10); base == 10 {
		v := luart.CheckAny(L, 1)
		if v.Type() == lua.LTNumber {
			return luart.Return(L, v)
		}
		f, ok = luart.ToNumber(v)
	} else {
		digits := luart.CheckString(L, 1)
		if base < 2 || base > 36 {
			luart.ArgError(L, 2, "base out of range")
		}
		f, ok = parseUnsigned(digits, base)
	}
	if !ok {
		return luart.Return(L, lua.LNil)
	}
	return luart.Return(L, luart.Number(f))
}

// parseUnsigned is C's strtoul, in which a minus sign wraps around.
func parseUnsigned(s string, base int) (float64, bool) {
	s, _, _ = strings.Cut(s, "\x00")
	s, negative := strings.CutPrefix(strings.Trim(s, luart.Spaces), "-")
	if !negative {
		s = strings.TrimPrefix(s, "+")
	}
	if base == 16 && len(s) > 2 && strings.EqualFold(s[:2], "0x") {
		s = s[2:]
	}
	n, err := strconv.ParseUint(s, base, 64)
	if errors.Is(err, strconv.ErrRange) {
		return math.MaxUint64, true
	}
	if negative {
		n = -n
	}
	return float64(n), err == nil
}

func baseSelect(L *lua.LState) int {
	top := L.GetTop()
	if s, ok := L.Get(1).(lua.LString); ok && strings.HasPrefix(string(s), "#") {
		return luart.Return(L, luart.Number(float64(top-1)))
	}
	i := min(luart.CheckInt(L, 1), top)
	if i < 0 {
		i += top
	}
	if i < 1 {
		luart.ArgError(L, 1, "index out of range")
	}
	return top - i
}

func baseUnpack(L *lua.LState) int {
	t := luart.CheckTable(L, 1)
	first, last := luart.OptInt(L, 2, 1), luart.OptInt(L, 3, luart.Len(t))
	count := max(last-first+1, 0)
	if !luart.HasRoom(L, count) {
		luart.Errorf(L, "too many results to unpack")
	}
	for i := first; i <= last; i++ {
		L.Push(luart.GetInt(t, i))
	}
	return count
}

func baseNext(L *lua.LState) int {
	key, value := luart.Next(L, luart.CheckTable(L, 1), L.Get(2))
	L.Push(key)
	if key == lua.LNil {
		return 1
	}
	L.Push(value)
	return 2
}

func nextItem(L *lua.LState) int {
	i := luart.CheckInt(L, 2) + 1
	value := luart.GetInt(luart.CheckTable(L, 1), i)
	if value == lua.LNil {
		return 0
	}
	luart.PushNumber(L, float64(i))
	L.Push(value)
	return 2
}

// traversal makes pairs or ipairs.
func traversal(step *lua.LFunction, start lua.LValue) lua.LGFunction {
	return func(L *lua.LState) int {
		t := luart.CheckTable(L, 1)
		L.Push(step)
		L.Push(t)
		L.Push(start)
		return 3
	}
}

func baseRawEqual(L *lua.LState) int {
	return luart.Return(L, lua.LBool(luart.CheckAny(L, 1) == luart.CheckAny(L, 2)))
}

func baseRawGet(L *lua.LState) int {
	return luart.Return(L, luart.Get(luart.CheckTable(L, 1), luart.CheckAny(L, 2)))
}

func baseRawSet(L *lua.LState) int {
	luart.Set(L, luart.CheckTable(L, 1), luart.CheckAny(L, 2), luart.CheckAny(L, 3))
	return luart.Return(L, L.Get(1))
}

func baseGetMetatable(L *lua.LState) int {
	mt := luart.Metatable(L, luart.CheckAny(L, 1))
	if mt == nil {
		return luart.Return(L, lua.LNil)
	}
	if shown := mt.RawGetString("__metatable"); shown != lua.LNil {
		return luart.Return(L, shown)
	}
	return luart.Return(L, mt)
}

func baseSetMetatable(L *lua.LState) int {
	t := luart.CheckTable(L, 1)
	mt, ok := L.Get(2).(*lua.LTable)
	if !ok && (L.Get(2) != lua.LNil || L.GetTop() < 2) {
		luart.ArgError(L, 2, "nil or table expected")
	}
	if luart.Metamethod(L, t, "__metatable") != lua.LNil {
		luart.Errorf(L, "cannot change a protected metatable")
	}
	luart.SetMetatable(L, t, mt)
	return luart.Return(L, t)
}

// proxy is the Value of a userdata that newproxy made.
type proxy struct{}

func baseNewProxy(L *lua.LState) int {
	made := L.NewUserData()
	made.Value = proxy{}
	switch model := L.Get(1); model {
	case lua.LNil, lua.LFalse:
	case lua.LTrue:
		made.Metatable = luart.NewTable(L, 0, 0)
	default:
		other, ok := model.(*lua.LUserData)
		if !ok || other.Value != made.Value || other.Metatable == lua.LNil {
			luart.ArgError(L, 1, "boolean or proxy expected")
		}
		made.Metatable = other.Metatable
	}
	return luart.Return(L, made)
}

// Scripts cannot drive Go's collector, which serves the whole server. They can
// ask what they hold.
func (vm *VM) collectGarbage(L *lua.LState) int {
	result := 0.0
	switch option := luart.OptString(L, 1, "collect"); option {
	case "collect", "stop", "restart":
	case "setpause", "setstepmul":
		result = 200
	case "step":
		return luart.Return(L, lua.LTrue)
	case "count":
		result = vm.kilobytes(L)
	default:
		luart.ArgError(L, 1, fmt.Sprintf("invalid option '%s'", option))
	}
	return luart.Return(L, luart.Number(result))
}

func (vm *VM) gcInfo(L *lua.LState) int {
	return luart.Return(L, lua.LNumber(math.Floor(vm.kilobytes(L))))
}

func (vm *VM) kilobytes(L *lua.LState) float64 {
	held := vm.meter.Held()
	luart.Tick(L, held)
	return float64(held) / 1024
}
