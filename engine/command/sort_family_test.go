package command_test

import (
	"fmt"
	"testing"
)

// Redis converts a sorted set that it sorts, so these keys are not those that OBJECT ENCODING
// is asked about. Its order of equal ALPHA weights is certain only for a list without LIMIT.
var sortFamily = family{
	name: "sort",
	templates: []string{
		"RPUSH sortlist members", "SADD sortset members", "ZADD sortzset offset member", "RPUSH sorttexts text", "DEL source",
		"SET weight offset", "SET weight float", "HSET record rank offset", "DEL weight",
		"SORT source limit? order? ALPHA? store?", "SORT_RO source order? get? get? limit?", "SORT sorttexts ALPHA order limit? store?",
		"SORT source by order? limit? get? get? store?", "SORT_RO source by get? order?", "SORT ordered BY nosort order? limit? get? store?",
		"SORT sortlist BY weight:* ALPHA order? store?",
		"SORT sortset BY nosort order? limit? STORE sortresult", "LRANGE sortresult 0 -1",
	},
	// Redis takes an empty weight for 0, and Valkey refuses it.
	unspoiled: []string{"RPUSH", "SADD", "ZADD", "SET", "HSET"},
	words: map[string]func(*generator) []any{
		"member":  sortMember,
		"members": func(g *generator) []any { return g.several(200, func() []any { return sortMember(g) }) },
		"text": func(g *generator) []any {
			return []any{g.pick("", "a", "ab", "B", "\xff", " 1", "1e1", "0x10", "-0", "10")}
		},
		"source": func(g *generator) []any {
			return []any{g.pick("sortlist", "sortset", "sortzset", "sortlist", "weight:1")}
		},
		"ordered": func(g *generator) []any { return []any{g.pick("sortlist", "sortzset")} },
		"weight":  func(g *generator) []any { return []any{fmt.Sprint("weight:", sortMember(g)[0])} },
		"record":  func(g *generator) []any { return []any{fmt.Sprint("record:", sortMember(g)[0])} },
		"limit":   func(g *generator) []any { return []any{"LIMIT", g.argument("offset"), g.argument("offset")} },
		"order":   func(g *generator) []any { return []any{g.pick("ASC", "desc", "DESC")} },
		"store":   func(*generator) []any { return []any{"STORE", "sortresult"} },
		"by": func(g *generator) []any {
			return []any{"BY", g.pick("weight:*", "record:*->rank", "record:*", "weight:*->rank")}
		},
		"get": func(g *generator) []any {
			return []any{"GET", g.pick("#", "weight:*", "record:*->rank", "record:*->", "record:*->none", "weight:1")}
		},
	},
}

func sortMember(g *generator) []any { return []any{g.IntN(2<<g.IntN(8)) - 3} }

func TestSortWorkload(t *testing.T) { sortFamily.test(t) }
