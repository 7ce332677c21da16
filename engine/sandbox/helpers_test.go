package sandbox_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox"
)

const memoryLimit = 4 << 20

func load(t testing.TB, vm *sandbox.VM, source string) *lua.LFunction {
	t.Helper()
	chunk, err := sandbox.Compile(source, "user_script")
	require.NoError(t, err)
	return vm.Load(chunk, nil)
}

func run(t testing.TB, vm *sandbox.VM, source string) (lua.LValue, *sandbox.Error) {
	t.Helper()
	return vm.Run(load(t, vm, source), memoryLimit)
}

// result runs a script that must succeed.
func result(t testing.TB, vm *sandbox.VM, source string) string {
	t.Helper()
	v, err := run(t, vm, source)
	require.Nil(t, err)
	return v.String()
}
