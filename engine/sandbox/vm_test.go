package sandbox_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox"
	"terrace/engine/sandbox/luart"
)

func TestErrorTellsValueAndPlace(t *testing.T) {
	t.Parallel()
	vm := sandbox.New()
	_, err := run(t, vm, "local function f()\n error({code = 7})\nend\nf()")
	require.NotNil(t, err)
	assert.Equal(t, lua.LNumber(7), err.Value.(*lua.LTable).RawGetString("code"))
	assert.Equal(t, "user_script:2", fmt.Sprint(err.Source, ":", err.Line))
}

func TestSyntaxErrors(t *testing.T) {
	t.Parallel()
	for source, message := range map[string]string{
		"\nreturn +":  "s:2: unexpected symbol near '+'",
		"x\ngoto":     "s:2: '=' expected near 'goto'",
		"return [[\n": "s:2: unfinished long string near '<eof>'",
		"return 1e+x": "s:1: malformed number near '1e+x'",
		"break":       "s:1: no loop to break",
		"local " + strings.Repeat("a, ", 200) + "a": "s:1: main function has more than 200 local variables",
	} {
		_, err := sandbox.Compile(source, "s")
		assert.EqualError(t, err, message)
	}
}

func TestRunsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	vm := sandbox.New()
	for _, source := range []string{
		"string.len = nil", "getmetatable('').__index = {}", "getmetatable('').__index.x = 1", "rawset(getmetatable(_G), 1, 1)",
		"getfenv(0).x = 1", "getfenv(type).x = 1", "cjson.null = 1", "setmetatable(_G, nil)", "table.insert(_G, 1)",
		"setmetatable({}, {__newindex = _G}).x = 1", "setfenv(1, math) pi = 3",
	} {
		_, err := run(t, vm, source)
		assert.ErrorContains(t, err, "Attempt to modify a readonly table", source)
	}
	swapsGlobals := load(t, vm, `local seen = rawget(getfenv(1), 'x') or loadstring('return rawget(_G, "x")')()
		setfenv(0, {x = 1}) setfenv(1, {x = 1}) return seen`)
	for range 2 {
		seen, err := vm.Run(swapsGlobals, 0)
		require.Nil(t, err)
		assert.Equal(t, lua.LNil, seen)
	}
}

func TestHostSetsGlobals(t *testing.T) {
	t.Parallel()
	vm := sandbox.New()
	for _, key := range []string{"a", "b"} {
		keys := luart.NewTable(vm.L, 1, 0)
		keys.Append(lua.LString(key))
		vm.SetGlobal("KEYS", keys)
		assert.Equal(t, key+"!", result(t, vm, "table.insert(KEYS, '!') return table.concat(KEYS)"))
	}
	_, err := run(t, vm, "KEYS = {}")
	assert.ErrorContains(t, err, "Attempt to modify a readonly table")
}

// The values are those of a Redis 7.4 that has just started.
func TestRandomGoesOnFromRunToRun(t *testing.T) {
	t.Parallel()
	vm := sandbox.New()
	assert.Equal(t, "396465", result(t, vm, "return math.random(1000000)"))
	assert.Equal(t, "840486", result(t, vm, "return math.random(1000000)"))
}

func TestRunAllocatesNothing(t *testing.T) {
	vm := sandbox.New()
	fn := load(t, vm, "local n = 0 for i = 1, 10 do n = n + math.max(i, 2) % 3 end return n")
	allocations := testing.AllocsPerRun(1000, func() { _, _ = vm.Run(fn, memoryLimit) })
	assert.Zero(t, allocations)
}

// Whatever compiles must run without tripping the interpreter.
func FuzzCompile(f *testing.F) {
	for seed := range uint64(4) {
		f.Add("local function all() end " + randomProgram(seed))
	}
	f.Add("local a, b = ... for k, v in pairs{1, x = 2, ...} do a, b = b, k .. v end return a or -b, goto --[=")
	vm, tooLong := sandbox.New(), errors.New("too long")
	f.Fuzz(func(t *testing.T, source string) {
		chunk, err := sandbox.Compile(source, "s")
		if err != nil {
			require.Regexp(t, `^s:\d+: `, err.Error())
			return
		}
		vm.ClearStop()
		defer time.AfterFunc(50*time.Millisecond, func() { vm.Stop(tooLong) }).Stop()
		if _, err := vm.Run(vm.Load(chunk, nil), memoryLimit); err != nil {
			require.NotContains(t, err.Error(), "internal error")
		}
	})
}

// The script has the shape of a job queue's: many local functions, of which a
// run uses a few, packed arguments, and keys made by concatenation.
func BenchmarkQueueScript(b *testing.B) {
	var source strings.Builder
	source.WriteString("local call = call local args = cmsgpack.unpack(...) local prefix, options = args[1], args[3]\n")
	for i := range 30 {
		fmt.Fprintf(&source, `local function step%d(id, opts)
			local key = prefix .. id .. ':%d'
			if opts['delay'] and tonumber(opts['delay']) > 0 then
				return call('ZADD', key, opts['delay'] * 4096 + #id, id)
			end
			return call('HSET', key, 'id', id)
		end
		`, i, i)
	}
	for i := range 15 {
		fmt.Fprintf(&source, "step%d(args[2], options)\n", 2*i)
	}
	vm := sandbox.New()
	vm.SetGlobal("call", vm.L.NewFunction(func(L *lua.LState) int { return luart.Return(L, luart.Number(1)) }))
	packed, err := run(b, vm, "return cmsgpack.pack({'bull:queue:', '1234', {delay = 500, attempts = 3}})")
	require.Nil(b, err)
	fn := load(b, vm, source.String())
	b.ReportAllocs()
	for b.Loop() {
		if _, err := vm.Run(fn, memoryLimit, packed); err != nil {
			b.Fatal(err)
		}
	}
}
