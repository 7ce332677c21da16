package codec_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/codec"
)

// ziplistOf frames entries that are each a tag and its data.
func ziplistOf(entries ...string) []byte {
	b, last := make([]byte, 10), 0
	for _, entry := range entries {
		start := len(b)
		if last < 254 {
			b = append(b, byte(last))
		} else {
			b = binary.LittleEndian.AppendUint32(append(b, 254), uint32(last))
		}
		b = append(b, entry...)
		last = len(b) - start
	}
	binary.LittleEndian.PutUint32(b, uint32(len(b)+1))
	binary.LittleEndian.PutUint32(b[4:], uint32(len(b)-last))
	binary.LittleEndian.PutUint16(b[8:], uint16(len(entries)))
	return append(b, 0xff)
}

func convertedTexts(t *testing.T, l codec.Listpack) (texts []string) {
	require.NoError(t, codec.CheckListpack(l))
	var digits [20]byte
	for at := l.First(); at < l.End(); at = l.Next(at) {
		texts = append(texts, string(l.Text(at, &digits)))
	}
	return texts
}

func TestZiplistEntries(t *testing.T) {
	medium, long := strings.Repeat("m", 300), strings.Repeat("l", 1<<14)
	l, err := codec.ListpackFromZiplist(nil, ziplistOf("\x00", "\x02ab", "\x41\x2c"+medium, "\x80\x00\x00\x40\x00"+long,
		"\xf1", "\xfd", "\xfe\x80", "\xc0\x00\x80", "\xf0\xff\xff\xff", "\xd0\xff\xff\xff\x7f", "\xe0\x00\x00\x00\x00\x00\x00\x00\x80"))
	require.NoError(t, err)
	require.Equal(t, []string{"", "ab", medium, long, "0", "12", "-128", "-32768", "-1", "2147483647", "-9223372036854775808"},
		convertedTexts(t, l))
}

func TestMalformedZiplists(t *testing.T) {
	changed := func(at int, to byte) []byte {
		b := ziplistOf("\x01a", "\x01b")
		b[at] = to
		return b
	}
	for name, b := range map[string][]byte{
		"nothing": nil, "size": changed(0, 99), "last entry": changed(4, 10), "count": changed(8, 3),
		"size of the entry before": changed(13, 2), "terminator": changed(16, 0), "early terminator": changed(13, 0xff),
		"short string": ziplistOf("\x05a"), "short length": ziplistOf("\x80\x00"), "short integer": ziplistOf("\xd0\x00"),
		"no tag": ziplistOf(""), "unknown tag": ziplistOf("\xc1\x00\x00"),
	} {
		_, err := codec.ListpackFromZiplist(nil, b)
		require.ErrorIs(t, err, codec.ErrBadZiplist, name)
	}
}

func TestZipmap(t *testing.T) {
	long := strings.Repeat("v", 300)
	for _, count := range []string{"\x02", "\xfe"} {
		l, err := codec.ListpackFromZipmap(nil, []byte(count+"\x01a\x02\x03xy...\x00\xfe\x2c\x01\x00\x00\x00"+long+"\xff"))
		require.NoError(t, err)
		require.Equal(t, []string{"a", "xy", "", long}, convertedTexts(t, l))
	}
	for _, bad := range []string{"", "\x00", "\x02\x01a\x01\x00b\xff", "\x01\x01a\xff", "\x01\x09a\xff", "\x01\x01a\x01\x01b\xff", "\x01\x01a\x00\xff"} {
		_, err := codec.ListpackFromZipmap(nil, []byte(bad))
		require.ErrorIs(t, err, codec.ErrBadZipmap, "%q", bad)
	}
}

func TestLZF(t *testing.T) {
	for tokens, want := range map[string]string{
		"\x02abc":                "abc",
		"\x02abc\x20\x02":        "abcabc",
		"\x01ab\x60\x01":         "abababa",
		"\x00a\xe0\xff\x00":      strings.Repeat("a", 265),
		"\x00a\x20\x00\x00b":     "aaaab",
		"\x00a\xe0\x00\x00\x00b": "aaaaaaaaaab",
	} {
		got, rest, err := codec.AppendLZF(nil, []byte(tokens), math.MaxInt)
		require.NoError(t, err)
		require.Empty(t, rest)
		require.Equal(t, want, string(got))
	}
	_, _, err := codec.AppendLZF(nil, []byte("\x00a\x20\x01"), math.MaxInt)
	require.ErrorIs(t, err, codec.ErrBadLZF)
}

func FuzzZiplistAndZipmap(f *testing.F) {
	f.Add(ziplistOf("\x02ab", "\xf3", "\xf0\x01\x02\x03", "\x40\x01a"))
	f.Add([]byte("\x01\x01a\x02\x01xy.\xff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if l, err := codec.ListpackFromZiplist(nil, b); err == nil {
			convertedTexts(t, l)
		}
		if l, err := codec.ListpackFromZipmap(nil, b); err == nil {
			require.Zero(t, len(convertedTexts(t, l))%2)
		}
	})
}

// Expanding a token at a time, with only the window kept, must equal expanding at once.
func FuzzLZF(f *testing.F) {
	f.Add(slices.Concat([]byte("\x02abc"), bytes.Repeat([]byte("\xe0\xff\x02"), 40), []byte("\x3f\xff")))
	f.Fuzz(func(t *testing.T, tokens []byte) {
		whole, _, wholeErr := codec.AppendLZF(nil, tokens, math.MaxInt)
		require.LessOrEqual(t, len(whole), codec.MaxLZFRatio*len(tokens))
		var pieced, window []byte
		for {
			expanded, rest, err := codec.AppendLZF(window, tokens, len(window)+1)
			if len(rest) == len(tokens) {
				require.Equal(t, wholeErr, err)
				break
			}
			pieced = append(pieced, expanded[len(window):]...)
			window, tokens = codec.LZFWindow(expanded), rest
		}
		require.Equal(t, whole, pieced)
	})
}
