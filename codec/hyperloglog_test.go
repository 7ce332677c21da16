package codec

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHyperLogLogErrors(t *testing.T) {
	empty := string(NewHyperLogLog(nil))
	for _, text := range []string{"", "HYLL", "X" + empty[1:], "HYLL\x00" + empty[5:], "HYLL\x02" + empty[5:]} {
		require.ErrorIs(t, CheckHyperLogLog([]byte(text)), ErrNotHyperLogLog)
	}
	for _, text := range []string{empty[:16], empty[:17], empty + "\x80"} {
		_, err := HyperLogLog(text).Count()
		require.ErrorIs(t, err, ErrCorruptHyperLogLog)
	}
}

func FuzzHyperLogLog(f *testing.F) {
	f.Add([]byte("\x7f\xff"), []byte("a"), false, uint8(100))
	f.Add([]byte("\x83\x7f\xfa\x80"), []byte("b"), false, uint8(0))
	f.Add([]byte("\x7f"), []byte("c"), false, uint8(0))
	f.Add([]byte("\xff"), []byte("d"), true, uint8(0))
	f.Fuzz(func(t *testing.T, body, element []byte, dense bool, sparseMax uint8) {
		h := append(NewHyperLogLog(nil)[:hllHeader], body...)
		if dense && len(body) > 0 {
			h = append(h, bytes.Repeat(body, DenseHyperLogLogSize/len(body))...)[:DenseHyperLogLogSize]
			h[hllFormAt] = hllDense
		}
		var union HyperLogLogUnion
		count, corrupt := h.Count()
		require.Equal(t, corrupt, union.Add(h))
		added, _, err := slices.Clone(h).Add(element, int(sparseMax))
		if err != nil {
			require.Error(t, corrupt)
			require.Equal(t, h, added)
		}
		if corrupt != nil {
			merged, err := slices.Clone(h).Merge(&union, int(sparseMax))
			require.Equal(t, corrupt, err)
			require.Equal(t, h, merged)
			return
		}
		require.Equal(t, count, union.Count())

		// Adding before or after a merge gives the same registers.
		merged, err := NewHyperLogLog(nil).Merge(&union, int(sparseMax))
		require.NoError(t, err)
		merged, _, err = merged.Add(element, int(sparseMax))
		require.NoError(t, err)
		var before, after HyperLogLogUnion
		require.NoError(t, before.Add(added))
		require.NoError(t, after.Add(merged))
		require.True(t, before.ranks == after.ranks)
	})
}
