// Package sandbox runs Lua 5.1 as Redis embeds it: with read-only globals, no
// way out to the system, a limit on memory and a way to stop a script. It knows
// nothing of commands.
//
// Values and the interpreter are gopher-lua's. Go functions for scripts are
// written with package luart. A VM runs one script at a time, and only Stop may
// be called from another goroutine.
package sandbox

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// Error is what ended a run: the value raised, and where.
type Error = luart.Error

// ErrMemory is the Cause of an Error when a run went over its limit.
var ErrMemory = luart.ErrMemory

// VM is a Lua state with the standard libraries.
type VM struct {
	// L is for making tables and functions between runs. A Go function must
	// use the state that it is called with, which may be a coroutine.
	L *lua.LState

	globals    *lua.LTable
	meter      *luart.Meter
	coroutines *coroutines
}

// New returns a VM whose globals are read-only.
func New() *VM {
	L := lua.NewState(lua.Options{
		SkipOpenLibs: true, MinimizeStackMemory: true, CallStackSize: 16384,
		RegistrySize: 2048, RegistryGrowStep: 16384, RegistryMaxSize: 256 << 10,
	})
	luart.Prepare(L)
	vm := &VM{L: L, globals: L.G.Global, meter: luart.NewMeter(L)}
	vm.coroutines = newCoroutines(vm.meter)
	vm.openLibraries()
	vm.Seal(vm.globals)
	return vm
}

// Globals returns the table of the standard libraries.
func (vm *VM) Globals() *lua.LTable { return vm.globals }

// SetGlobal sets a global that scripts cannot reassign. If the value is a
// table they can change it, as they can KEYS, unless luart.Freeze has seen it.
func (vm *VM) SetGlobal(name string, value lua.LValue) { vm.globals.RawSetString(name, value) }

// Seal makes t fit to be the globals of a script: it and the tables in it
// become read-only, and reading a name that it lacks is an error. Go code can
// still change it with RawSetString.
func (vm *VM) Seal(t *lua.LTable) {
	t.Metatable = luart.NewLibrary(vm.L, map[string]lua.LGFunction{"__index": missingGlobal})
	luart.Freeze(t)
}

func missingGlobal(L *lua.LState) int {
	name, ok := luart.ToString(L.Get(2))
	if !ok {
		luart.Errorf(L, "Second argument to luaProtectedTableError must be a string or number")
	}
	luart.Errorf(L, "Script attempted to access nonexistent global variable '%s'", name)
	return 0
}

// Load makes a function of chunk, which can be run any number of times. Its
// globals are env, or the VM's if env is nil.
func (vm *VM) Load(chunk *Chunk, env *lua.LTable) *lua.LFunction {
	fn := vm.L.NewFunctionFromProto(chunk.proto)
	if env != nil {
		fn.Env = env
	}
	return fn
}

// Run calls fn and returns its first result. The run ends with ErrMemory if it
// holds more than about limit bytes; 0 is no limit.
func (vm *VM) Run(fn *lua.LFunction, limit int, args ...lua.LValue) (lua.LValue, *Error) {
	L, env := vm.L, fn.Env
	vm.meter.Begin(limit)
	L.Push(fn)
	for _, arg := range args {
		L.Push(arg)
	}
	err := luart.Protect(L, len(args), 1)
	result := L.Get(1)
	L.SetTop(0)
	vm.coroutines.endRun()
	vm.meter.End()
	fn.Env, L.Env = env, vm.globals // setfenv may have changed them
	luart.Shrink(L)
	return result, err
}

// Stop ends the current run, and any later one until ClearStop, with an Error
// whose Cause is reason. A script cannot catch it.
func (vm *VM) Stop(reason error) { vm.meter.Stop(reason) }

// ClearStop lets scripts run again.
func (vm *VM) ClearStop() { vm.meter.Stop(nil) }
