package sandbox

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// Size estimates the bytes that a chunk takes.
func (c *Chunk) Size() int { return luart.CodeBytes(c.proto) }

// Held measures, between runs, the VM and all that root can reach. Parts of
// strings then no longer keep the whole.
func (vm *VM) Held(root lua.LValue) int {
	vm.L.Push(root)
	defer vm.L.Pop(1)
	return vm.meter.DetachStrings()
}

// Spent estimates how much the latest run may have added to that.
func (vm *VM) Spent() int { return vm.meter.Spent() }
