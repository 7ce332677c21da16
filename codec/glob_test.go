package codec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern    string
		fits, miss []string
	}{
		{"", []string{""}, []string{"a"}},
		{"*", []string{"", "a/b\n"}, nil},
		{"**", []string{"a"}, []string{""}},
		{"h?llo", []string{"hello", "h\xffllo"}, []string{"hllo", "Hello"}},
		{"a*b*c", []string{"abc", "abxbcxc"}, []string{"acb", "abcd"}},
		{"a**", []string{"a", "ab"}, []string{"ba"}},
		{"[ae]x", []string{"ax", "ex"}, []string{"bx", "x"}},
		{"[^a-c]", []string{"d", "^"}, []string{"a", "b", "c"}},
		{"[c-a]", []string{"b"}, []string{"d"}},
		{`[\]]`, []string{"]"}, []string{`\`}},
		{"[]", nil, []string{"]", "["}},
		{"[ab", []string{"a", "b"}, []string{"[ab"}},
		{"[^", []string{"x"}, []string{"xy"}},
		{`\*\`, []string{`*\`}, []string{`a\`}},
		{strings.Repeat("*?", 1000) + "*", []string{strings.Repeat("a", 2000)}, nil},
		{strings.Repeat("*?", 1001), nil, []string{strings.Repeat("a", 2000)}},
		// Trying every way to share the text among the stars would never end.
		{strings.Repeat("a*", 500) + "b", nil, []string{strings.Repeat("a", 2000)}},
	} {
		for _, s := range c.fits {
			require.True(t, Match([]byte(c.pattern), []byte(s), false), "%q on %q", c.pattern, s)
		}
		for _, s := range c.miss {
			require.False(t, Match([]byte(c.pattern), []byte(s), false), "%q on %q", c.pattern, s)
		}
	}
	require.True(t, Match([]byte("Max[L-N]e*"), []byte("mAXmEmory"), true))
}

// matchEveryWay tries every length for every star.
func matchEveryWay(pattern, s []byte) bool {
	switch {
	case len(pattern) == 0:
		return len(s) == 0
	case pattern[0] == '*':
		return matchEveryWay(pattern[1:], s) || len(s) > 0 && matchEveryWay(pattern, s[1:])
	case len(s) == 0:
		return false
	}
	width, ok := matchByte(pattern, s[0], false)
	return ok && matchEveryWay(pattern[width:], s[1:])
}

func FuzzMatch(f *testing.F) {
	f.Add([]byte(`*a[^b-d]*\?`), []byte("aaxb?"))
	f.Add([]byte(`*[a-`), []byte("a-"))
	f.Fuzz(func(t *testing.T, pattern, s []byte) {
		if len(s) == 0 || len(s) > 10 || len(pattern) > 12 {
			t.Skip()
		}
		require.Equal(t, matchEveryWay(pattern, s), Match(pattern, s, false))
	})
}
