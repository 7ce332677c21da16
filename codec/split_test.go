package codec

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

var quotedLines = map[string][]string{
	``:                    nil,
	" a\tb\r\nc ":         {"a", "b", "c"},
	`"a b" 'c d' ""`:      {"a b", "c d", ""},
	`pre"fix ed" x`:       {"prefix ed", "x"},
	`"\n\r\t\b\a\"\\\q"`:  {"\n\r\t\b\a\"\\q"},
	`"\x00\xfF\xzz\x4"`:   {"\x00\xffxzzx4"},
	`'it\'s \n "plain"'`:  {`it's \n "plain"`},
	`back\slash # stays!`: {`back\slash`, "#", "stays!"},
}

func TestSplitArgs(t *testing.T) {
	for line, want := range quotedLines {
		args, err := SplitArgs([]byte(line))
		require.NoError(t, err, line)
		require.Equal(t, want, asStrings(args), line)
	}
	for _, line := range []string{`"a`, `'a`, `"a"b`, `'a''b'`, `"a\"`, `"a\`, `a"`} {
		_, err := SplitArgs([]byte(line))
		require.EqualError(t, err, "unbalanced quotes", line)
	}
}

func FuzzSplitArgs(f *testing.F) {
	for line := range quotedLines {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		args, _ := SplitArgs(line)
		var quoted []byte
		for _, arg := range args {
			quoted = append(quoted, '"')
			for _, c := range arg {
				quoted = fmt.Appendf(quoted, `\x%02x`, c)
			}
			quoted = append(quoted, `" `...)
		}
		again, err := SplitArgs(quoted)
		require.NoError(t, err)
		require.Equal(t, asStrings(args), asStrings(again))
	})
}
