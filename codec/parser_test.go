package codec

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type outcome struct {
	args []string
	used int
	err  string
}

// parseInSteps offers input step more bytes at a time, in a buffer that moves.
func parseInSteps(p Parser, input string, step int) (o outcome) {
	for end := min(step, len(input)); ; end = min(end+step, len(input)) {
		buf := []byte(input[:end])
		args, n, err := p.Parse(buf, nil)
		if err != nil {
			return outcome{err: err.Error()}
		}
		if n > 0 || end == len(input) {
			return outcome{args: asStrings(args), used: n}
		}
	}
}

func asStrings(args [][]byte) (out []string) {
	for _, arg := range args {
		out = append(out, string(arg))
	}
	return out
}

var soundRequests = map[string][]string{
	"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n":   {"GET", "k"},
	"*2\r\n$0\r\n\r\n$4\r\n\r\n*1\r\n": {"", "\r\n*1"},
	"*1\r\n$12\r\nhello, world\r\n":    {"hello, world"},
	"*0\r\n":                           nil,
	"*-1\r\n":                          nil,
	"\r\n":                             nil,
	" \t\n":                            nil,
	"PING\n":                           {"PING"},
	"  set  k \"a b\\x41\" ''\r\n":     {"set", "k", "a bA", ""},
}

var faultyRequests = map[string]string{
	"*x\r\n":                          "invalid multibulk length",
	"*\r\n":                           "invalid multibulk length",
	"*01\r\n":                         "invalid multibulk length",
	"*2147483648\r\n":                 "invalid multibulk length",
	"*1\r\nfoo\r\n":                   "expected '$', got 'f'",
	"*1\r\n\r\n":                      "expected '$', got ' '",
	"*1\r\n$-1\r\n":                   "invalid bulk length",
	"*1\r\n$-2\r\n":                   "invalid bulk length",
	"*1\r\n$536870913\r\n":            "invalid bulk length",
	"*1\r\n$9223372036854775807\r\n":  "invalid bulk length",
	"*1\r\n$18446744073709551617\r\n": "invalid bulk length",
	"*1\r\n$1\r\nabc":                 "invalid CRLF in request",
	"*1\rx":                           "invalid CRLF in request",
	"get \"a\r\n":                     "unbalanced quotes in request",
	"get 'a'b\r\n":                    "unbalanced quotes in request",
}

func TestParseIsTheSameHoweverInputIsSplit(t *testing.T) {
	for _, step := range []int{1, 2, 7, 1000} {
		for input, args := range soundRequests {
			require.Equal(t, outcome{args: args, used: len(input)}, parseInSteps(Parser{}, input+"*1\r\n", step), "%q", input)
		}
		for input, cause := range faultyRequests {
			require.Equal(t, outcome{err: "Protocol error: " + cause}, parseInSteps(Parser{}, input, step), "%q", input)
		}
	}
}

func TestParseLimits(t *testing.T) {
	long := strings.Repeat("1", maxLine+1)
	for _, c := range []struct {
		parser       Parser
		input, cause string
	}{
		{Parser{}, long + "\r\n", "too big inline request"},
		{Parser{}, "*" + long, "too big mbulk count string"},
		{Parser{}, "*1\r\n$" + long, "too big bulk count string"},
		{Parser{MaxBulk: 3}, "*1\r\n$4\r\n", "invalid bulk length"},
		{Parser{Unauthenticated: true}, "*11\r\n", "unauthenticated multibulk length"},
		{Parser{Unauthenticated: true}, "*10\r\n$16385\r\n", "unauthenticated bulk length"},
	} {
		for _, step := range []int{4000, len(c.input)} {
			require.Equal(t, "Protocol error: "+c.cause, parseInSteps(c.parser, c.input, step).err)
		}
	}
}

func TestParseAllocatesNothing(t *testing.T) {
	args := make([][]byte, 0, 4)
	for _, input := range []string{"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$0\r\n\r\n", "SET k v\r\n", "*2147483647\r\n$536870912\r\nab"} {
		buf := []byte(input)
		require.Zero(t, testing.AllocsPerRun(10, func() {
			var p Parser
			_, _, _ = p.Parse(buf[:len(buf)-3], args)
			_, _, _ = p.Parse(buf, args)
		}), "%q", input)
	}
}

func TestParseAppendsClippedSlicesOfTheBuffer(t *testing.T) {
	for _, input := range []string{"*1\r\n$2\r\nab\r\n", "ab\r\n"} {
		buf := []byte(input)
		args, _, err := new(Parser).Parse(buf, [][]byte{[]byte("earlier")})
		require.NoError(t, err)
		require.Equal(t, []string{"earlier", "ab"}, asStrings(args))
		require.Same(t, &buf[bytes.IndexByte(buf, 'a')], &args[1][0])
		require.Equal(t, 2, cap(args[1]))
	}
}

func TestWant(t *testing.T) {
	for input, want := range map[string]int{
		"GET":                            0,
		"*1\r\n$10":                      0,
		"*1\r\n$10\r\nabc":               21,
		"*1\r\n$9223372036854775807\r\n": math.MaxInt,
	} {
		p := Parser{MaxBulk: math.MaxInt64}
		_, n, err := p.Parse([]byte(input), nil)
		require.NoError(t, err)
		require.Zero(t, n)
		require.Equal(t, want, p.Want(), "%q", input)
	}
}

// If the parser read old bytes again before the request is whole, it would
// trip over the damage.
func TestResumingSkipsWhatWasChecked(t *testing.T) {
	for input, damaged := range map[string]string{
		"*3\r\n$1\r\na\r\n$1\r\nb\r\n": "*3\r\n???????$1\r\nb\r\n$1",
		"a long line":                  "a\nlong\nline goes on",
	} {
		var p Parser
		for _, buf := range []string{input, damaged} {
			_, n, err := p.Parse([]byte(buf), nil)
			require.NoError(t, err)
			require.Zero(t, n)
		}
	}
}

func FuzzParse(f *testing.F) {
	for input := range soundRequests {
		f.Add(input, uint8(0))
	}
	for input := range faultyRequests {
		f.Add(input, uint8(2))
	}
	f.Fuzz(func(t *testing.T, input string, step uint8) {
		buf := []byte(input)
		args, n, _ := new(Parser).Parse(buf, nil)
		require.Equal(t, input, string(buf), "the input was modified")
		whole := parseInSteps(Parser{}, input, len(input))
		require.Equal(t, whole, parseInSteps(Parser{}, input, int(step)+1))
		if n > 0 {
			encoded := string(AppendCommand(nil, args...))
			require.Equal(t, outcome{args: whole.args, used: len(encoded)}, parseInSteps(Parser{}, encoded, len(encoded)))
		}
	})
}

func BenchmarkParse(b *testing.B) {
	request := AppendCommand(nil, []byte("SET"), []byte("key:000001234567"), make([]byte, 100))
	var p Parser
	var args [][]byte
	for b.Loop() {
		args, _, _ = p.Parse(request, args[:0])
	}
}
