package command_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func zsetWord(choose func(*generator) string) func(*generator) []any {
	return func(g *generator) []any { return []any{choose(g)} }
}

func zsetMember(g *generator) string { return g.element([]int{12, 40, 40, 600}[g.IntN(4)]) }

// zsetScore gives no -0, which Valkey prints without its sign.
func zsetScore(g *generator) string {
	if g.IntN(15) == 0 {
		return g.pick("inf", "-inf", "1e300", "-1e-300", "4611686018427387904", "0.1")
	}
	return g.pick(strconv.Itoa(g.IntN(10)), strconv.Itoa(g.IntN(200)-100), fmt.Sprint(float64(g.IntN(800)-400)/8))
}

// zsetPairs gives members, each after what score gives, and now and then several pages of them.
func zsetPairs(score func(*generator) []any) func(*generator) []any {
	return func(g *generator) (args []any) {
		if g.IntN(8) > 0 {
			return g.several(12, func() []any { return append(score(g), zsetMember(g)) })
		}
		for range g.IntN(600) {
			args = append(append(args, score(g)...), g.element(2000))
		}
		return args
	}
}

var zsetFamily = family{
	name: "zset",
	templates: []string{
		"ZADD key pairs", "ZADD key pairs", "ZADD key pairs", "ZADD key comparison? comparison? CH? pairs",
		"ZADD key comparison? INCR score member", "ZINCRBY key score member", "ZREM key members", "ZCARD key",
		"ZSCORE key member", "ZMSCORE key members", "ZRANK key member WITHSCORE?", "ZREVRANK key member WITHSCORE?",
		"ZRANGE key rank rank REV? WITHSCORES?", "ZREVRANGE key rank rank WITHSCORES?", "ZCOUNT key bound bound",
		"ZRANGE key bound bound BYSCORE REV? limit? WITHSCORES?", "ZRANGEBYSCORE key bound bound WITHSCORES? limit?",
		"ZREVRANGEBYSCORE key bound bound limit? WITHSCORES?", "ZRANGESTORE key key rank rank REV?",
		"ZRANGESTORE key key bound bound BYSCORE REV? limit?", "ZREMRANGEBYRANK key rank rank", "ZREMRANGEBYSCORE key bound bound",
		"ZPOPMIN key offset?", "ZPOPMAX key offset?", "ZMPOP 2 key key end count?",
		// No pop blocks here: Valkey 9.1 can stall in a long pipeline after a timeout.
		"ZRANDMEMBER key offset? WITHSCORES?", "ZSCAN lexkey 0 MATCH element1* COUNT 100000",
		// Ranges of strings have a meaning only among equal scores.
		"ZADD lexkey ties", "ZLEXCOUNT lexkey lex lex", "ZRANGE lexkey lex lex BYLEX REV? limit?", "ZRANGEBYLEX lexkey lex lex limit?",
		"ZREVRANGEBYLEX lexkey lex lex limit?", "ZRANGESTORE key lexkey lex lex BYLEX REV? limit?", "ZREMRANGEBYLEX lexkey lex lex",
	},
	words: map[string]func(*generator) []any{
		"member":  zsetWord(zsetMember),
		"members": func(g *generator) []any { return g.several(100, func() []any { return []any{zsetMember(g)} }) },
		"score":   zsetWord(zsetScore),
		"pairs":   zsetPairs(zsetWord(zsetScore)),
		"rank":    zsetWord(func(g *generator) string { return strconv.Itoa(g.IntN(1<<g.IntN(10)) * (1 - 2*g.IntN(2))) }),
		"bound":   zsetWord(func(g *generator) string { return g.pick("", "(") + zsetScore(g) }),
		"limit":   func(g *generator) []any { return []any{"LIMIT", g.IntN(1 << g.IntN(7)), g.IntN(30) - 3} },
		"end":     zsetWord(func(g *generator) string { return g.pick("MIN", "max") }),
		"count":   func(g *generator) []any { return []any{"COUNT", g.IntN(1 << g.IntN(8))} },
		"lexkey":  zsetWord(func(g *generator) string { return g.pick("lex0", "lex1") }),
		"ties":    zsetPairs(func(*generator) []any { return []any{"1.5"} }),
		"lex":     zsetWord(func(g *generator) string { return g.pick("-", "+", "["+zsetMember(g), "("+zsetMember(g)) }),
	},
	comparable: func(request []any, reply string) string {
		switch {
		case reply[0] == '-':
		case request[0] == "ZSCAN":
			return unordered(strings.TrimPrefix(reply, "*2\r\n$1\r\n0\r\n"), 2)
		case request[0] == "ZRANDMEMBER" && reply[0] == '*':
			header, _, _ := strings.Cut(reply, "\r\n")
			return header
		case request[0] == "ZRANDMEMBER" && readable(request, reply) != "nil":
			return "a member"
		}
		return reply
	},
}

func TestZSetWorkload(t *testing.T) { zsetFamily.test(t) }
