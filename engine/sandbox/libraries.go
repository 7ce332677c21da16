package sandbox

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// library is a global table, and the function that makes it.
type library struct {
	name string
	open func(*lua.LState) *lua.LTable
}

func (vm *VM) libraries() []library {
	return []library{
		{"table", openTable},
		{"math", openMath},
		{"os", openOS},
	}
}

func (vm *VM) openLibraries() {
	vm.openBase()
	for _, lib := range vm.libraries() {
		vm.SetGlobal(lib.name, lib.open(vm.L))
	}
	luart.SetStringMetatable(vm.L, vm.globals.RawGetString("string"))
}
