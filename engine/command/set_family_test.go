package command_test

import (
	"fmt"
	"strings"
	"testing"
)

var setFamily = family{
	name: "set",
	templates: []string{
		"SADD key members", "SADD key members", "SADD key members", "SADD key numbers", "SADD key numbers", "SADD key run",
		"SREM key members", "SREM key numbers", "SREM key run", "SMOVE key key member", "SMOVE key key number",
		"SCARD key", "SISMEMBER key member", "SISMEMBER key number", "SMISMEMBER key members numbers", "SMEMBERS key",
		"SPOP key noneorall", "SRANDMEMBER key offset?", "SRANDMEMBER key 1000000", "SSCAN key 0 MATCH pattern COUNT 1000000",
		"SUNION keys", "SINTER keys", "SDIFF keys", "SINTERCARD countedkeys limit?",
		"SUNIONSTORE key keys", "SINTERSTORE key keys", "SDIFFSTORE key keys", "OBJECT ENCODING key", "DEL key",
	},
	words: map[string]func(*generator) []any{
		"member":      setMember,
		"members":     func(g *generator) []any { return g.several(60, func() []any { return setMember(g) }) },
		"number":      setNumber,
		"numbers":     func(g *generator) []any { return g.several(20, func() []any { return setNumber(g) }) },
		"run":         setRun,
		"noneorall":   func(g *generator) []any { return []any{g.pick("0", "1000000", "-1", "x")} },
		"keys":        algebraKeys,
		"countedkeys": countedKeys,
		"limit":       func(g *generator) []any { return []any{"LIMIT", g.IntN(12) - 1} },
	},
	comparable: func(request []any, reply string) string {
		header, rest, _ := strings.Cut(reply, "\r\n")
		switch name := request[0]; {
		case name == "SRANDMEMBER" && header[0] == '$' && header != "$-1":
			return "a member"
		case name == "SRANDMEMBER" && request[len(request)-1] != "1000000":
			return header
		case name == "SSCAN" && header == "*2":
			return unordered(strings.TrimPrefix(rest, "$1\r\n0\r\n"), 1)
		case name == "SMISMEMBER":
			return reply
		}
		return unordered(reply, 1)
	},
}

func setMember(g *generator) []any { return []any{g.element(10 << g.IntN(7))} }

func setNumber(g *generator) []any { return []any{(g.IntN(20) - 5) << (16 * g.IntN(1+g.IntN(4)))} }

// setRun returns enough members for several pages.
func setRun(g *generator) (members []any) {
	prefix, start := g.pick("", "element"), g.IntN(500)
	for i := range 1 + g.IntN(700) {
		members = append(members, fmt.Sprint(prefix, start+i))
	}
	return members
}

func algebraKeys(g *generator) []any {
	return g.several(8, func() []any { return []any{g.argument("key")} })
}

func countedKeys(g *generator) []any {
	keys := algebraKeys(g)
	return append([]any{len(keys)}, keys...)
}

func TestSetWorkload(t *testing.T) { setFamily.test(t) }

// The scores and weights give exact sums, because C's qsort may put inputs of one size in any order.
var algebraFamily = family{
	name: "algebra",
	templates: []string{
		"ZADD key scored", "ZADD key scored", "ZADD key scored", "ZADD key scoredrun", "SADD key members", "SADD key run", "DEL key",
		"ZUNION weighted aggregate? WITHSCORES?", "ZINTER weighted aggregate? WITHSCORES?", "ZDIFF countedkeys WITHSCORES?",
		"ZUNIONSTORE key weighted aggregate?", "ZINTERSTORE key weighted aggregate?", "ZDIFFSTORE key countedkeys",
		"ZINTERCARD countedkeys limit?", "ZRANGE key 0 -1 WITHSCORES", "OBJECT ENCODING key",
	},
	words: map[string]func(*generator) []any{
		"members": setFamily.words["members"], "limit": setFamily.words["limit"], "run": setRun, "countedkeys": countedKeys,
		"scored": func(g *generator) []any {
			return g.several(40, func() []any { return append([]any{g.pick("1", "2", "0.5", "7", "300", "inf")}, setMember(g)...) })
		},
		"scoredrun": func(g *generator) (args []any) {
			for _, member := range setRun(g) {
				args = append(args, g.IntN(50), member)
			}
			return args
		},
		"weighted": func(g *generator) []any {
			args := countedKeys(g)
			if inputs := len(args) - 1; g.IntN(2) == 0 {
				args = append(args, "WEIGHTS")
				for range inputs {
					args = append(args, g.pick("1", "2", "0", "0.5", "inf"))
				}
			}
			return args
		},
		"aggregate": func(g *generator) []any { return []any{"AGGREGATE", g.pick("SUM", "min", "MAX")} },
	},
}

func TestAlgebraWorkload(t *testing.T) { algebraFamily.test(t) }
