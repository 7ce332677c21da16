package command_test

import (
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
