package sandbox

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/bit"
	"terrace/engine/sandbox/cjson"
	"terrace/engine/sandbox/cmsgpack"
	"terrace/engine/sandbox/luart"
	"terrace/engine/sandbox/luastruct"
	"terrace/engine/sandbox/strlib"
)

// library is a global table, and the function that makes it.
type library struct {
	name string
	open func(*lua.LState) *lua.LTable
}

func (vm *VM) libraries() []library {
	return []library{
		{"coroutine", vm.coroutines.open},
		{"table", openTable},
		{"math", openMath},
		{"os", openOS},
		{"string", strlib.Open},
		{"cjson", cjson.Open},
		{"cmsgpack", cmsgpack.Open},
		{"struct", luastruct.Open},
		{"bit", bit.Open},
	}
}

func (vm *VM) openLibraries() {
	vm.openBase()
	for _, lib := range vm.libraries() {
		vm.SetGlobal(lib.name, lib.open(vm.L))
	}
	luart.SetStringMetatable(vm.L, vm.globals.RawGetString("string"))
}
