package luart

import (
	"fmt"
	"reflect"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua does not export what it takes to unwind a stack correctly, to
// keep a table sparse or to measure memory. The types here lay names over its
// private fields. This is the only file that knows how they are laid out, and
// checkLayout holds it to that.

type table struct {
	Metatable lua.LValue
	array     []lua.LValue
	dict      map[lua.LValue]lua.LValue
	strdict   map[string]lua.LValue
	keys      []lua.LValue       // of dict and strdict, deleted ones too, oldest first
	k2i       map[lua.LValue]int // positions in keys
}

type frame struct {
	Idx                         int
	Fn                          *lua.LFunction
	Parent                      *frame
	Pc                          int // of the next instruction
	Base, LocalBase, ReturnBase int
	NArgs, NRet, TailCall       int
}

type registers struct {
	array []lua.LValue
	top   int
}

type upvalue struct {
	next  *upvalue
	reg   *registers
	index int
}

type thread struct {
	G            *lua.Global
	Parent       *lua.LState
	Env          *lua.LTable
	Panic        func(*lua.LState)
	Dead         bool
	Options      lua.Options
	stop         int32
	reg          *registers
	stack        interface{ Sp() int } // its methods are not these: see frameStack
	alloc        unsafe.Pointer
	currentFrame *frame
	wrapped      bool
	uvcache      *upvalue // the open ones, by rising index
	hasErrorFunc bool     // unless set, any error closes every upvalue
}

type frameStack interface {
	Sp() int
	SetSp(int)
}

func tableOf(t *lua.LTable) *table   { return (*table)(unsafe.Pointer(t)) }
func threadOf(L *lua.LState) *thread { return (*thread)(unsafe.Pointer(L)) }
func (u *upvalue) close()            { (*lua.Upvalue)(unsafe.Pointer(u)).Close() }

// frames goes through an empty interface, which needs only the dynamic type.
func (t *thread) frames() frameStack { return any(t.stack).(frameStack) }

// boxAddress is where the data of v is.
func boxAddress(v lua.LValue) uintptr { return (*[2]uintptr)(unsafe.Pointer(&v))[1] }

func textAddress(s lua.LString) uintptr {
	return uintptr(unsafe.Pointer(unsafe.StringData(string(s))))
}

// IndexNames completes a prototype: instructions that take a name read it from
// a private copy of the constants.
func IndexNames(proto *lua.FunctionProto) {
	names := make([]string, len(proto.Constants))
	for i, v := range proto.Constants {
		if name, ok := v.(lua.LString); ok {
			names[i] = string(name)
		}
	}
	field := reflect.ValueOf(proto).Elem().FieldByName("stringConstants")
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(names))
}

func init() {
	checkLayout(reflect.TypeFor[table](), reflect.TypeFor[lua.LTable]())
	checkLayout(reflect.TypeFor[thread](), reflect.TypeFor[lua.LState]())
}

// checkLayout panics unless the fields of ours are those of theirs.
func checkLayout(ours, theirs reflect.Type) {
	for field := range ours.Fields() {
		twin, ok := theirs.FieldByName(field.Name)
		if !ok || twin.Offset != field.Offset || twin.Type.Size() != field.Type.Size() {
			panic(fmt.Sprintf("luart: gopher-lua has moved %v.%s", theirs, field.Name))
		}
		if field.Type.Kind() == reflect.Pointer && field.Type != twin.Type && field.Type.Elem() != ours {
			checkLayout(field.Type.Elem(), twin.Type.Elem())
		}
	}
}
