package command_test

import (
	"fmt"
	"strings"
	"testing"
)

var stringFamily = family{
	name: "string",
	templates: []string{
		"SET key value", "SET key value", "SET key integer", "SET key value condition? get? deadline?", "SET key value get? KEEPTTL condition?",
		"SET key value deadline deadline?", "SETNX key value", "SETEX key seconds value", "PSETEX key milliseconds value",
		"GETSET key value", "MSET key value key integer key value", "MSETNX key value key value",
		"GET key", "GET key", "MGET key key key", "GETDEL key", "GETEX key deadline?", "GETEX key PERSIST",
		"STRLEN key", "GETRANGE key offset offset", "SUBSTR key offset offset", "APPEND key value", "SETRANGE key offset value",
		"INCR key", "DECR key", "INCRBY key integer", "DECRBY key integer", "INCRBYFLOAT floatkey float", "GET floatkey",
		"LCS key key", "LCS key key LEN", "LCS key key IDX", "LCS key key IDX MINMATCHLEN offset WITHMATCHLEN",
		"DEL key key?", "UNLINK key key?", "EXISTS key key?", "TOUCH key key?", "TYPE key", "OBJECT ENCODING key",
		"RENAME key key", "RENAMENX key key", "COPY key key replace?", "COPY key key DB db replace?", "MOVE key db",
		"EXPIRE key seconds comparison?", "PEXPIRE key milliseconds comparison?", "EXPIRE key -1 comparison?",
		"EXPIREAT key unixseconds comparison? comparison?", "PEXPIREAT key unixmilliseconds comparison?", "PERSIST key",
		"TTL key", "PTTL key", "EXPIRETIME key", "PEXPIRETIME key",
		"KEYS pattern", "SCAN 0 MATCH k3 COUNT 100000", "DBSIZE", "SELECT db", "PING value?", "ECHO value",
		"SET key longvalue condition? get?", "GETSET key longvalue", "MSET key longvalue key value key longvalue", "APPEND key longvalue",
		"SETRANGE key faroffset value", "SETRANGE key faroffset longvalue", "GETRANGE key faroffset faroffset",
	},
	words: map[string]func(*generator) []any{"longvalue": longValue, "faroffset": farOffset},
}

// longValue is up to some pages long, and may have a page of zeros.
func longValue(g *generator) []any {
	text := g.element(100) + "."
	return []any{strings.Repeat(text, g.IntN(60_000)/len(text)) + strings.Repeat("\x00", g.IntN(2)*20_000) + text}
}

// farOffset is near the edge of a page.
func farOffset(g *generator) []any { return []any{g.IntN(12)<<13 + g.IntN(20) - 10} }

func TestStringWorkload(t *testing.T) { stringFamily.test(t) }

var bitmapFamily = family{
	name: "bitmap",
	templates: []string{
		"SETBIT key place bit", "SETBIT key place bit", "GETBIT key place", "GET key", "STRLEN key",
		"SET key value", "SET key integer", "SET key longvalue", "SETRANGE key faroffset ones", "DEL key",
		"BITCOUNT key", "BITCOUNT key index index unit?", "BITPOS key bit index? index?", "BITPOS key bit index index unit",
		"BITOP operation key key key? key?", "BITOP NOT key key",
		"BITFIELD key step step? step? step?", "BITFIELD key step step? step? step?", "BITFIELD_RO key GET type field step?",
	},
	words: map[string]func(*generator) []any{
		"longvalue": longValue, "faroffset": farOffset,
		"ones":      func(g *generator) []any { return []any{strings.Repeat("\xff", 1+g.IntN(20_000))} },
		"bit":       func(g *generator) []any { return []any{g.IntN(2)} },
		"place":     func(g *generator) []any { return []any{bitPlace(g)} },
		"index":     func(g *generator) []any { return []any{bitPlace(g) >> (3 * g.IntN(2)) * (1 - 2*g.IntN(2))} },
		"unit":      func(g *generator) []any { return []any{g.pick("BIT", "bit", "BYTE")} },
		"operation": func(g *generator) []any { return []any{g.pick("AND", "OR", "XOR")} },
		"type":      func(g *generator) []any { return []any{fmt.Sprint(g.pick("i", "u"), 1+g.IntN(64))} },
		"field":     func(g *generator) []any { return []any{g.pick(fmt.Sprint(bitPlace(g)), fmt.Sprint("#", g.IntN(4)))} },
		"operand": func(g *generator) []any {
			return []any{g.pick(fmt.Sprint(int64(g.Uint64())>>g.IntN(64)), g.argument("integer"))}
		},
		"rule": func(g *generator) []any { return []any{g.pick("WRAP", "SAT", "FAIL")} },
		"step": bitfieldStep,
	},
}

// bitPlace is near the start of a string, or near the edge of a page.
func bitPlace(g *generator) int {
	return g.IntN(2)*g.IntN(12)<<16 + g.IntN(140) - 70*g.IntN(2)*g.IntN(2)
}

func bitfieldStep(g *generator) (args []any) {
	for word := range strings.FieldsSeq(g.pick("GET type field", "SET type field operand", "INCRBY type field operand", "OVERFLOW rule")) {
		args = append(args, g.command(word)...)
	}
	return args
}

func TestBitmapWorkload(t *testing.T) { bitmapFamily.test(t) }

var hyperLogLogFamily = family{
	name: "hyperloglog",
	templates: []string{
		"PFADD key elements?", "PFADD key elements", "PFADD key elements", "PFCOUNT key", "PFCOUNT key", "PFCOUNT key key key?",
		"PFMERGE key key? key?", "GET key", "DEL key",
	},
	words: map[string]func(*generator) []any{
		"elements": func(g *generator) []any { return g.several(600, func() []any { return []any{g.IntN(100_000)} }) },
	},
}

func TestHyperLogLogWorkload(t *testing.T) { hyperLogLogFamily.test(t) }
