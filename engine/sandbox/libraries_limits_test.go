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
)

const libraryLimit = 8 << 20

// libraryCall compiles source for a new VM, and returns a way to run it under libraryLimit.
func libraryCall(t testing.TB, source string) (*sandbox.VM, func(...lua.LValue) (lua.LValue, *sandbox.Error)) {
	t.Helper()
	vm := sandbox.New()
	fn := load(t, vm, source)
	return vm, func(args ...lua.LValue) (lua.LValue, *sandbox.Error) { return vm.Run(fn, libraryLimit, args...) }
}

// Each call would take hours, and has no Lua in it that could notice the stop.
func TestLibraryCallsCanBeStopped(t *testing.T) {
	t.Parallel()
	for _, call := range []string{
		`s:find(("a*"):rep(20) .. "b")`,
		`s:match(("a-"):rep(20) .. "b")`,
		`s:gsub("%bab", "")`,
		`s:gmatch("(a*)%1b")()`,
		`table.foreach(maze, table.foreach)`,
	} {
		vm, run := libraryCall(t, `local maze, other = {}, {}
			for i = 1, 60 do
				maze, other = {[maze] = table.foreach, [other] = table.foreach}, {[maze] = table.foreach, [other] = table.foreach}
			end
			local s, stop = ("a"):rep(4e6), ... stop() return `+call)
		reason := errors.New("stopped")
		_, err := run(vm.L.NewFunction(func(*lua.LState) int {
			go vm.Stop(reason)
			return 0
		}))
		require.NotNil(t, err, call)
		assert.ErrorIs(t, err, reason, call)
	}
}

func TestLibraryResultsAreHeldToTheLimit(t *testing.T) {
	t.Parallel()
	const shared = `local s = ("x"):rep(1e6) local t = {s} for i = 1, 15 do t = {t, t, t, t} end `
	for _, call := range []string{
		`s:rep(1e5)`,
		`s:gsub(".", s)`,
		`s:gsub(".", function() return s end)`,
		`string.format(("%s"):rep(9), s, s, s, s, s, s, s, s, s)`,
		`s:find(("."):rep(1e6))`,
		`struct.pack(("s"):rep(9), s, s, s, s, s, s, s, s, s)`,
		`cjson.encode(t)`,
		`cjson.decode("[" .. ("{},"):rep(3e5) .. "1]")`,
		`cjson.encode_sparse_array(false, 0), cjson.encode({[2^31-1] = 1})`,
		`cmsgpack.pack(t)`,
		`cmsgpack.unpack("\221\0\15\66\64" .. ("\144"):rep(1e6))`,
	} {
		_, run := libraryCall(t, shared+`return pcall(function() return `+call+` end)`)
		_, err := run()
		require.NotNil(t, err, call)
		assert.ErrorIs(t, err, sandbox.ErrMemory, call)
	}
}

// It is not parallel, as it reads the process's counter. Filling a table may bring on a
// walk, which cannot see the tables that the decoder has made before.
func TestDecodersStopAtTheLimit(t *testing.T) {
	_, run := libraryCall(t, `return cjson.decode(...)`)
	for fields := 1; fields <= 5; fields++ {
		text := lua.LString("[" + strings.Repeat(`{"a":1`+strings.Repeat(`,"b":2`, fields-1)+"},", 60_000) + "1]")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := run(text)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, sandbox.ErrMemory)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(3*libraryLimit/2), fields)
	}
}

// It is not parallel, as it reads the process's counter.
func TestMessagePackLengthsAreNotTrusted(t *testing.T) {
	_, run := libraryCall(t, `return select(2, pcall(cmsgpack.unpack, ...))`)
	for _, data := range []string{"\xdd\xff\xff\xff\xff\xdd\xff\xff\xff\xff", "\xdf\x7f\xff\xff\xff\x01\x01", "\xdb\xff\xff\xff\xffa"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		result, err := run(lua.LString(data))
		runtime.ReadMemStats(&after)
		require.Nil(t, err)
		assert.Equal(t, "Missing bytes in input.", result.String())
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
	}
}

// These are the cases in which Valkey 9.1 cannot be the reference.
func TestLibrariesWithoutPeer(t *testing.T) {
	t.Parallel()
	const arrays = `cjson.decode_array_with_array_mt(true) local a = cjson.decode("[]") `
	for source, want := range map[string]string{
		`return cjson.encode({b = 1, c = 2, a = {z = 3, y = 4}})`:                                   `{"b":1,"c":2,"a":{"z":3,"y":4}}`,
		`return cjson.encode(cjson.decode('{"z":1,"a":2,"m":3}'))`:                                  `{"z":1,"a":2,"m":3}`,
		`return cmsgpack.pack({y = 1, x = 2})`:                                                      "\x82\xa1y\x01\xa1x\x02",
		`return cjson.encode(cjson.decode("[[],{}]"))`:                                              `[{},{}]`,
		arrays + `return cjson.encode({a, cjson.decode("[[],{}]")})`:                                `[[],[[],{}]]`,
		arrays + `a[1], a.k = 1, 2 return cjson.encode(a)`:                                          `[1]`,
		arrays + `return select(2, pcall(rawset, getmetatable(a), 1, 1))`:                           "Attempt to modify a readonly table",
		`return #("a"):rep(2e4):match(("a?"):rep(2e4))`:                                             "20000",
		`cjson.decode_max_depth(1e9) return select(2, pcall(cjson.decode, ("["):rep(1e6)))`:         "Found too many nested data structures (8001) at character 8001",
		`cjson.encode_max_depth(1e9) local t = {} t.t = t return select(2, pcall(cjson.encode, t))`: "Cannot serialise, excessive nesting (8001)",
		`return select(2, pcall(cmsgpack.unpack, ("\145"):rep(1e6))):sub(1, 14)`:                    "stack overflow",
	} {
		_, run := libraryCall(t, source)
		result, err := run()
		require.Nil(t, err, source)
		assert.Equal(t, want, result.String(), source)
	}
}

// Job queues make these calls in each script. A string is two allocations: its
// bytes, unless it is a slice of another, and its header.
func TestUsualLibraryCallsAllocateLittle(t *testing.T) {
	const job = `local job = {name = "mail", attempts = 3, tags = {"a", "b"}}
		local json, packed, key = cjson.encode(job), cmsgpack.pack(job), "bull:mail:123456"`
	for call, most := range map[string]float64{
		`cjson.encode(job)`:                  2,
		`cmsgpack.pack(job)`:                 2,
		`cjson.decode(json)`:                 14,
		`cmsgpack.unpack(packed)`:            14,
		`key:match("(.*):(%d+)$")`:           2,
		`key:find(":", 1, true)`:             0,
		`key:sub(1, 4)`:                      1,
		`string.format("%s:%d", key, 15000)`: 2,
		`bit.band(255, 15)`:                  0,
	} {
		vm, run := libraryCall(t, job+` return function() return `+call+` end`)
		fn, err := run()
		require.Nil(t, err)
		allocations := testing.AllocsPerRun(100, func() { _, err = vm.Run(fn.(*lua.LFunction), libraryLimit) })
		require.Nil(t, err)
		assert.LessOrEqual(t, allocations, most, call)
	}
}
