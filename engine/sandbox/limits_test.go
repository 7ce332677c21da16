package sandbox_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox"
	"terrace/engine/servertest"
)

func TestStopCannotBeCaught(t *testing.T) {
	t.Parallel()
	killed, vm, running := errors.New("killed"), sandbox.New(), make(chan struct{})
	vm.SetGlobal("started", vm.L.NewFunction(func(*lua.LState) int { running <- struct{}{}; return 0 }))
	for _, endless := range []string{
		"while true do end",
		"repeat until false",
		"for i = 1, math.huge do end",
		"for _ in os.clock do end",
		"local function f() return f() end f()",
		"while true do pcall(spin) end",
		"xpcall(spin, spin)",
		"xpcall(error, spin)",
		"coroutine.resume(coroutine.create(function() pcall(spin) end))",
		"table.sort({1, 2}, spin)",
		"load(spin)",
		"return setmetatable({}, {__index = spin}).x",
	} {
		go func() { <-running; vm.Stop(killed) }()
		_, err := run(t, vm, "local function spin() while true do end end started() "+endless)
		require.NotNil(t, err, endless)
		assert.ErrorIs(t, err, killed, endless)
		vm.ClearStop()
		assert.Equal(t, "1", result(t, vm, "return 1"))
	}
}

func TestEndlessRecursionIsAnError(t *testing.T) {
	t.Parallel()
	vm := sandbox.New()
	for _, source := range []string{
		"local function f() f() end f()",
		"local function f() math.abs(1) f() end f()",
		"local function f(...) return f(1, 2, 3, 4, 5, 6, 7, 8, unpack({}, 1, 7000)), ... end f()",
		"local function f() error(select(2, xpcall(f, tostring)), 0) end f()",
		"return setmetatable({}, {__index = function(t) return t.x end}).x",
		"setmetatable({}, {__newindex = function(t) t.x = 1 end}).x = 1",
		"return -setmetatable({}, {__unm = function(t) return -t end})",
		"return tostring(setmetatable({}, {__tostring = tostring}))",
		"local function f() for _ in f do end end f()",
		"local function f() table.sort({1, 2}, f) end f()",
		"local function f() string.gsub('a', '.', f) end f()",
		"local function f() coroutine.wrap(f)() end f()",
	} {
		_, err := vm.Run(load(t, vm, source), 16<<20)
		require.NotNil(t, err, source)
		assert.Contains(t, err.Error(), "stack overflow", source)
		assert.NoError(t, err.Cause, source)
	}
}

func TestDeepSourceIsRefused(t *testing.T) {
	t.Parallel()
	const n = 5000
	for _, parts := range [][3]string{
		{"do ", "", " end"}, {"return function() ", "", " end"}, {"if x then ", "", " end"},
	} {
		_, err := sandbox.Compile(strings.Repeat(parts[0], n)+parts[1]+strings.Repeat(parts[2], n), "s")
		assert.ErrorContains(t, err, "too many syntax levels", parts)
	}
	for _, parts := range [][3]string{
		{"{", "", "}"}, {"not ", "x", ""}, {"- ", "1", ""}, {"", "x", ".y"}, {"", "x", "()"},
		{"", "x", "+1"}, {"", "x", "..x"}, {"", "x", " or x"}, {"f(", "", ")"},
	} {
		_, err := sandbox.Compile("return "+strings.Repeat(parts[0], n)+parts[1]+strings.Repeat(parts[2], n), "s")
		require.Error(t, err, parts)
		assert.Regexp(t, "too many syntax levels|too complex", err.Error())
	}
	// The parser would take hundreds of bytes for each of these, and then report a bad end.
	for _, opener := range []string{"(", "{", "#", "x^", "function() return "} {
		_, err := sandbox.Compile("return "+strings.Repeat(opener, 2*n), "s")
		assert.EqualError(t, err, "s:1: chunk has too many syntax levels", opener)
	}
	for _, statement := range []string{"x = -x ", "x.y:z(-x) ", "local x ", "do return x end ", "while x do break end ", "repeat until not x "} {
		_, err := sandbox.Compile(strings.Repeat(statement, 2*n)+"]", "s")
		assert.EqualError(t, err, "s:1: unexpected symbol near ']'", statement)
	}
	chain := "local x = 7 if x == 0 then " + strings.Repeat("elseif x == 1 then ", 5000) + "else return x end"
	assert.Equal(t, "7", result(t, sandbox.New(), chain))
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}

// Not parallel: it measures the process.
func TestMemoryIsLimited(t *testing.T) {
	servertest.AboutVolume(t)
	vm := sandbox.New()
	for _, step := range []string{
		"t[i] = i",
		"t[i * 1000] = true",
		"t['k' .. i] = i",
		"t = {t}",
		"t = {next = t}",
		"t[1] = (t[1] or 'x') .. (t[1] or 'x')",
		"t[i] = string.rep('x', 10000) .. i",
		"t[i] = (string.rep('x', 10000) .. i):gmatch('x')",
		"t[1] = string.rep('x', 1e9)",
		"t[i] = {unpack(t, 1, 7000)}",
		"t[i] = (function(...) return arg end)(unpack(t, 1, 7000))",
		"t[i] = i / 3 for j = 1, 16 do local _ = j / 3 end",
		"local last = t[1] t[1] = function() return last end",
		"t[i] = coroutine.create(function() end)",
		"t[i] = coroutine.wrap(function() coroutine.yield() end) t[i]()",
		"t[i] = loadstring('return 1')",
		"t[1] = t[1] or ('x'):rep(1e5) t[i + 1] = select(2, pcall(assert, false, t[1]))",
		"t[1] = t[1] or ('x'):rep(1e6) t[i + 1] = t[1]:sub(1, -i)",
		"t[i] = cjson.new().decode t[i]('[1]')",
		"t[1] = t[1] or {} pcall(function() for j = 1, 1000 do table.insert(t[1], {}) end end)",
	} {
		// The script's table outlives the run here, so that Go can weigh it.
		var kept lua.LValue
		vm.SetGlobal("keep", vm.L.NewFunction(func(L *lua.LState) int { kept = L.Get(1); return 0 }))
		before := liveHeap()
		_, err := run(t, vm, "local t = {} keep(function() return t end) for i = 1, 1e9 do "+step+" end")
		require.NotNil(t, err, step)
		assert.ErrorIs(t, err, sandbox.ErrMemory, step)
		assert.Less(t, liveHeap()-before, 2*memoryLimit, step)
		runtime.KeepAlive(kept)
	}
}

// Not parallel: it measures the process.
func TestPartsOfStringsDoNotKeepTheWhole(t *testing.T) {
	servertest.AboutVolume(t)
	vm, before := sandbox.New(), liveHeap()
	kept, err := run(t, vm, `local t = {}
		local function part(i) return (i .. string.rep('x', 50000)):sub(1, 8) end
		for i = 1, 400 do
			local captured = part(i)
			t[i], t[part(i)], t[-i] = part(i), part(i), function() return captured end
		end
		return function() return t[7] .. t[t[7]] .. t[-7]() end`)
	require.Nil(t, err)
	assert.Less(t, liveHeap()-before, 5*memoryLimit) // the wholes took 20 times the limit
	parts, err := vm.Run(kept.(*lua.LFunction), 0)
	require.Nil(t, err)
	assert.Equal(t, strings.Repeat("7xxxxxxx", 3), parts.String())
}

// Not parallel: it measures the process.
func TestHeldLeavesNothingUncounted(t *testing.T) {
	for _, step := range []string{
		"t[i] = long():sub(1, 8)",
		"t[i] = long():sub(1, 8):gmatch('x')",
		"t[i] = ('x'):gmatch(long():sub(1, 200))",
		"t[i] = loadstring('', ('@' .. long()):sub(1, 8))",
		"local u = {} for j = 1, 4000 do u[-j] = j end for j = 2, 4000 do u[-j] = nil end u.x, t[i] = 1, u",
	} {
		vm, before := sandbox.New(), liveHeap()
		kept, err := vm.Run(load(t, vm, "local function long() return ('x'):rep(2e5) end "+
			"local t = {} for i = 1, 20 do "+step+" end return t"), 0)
		require.Nil(t, err, step)
		assert.Less(t, vm.Held(kept), 1<<20, step)
		assert.Less(t, liveHeap()-before, 1<<20, step)
		runtime.KeepAlive(kept)
	}
}

func TestGarbageIsNotLimited(t *testing.T) {
	t.Parallel()
	servertest.AboutVolume(t)
	vm := sandbox.New()
	var elsewhere [][]byte
	vm.SetGlobal("serve", vm.L.NewFunction(func(*lua.LState) int {
		elsewhere = append(elsewhere, make([]byte, 1<<20))
		return 0
	}))
	for _, loop := range []string{
		"for i = 1, 100000 do t = {i, 'x' .. i} end",
		"for i = 1, 50 do t[1] = string.rep('x', 1e6) end",
		"for i = 1, 100000 do t['k' .. i] = i t['k' .. i - 5] = nil end",
		"for i = 1, 400000 do t[i] = i t[i - 1024] = nil end",
		"for i = 1, 1500 do coroutine.wrap(function() coroutine.yield() end)() end",
		"local s = string.rep('x', 1e6) for i = 1, 50000 do t[i] = s end",
		"t[2000000] = 1 t[60000000] = 1",
		"for i = 1, 12 do serve() for j = 1, 5000 do end end",
	} {
		assert.Equal(t, "done", result(t, vm, "local t = {} "+loop+" return 'done'"), loop)
	}
}

// Not parallel: it counts goroutines.
func TestNoCoroutineOutlivesItsRun(t *testing.T) {
	vm, before := sandbox.New(), runtime.NumGoroutine()
	const suspend = "local t = {} for i = 1, 20 do t[i] = coroutine.wrap(function() coroutine.yield() end) t[i]() end "
	resume, err := run(t, vm, suspend+"return function() t[1]() end")
	require.Nil(t, err)
	_, err = run(t, vm, suspend+"error()")
	require.NotNil(t, err)
	assert.LessOrEqual(t, runtime.NumGoroutine(), before)
	_, err = vm.Run(resume.(*lua.LFunction), 0)
	assert.ErrorContains(t, err, "cannot resume dead coroutine")
}
