package sandbox_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// grammar makes programs that end, and that do not depend on the sign of a
// computed zero, the length of a table with holes or the order of pairs.
var grammar = map[string][]string{
	"block": {"<stmt>", "<stmt>\n<stmt>"},
	"stmt": {
		"<var> = <any>", "<nvar> = <num>", "<var>, <var> = <any>, <any>", "<nvar>, <nvar> = <nvar>, <nvar>",
		"<var>, <var>, <var> = <any>, <many>", "<var> = <any>, <any>", "note(<any>, <many>)",
		"local <local> = <any> note(<local>)", "local a, b = <many>", "local x = <num>",
		"if <any> then <block> end", "if <any> then <block> elseif <any> then <block> else <block> end",
		"for x = 1, 3 do <block> keep(function() x = x + 1 return x, a end) end",
		"for i = '3', 1, -1 do local b = i keep(function() return b end) if <any> then break end <block> end",
		"for _, a in ipairs({<num>, <str>}) do <block> end",
		"do local n = 0 while n < 2 and <any> do n = n + 1 <block> end end",
		"do local n = 0 repeat n = n + 1 local c = n keep(function() return c end) <block> until n > 1 or <any> end",
		"note(pcall(function(b, ...) <block> return <any>, <many> end, <any>, <any>))",
		"note(pcall(function(...) <block> note(<risky>) end))",
		"note(coroutine.wrap(function(c, ...) <block> coroutine.yield(<any>, <many>) end)(<any>, <any>))",
	},
	"local": {"a", "b", "c"},
	"var":   {"a", "b", "c", "t.f", "t[1]", "t[7]", "t[<key>]"},
	"key":   {"2", "3", "1000", "'g'", "true", "1.5"},
	"nvar":  {"x", "y", "t.n"},
	"num": {
		"<nvar>", "3", "0.1", "1e15", "0x1F", "<nvar>", "(<num> + <num>)", "(<num> - <digits>)", "(<num> * 7 + 1)",
		"(<num> / 3 + 1)", "(<num> % 5 + 1)", "(<num> % -2.5 + 1)", "(- <num> + 1)", "#(<str>)", "bump()",
		"(<any> and <num> or <num>)", "(<num> % 9) ^ 2", "select('#', <many>)",
	},
	"digits": {"'010'", "' 1e2 '", "'0x10'", "'.5'", "<num>"},
	"str":    {"''", "'s'", "'10'", "(<str> .. <num>)", "(<num> .. <str> .. <str>)", "tostring(<num>)", "type(<any>)"},
	"any": {
		"<var>", "nil", "<num>", "false", "true", "<str>", "<var>", "(<any> and <any>)", "(<any> or <any>)",
		"(<any> or <any> and <any>)", "(not <any>)", "(<any> == <any>)", "(<any> ~= <any>)", "(<num> < <num>)",
		"(<num> >= <num>)", "(<str> <= <str>)", "(<many>)", "{<any>, k = <any>, <many>}", "{[2] = <any>, <any>}",
	},
	"many": {"...", "pass()", "<any>", "pass(<any>, <any>)", "pass(<any>, <many>)"},
	"risky": {
		"<var> + 1", "2 ^ (<var> == nil)", "<var> .. <var>", "<var>.z", "<var>()", "<var>:m()", "<var> < <var>", "<var> >= <var>",
		"error(<any>)", "math.floor(<any>)",
	},
}

var symbol = regexp.MustCompile(`<[a-z]+>`)

func randomProgram(seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 1))
	var expand func(text string, depth int) string
	expand = func(text string, depth int) string {
		return symbol.ReplaceAllStringFunc(text, func(name string) string {
			choices := grammar[strings.Trim(name, "<>")]
			if depth > 6 { // the first two choices lead to an end
				choices = choices[:2]
			}
			choice := expand(choices[random.IntN(len(choices))], depth+1)
			if name == "<stmt>" {
				choice += ";"
			}
			return choice
		})
	}
	return fmt.Sprintf(`local seed, log, kept = %d, {}, {}
local a, b, c, x, y, t = 1, 'b', nil, 2, 5, {n = 4}
local function pass(...) return ... end
local function note(...) log[#log+1] = all(...) end
local function keep(f) kept[#kept+1] = f end
local function bump() y = y + 1 return y end
%s
for _, f in ipairs(kept) do note(f()) end
return table.concat(log), a, b, c, x, y, t`, seed, expand("<block>\n<block>\n<block>", 0))
}
