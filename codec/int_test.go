package codec

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParseInt(f *testing.F) {
	for _, text := range []string{
		"", "-", "0", "-0", "00", "01", "+1", " 1", "1 ", "1.0", "1_0", "7", "-42", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "9999999999999999999", "18446744073709551617",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseInt(text, 10, 64)
		canonical := err == nil && strconv.FormatInt(want, 10) == text
		got, ok := ParseInt([]byte(text))
		require.Equal(t, canonical, ok)
		if ok {
			require.Equal(t, want, got)
		}
	})
}
