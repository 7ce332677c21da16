package codec

import (
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// The answers are Redis 7.4's; "" is a refusal.
var doubleCases = []struct{ text, score, bound string }{
	{"1", "1", "1"}, {"-0", "-0", "-0"}, {"+.5", "0.5", "0.5"}, {"5.", "5", "5"}, {"007.10", "7.1", "7.1"},
	{"1E30", "1e+30", "1e+30"}, {"5e-324", "5e-324", "5e-324"}, {"0e999", "0", "0"},
	{"+iNf", "inf", "inf"}, {"-Infinity", "-inf", "-inf"},
	{"0x1e", "30", "30"}, {"-0X.8p2", "-2", "-2"}, {"0x0", "0", "0"},
	{"", "", "0"}, {" \t1", "", "1"}, {"1\x00x", "", "1"},
	{"1e999", "", "inf"}, {"1e-999", "", "0"}, {"0xep-9999", "", "0"},
	{" ", "", ""}, {"1 ", "", ""}, {".", "", ""}, {"-", "", ""}, {"-.", "", ""}, {"1e", "", ""}, {"1.2.3", "", ""},
	{"nan", "", ""}, {"infi", "", ""}, {"0x", "", ""}, {"0x1p", "", ""}, {"0x1_0", "", ""}, {"1_0", "", ""},
}

func TestParseDouble(t *testing.T) {
	show := func(f float64, ok bool) string {
		if !ok {
			return ""
		}
		return string(AppendDouble(nil, f))
	}
	for _, c := range doubleCases {
		require.Equal(t, c.score, show(ParseDouble([]byte(c.text))), "%q", c.text)
		for _, prefix := range []string{"", "("} {
			f, exclusive, ok := ParseScoreBound([]byte(prefix + c.text))
			require.Equal(t, c.bound, show(f, ok), "%q", c.text)
			require.Equal(t, prefix != "", exclusive)
		}
	}
}

func TestNumberReplies(t *testing.T) {
	for resp3, want := range map[bool]string{
		false: "$3\r\n1.5\r\n:1\r\n:0\r\n$2\r\n-7\r\n$0\r\n\r\n",
		true:  ",1.5\r\n#t\r\n#f\r\n$2\r\n-7\r\n$0\r\n\r\n",
	} {
		r := Reply{RESP3: resp3}
		r.Double(1.5)
		r.Bool(true)
		r.Bool(false)
		r.BulkInt(-7)
		r.BulkHeader(0)
		r.BulkEnd()
		require.Equal(t, want, string(r.Buf))
	}
}

func FuzzDouble(f *testing.F) {
	for _, c := range doubleCases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, ok := ParseDouble([]byte(text))
		if !ok {
			return
		}
		if want, err := strconv.ParseFloat(text, 64); err == nil {
			require.Equal(t, math.Float64bits(want), math.Float64bits(value))
		}
		again, ok := ParseDouble(AppendDouble(nil, value))
		require.True(t, ok)
		require.Equal(t, math.Float64bits(value), math.Float64bits(again))
	})
}
