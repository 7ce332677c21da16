package command_test

import (
	"fmt"
	"testing"
)

var listFamily = family{
	name: "list",
	templates: []string{
		"LPUSH key elements", "RPUSH key elements", "LPUSH key element", "RPUSH key element", "RPUSH key bulk",
		"LPUSHX key elements", "RPUSHX key elements", "LPOP key count?", "RPOP key count?", "LLEN key", "LINDEX key index",
		"LSET key offset element", "LRANGE key index index", "LRANGE key 0 -1", "LTRIM key index index", "LTRIM key count -2",
		"LREM key index element", "LREM key 0 element", "LINSERT key side element element",
		"LPOS key element", "LPOS key element rank? matches? maxlen?", "LMOVE key key end end", "RPOPLPUSH key key",
		"LMPOP 1 key end matches?", "LMPOP 3 key key key end matches?",
		"BLPOP key key? 0", "BRPOP key key? 0.5", "BLMOVE key key end end 0", "BRPOPLPUSH key key 0", "BLMPOP 0 2 key key end matches?",
	},
	// Nothing may wait: Valkey 9.1 can stall in a long pipeline that has had a timeout.
	before: func(request []any) []any {
		switch request[0] {
		case "BLPOP", "BRPOP", "BLMOVE", "BRPOPLPUSH":
			return []any{"RPUSH", request[1], "awaited"}
		case "BLMPOP":
			return []any{"RPUSH", request[4], "awaited"}
		}
		return nil
	},
	words: map[string]func(*generator) []any{
		"element":  listElement,
		"elements": func(g *generator) []any { return g.several(12, func() []any { return listElement(g) }) },
		"bulk":     func(g *generator) []any { return g.several(3000, func() []any { return listElement(g) }) },
		"index":    listIndex,
		"count":    func(g *generator) []any { return []any{g.IntN(1 << g.IntN(9))} },
		"side":     func(g *generator) []any { return []any{g.pick("BEFORE", "after")} },
		"end":      func(g *generator) []any { return []any{g.pick("LEFT", "right")} },
		"rank":     func(g *generator) []any { return []any{"RANK", g.IntN(7) - 3} },
		"matches":  func(g *generator) []any { return []any{"COUNT", g.IntN(8) - 1} },
		"maxlen":   func(g *generator) []any { return append([]any{"MAXLEN"}, listIndex(g)...) },
	},
}

func listElement(g *generator) []any { return []any{g.element(2 << g.IntN(9))} }

func listIndex(g *generator) []any {
	if g.IntN(20) == 0 {
		return []any{g.argument("integer")}
	}
	return []any{fmt.Sprint(g.IntN(1<<g.IntN(10)) * (1 - 2*g.IntN(2)))}
}

func TestListWorkload(t *testing.T) { listFamily.test(t) }
