package sandbox_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLibrarySnippetsMatchValkey(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile("testdata/libraries.txt")
	require.NoError(t, err)
	compare(t, slices.DeleteFunc(strings.Split(string(file), "\n"), func(line string) bool { return line == "" || line[0] == '#' }))
}

// dice makes random pieces of Lua.
type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

// join strings together up to most of the pieces.
func (d dice) join(most int, pieces ...string) string {
	var s strings.Builder
	for range d.IntN(most + 1) {
		s.WriteString(d.pick(pieces...))
	}
	return s.String()
}

// literal writes any bytes as a Lua string.
func literal(s string) string {
	out := []byte{'"'}
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			out = fmt.Appendf(out, `\%03d`, c)
		} else {
			out = append(out, c)
		}
	}
	return string(out) + `"`
}

func (d dice) number() string {
	var f float64
	switch d.IntN(5) {
	case 0:
		f = float64(d.IntN(300))
	case 1:
		f = math.Ldexp(1, d.IntN(66)) + float64(d.IntN(3)-1)
	case 2:
		f = float64(d.IntN(4000)) / 8
	case 3:
		f = float64(d.IntN(1000)) * math.Pow10(d.IntN(24)-12)
	default:
		f = d.Float64() * math.Pow10(d.IntN(80)-40)
	}
	if f != 0 && d.IntN(3) == 0 {
		f = -f
	}
	return strconv.FormatFloat(f, 'g', -1, 64)
}

func (d dice) text() string {
	return literal(d.join(12, "a", "a", "b", "B", "1", " ", "(", ")", "-", "]", "%", "\x00", "\n", "\"", "/", "\xe9"))
}

// value has at most one key in a map, so that the order of keys does not show.
func (d dice) value(depth int) string {
	switch kind := d.IntN(7); {
	case kind == 0:
		return d.pick("true", "false", "cjson.null", "{}")
	case kind == 1:
		return d.text()
	case kind == 2 || depth == 0:
		return d.number()
	case kind == 3:
		return "{[" + d.pick(d.text(), d.number()) + "]=" + d.value(depth-1) + "}"
	}
	items := make([]string, 1+d.IntN(4))
	for i := range items {
		items[i] = d.value(depth - 1)
	}
	return "{" + strings.Join(items, ",") + "}"
}

func (d dice) patternCall() string {
	pattern := d.pick("", "", "^") + d.join(6,
		"a", "a", "b", "ab", ".", ".", "%a", "%W", "%d", "%s", "%z", "%(", "[ab]", "[^a]", "[a-c1]", "[%a-]", "[]a]",
		"*", "*", "+", "-", "?", "(.-)", "(a*)", "(.)", "()", "(", ")", "%1", "%2", "%b()", "%baa", "%f[%w]", "%f[^a]",
		"$", "^", "[", "]", "%")
	args := d.text() + "," + literal(pattern)
	return d.pick(
		fmt.Sprintf("return string.find(%s,%d)", args, d.IntN(9)-4),
		fmt.Sprintf("return string.match(%s)", args),
		fmt.Sprintf("return string.gsub(%s,%q)", args, d.join(3, "x", "%0", "%1", "%2", "%%")),
		fmt.Sprintf("local r={} for a,b in string.gmatch(%s) do r[#r+1]={a,b} end return r", args),
	)
}

func (d dice) formatCall() string {
	verb, arg := d.pick("d", "i", "u", "o", "x", "X", "c", "e", "E", "f", "g", "g", "G", "s", "q"), d.number()
	if (verb == "s" || verb == "q") && d.IntN(3) > 0 {
		arg = d.text()
	} else if d.IntN(20) == 0 {
		arg = d.pick("0", "1/0", "-1/0")
	}
	return fmt.Sprintf(`return string.format("<%%%s%s%s%s>",%s)`, d.join(3, "-", "+", " ", "#", "0"),
		d.pick("", "", "1", "8", "30"), d.pick("", "", ".", ".0", ".1", ".3", ".14", ".25"), verb, arg)
}

func (d dice) jsonCall() string {
	if d.IntN(3) == 0 {
		return "local s=cjson.encode(" + d.value(3) + ") return s,cjson.decode(s)"
	}
	text := d.pick(
		d.join(8, "[", "[", "]", "]", "{", "}", ",", ",", ":", " ", "1", `"k"`, `"k":`, `{"k":`, "null", "true", "x"),
		"["+d.join(5, "-", "+", "0", "1", "9", ".", "e", "E", "0x", "f", "p", "inf", "inity", "nan", "(", ")")+"]",
		`"`+d.join(4, "a", `\`, `\n`, `\u`, "00e9", `\ud83d`, `\udc00`, `\u20aC`, "+", "_", "\xff")+`"`,
	)
	return fmt.Sprintf("local c=cjson.new() c.decode_invalid_numbers(%t) return c.decode(%s)", d.IntN(3) > 0, literal(text))
}

func (d dice) messagePackCall() string {
	return "local s=cmsgpack.pack(" + d.value(3) + "," + d.value(1) + ") " + d.pick(
		"return s,cmsgpack.unpack(s)",
		"return cmsgpack.unpack_one(s:sub(1,-2))",
		fmt.Sprintf("return cmsgpack.unpack_limit(s,2,%d)", d.IntN(3)),
	)
}

func (d dice) structCall() string {
	format, args := "", ""
	for range 1 + d.IntN(4) {
		option := d.pick("b", "B", "h", "H", "l", "L", "T", "i", "I", "f", "d", "s", "c2", "c0", "i"+strconv.Itoa(1+d.IntN(12)), "I3")
		format += d.join(2, "<", ">", "!", "!2", "!16", "x", " ") + option
		if option[0] == 's' || option[0] == 'c' {
			args += "," + d.text()
		} else {
			args += "," + d.number()
		}
	}
	return d.pick(
		fmt.Sprintf("return struct.size(%q)", format),
		fmt.Sprintf("return struct.pack(%q%s)", format, args),
		fmt.Sprintf("return struct.unpack(%q,struct.pack(%[1]q%s))", format, args),
	)
}

func (d dice) bitCall() string {
	name := d.pick("tobit", "bnot", "bswap", "band", "bor", "bxor", "lshift", "rshift", "arshift", "rol", "ror", "tohex")
	return fmt.Sprintf("return bit.%s(%s,%s)", name, d.number(), d.number())
}

func TestRandomLibraryCallsMatchValkey(t *testing.T) {
	t.Parallel()
	for _, kind := range []struct {
		name  string
		calls int
		call  func(dice) string
	}{
		{"patterns", 1500, dice.patternCall},
		{"format", 800, dice.formatCall},
		{"cjson", 800, dice.jsonCall},
		{"cmsgpack", 300, dice.messagePackCall},
		{"struct", 300, dice.structCall},
		{"bit", 200, dice.bitCall},
	} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			d := dice{rand.New(rand.NewPCG(1, 2))}
			snippets := make([]string, kind.calls)
			for i := range snippets {
				snippets[i] = kind.call(d)
			}
			compare(t, snippets)
		})
	}
}
