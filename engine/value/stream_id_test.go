package value

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParseStreamID(f *testing.F) {
	for _, seed := range []string{"0", "1-2", " +01- 2", "18446744073709551615-18446744073709551615", "18446744073709551616", "-", "1--2"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		id, ok := ParseStreamID(text, 7)
		if !ok {
			return
		}
		again, ok := ParseStreamID(id.AppendText(nil), 0)
		require.True(t, ok)
		require.Equal(t, id, again)
		if next, ok := id.Next(); ok {
			require.Negative(t, bytes.Compare(id.append(nil), next.append(nil)))
			again, _ = next.Prev()
			require.Equal(t, id, again)
		}
	})
}
