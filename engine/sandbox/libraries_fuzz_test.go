package sandbox_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
)

// fuzzCheck returns a check that source raises nothing for some strings. A
// panic in a library is such an error, and pcall does not catch it.
func fuzzCheck(f *testing.F, source string) func(*testing.T, ...string) {
	_, run := libraryCall(f, source)
	return func(t *testing.T, texts ...string) {
		var args []lua.LValue
		for _, text := range texts {
			args = append(args, lua.LString(text[:min(len(text), 2000)]))
		}
		_, err := run(args...)
		require.Nil(t, err)
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("key:12 (a(b))", "(%w+):()%d- %b()$")
	f.Add("aa]b", "%f[%a](.)%1[]^a-c]?")
	check := fuzzCheck(f, `
		local s, p = ...
		local ok, first, last = pcall(string.find, s, p)
		assert(not (ok and first) or first >= 1 and last >= first - 1 and last <= #s)
		local ok, same = pcall(string.gsub, s, p, "%0")
		assert(not ok or same == s)`)
	f.Fuzz(func(t *testing.T, subject, pattern string) {
		// Backtracking is exponential in the number of repeats.
		if repeats := strings.Count(pattern, "*") + strings.Count(pattern, "+") + strings.Count(pattern, "-"); repeats > 4 {
			t.Skip()
		}
		check(t, subject[:min(len(subject), 16)], pattern)
	})
}

func FuzzFormats(f *testing.F) {
	f.Add("%-+8.3d%#g%5s%q", "-12.5")
	f.Add(">!4bi3c0s", "1")
	check := fuzzCheck(f, `
		local format, v = ...
		pcall(string.format, format, v, v, v, v)
		pcall(struct.unpack, format, v)
		local packed, s = pcall(struct.pack, format, v, v, v, v)
		local sized, size = pcall(struct.size, format)
		assert(not (packed and sized) or #s == size)`)
	f.Fuzz(func(t *testing.T, format, value string) { check(t, format, value) })
}

// roundTrip checks that what was decoded is written in a form that reads back as itself.
const roundTrip = `
	local ok, value = pcall(decode, (...))
	if not ok then return end
	local once = encode(value)
	assert(encode((decode(once))) == once)`

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":[1,-2.5e3,null,true,{}],"\ud83d\ude00\n":"x"}`)
	f.Add(`[0x1p3,+inf,nan(1),"\u00`)
	check := fuzzCheck(f, `cjson.encode_invalid_numbers("null") local encode, decode = cjson.encode, cjson.decode`+roundTrip)
	f.Fuzz(func(t *testing.T, text string) { check(t, text) })
}

func FuzzMessagePack(f *testing.F) {
	f.Add("\x82\xa1k\x93\x01\xd1\xff\x00\xca\x3f\x00\x00\x00\xc3\xd9\x01x")
	f.Add("\xdd\xff\xff\xff\xff\xde\x00\x01\xcf")
	// The first round drops what lies below the limit of nesting.
	check := fuzzCheck(f, `
		local function decode(s) return (cmsgpack.unpack(s)) end
		local function encode(v) return cmsgpack.pack(decode(cmsgpack.pack(v))) end`+roundTrip)
	f.Fuzz(func(t *testing.T, data string) { check(t, data) })
}
