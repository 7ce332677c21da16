package codec

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func intsetMembers(s Intset) []int64 {
	members := []int64{}
	for i := range s.Len() {
		members = append(members, s.At(i))
	}
	return members
}

func FuzzIntset(f *testing.F) {
	for _, n := range []int64{1, 2, -1 << 15, 1 << 15, -1<<31 - 1, 1<<63 - 1} {
		f.Add([]byte("\x02\x00\x00\x00\x02\x00\x00\x00\xff\xff\x02\x00"), n)
	}
	f.Add([]byte("\x08\x00\x00\x00\x00\x00\x00\x20"), int64(0))
	f.Fuzz(func(t *testing.T, b []byte, n int64) {
		if CheckIntset(b) != nil {
			return
		}
		model := intsetMembers(b)
		i, found := slices.BinarySearch(model, n)
		if !found {
			model = slices.Insert(model, i, n)
		}
		s, added := Intset(slices.Clone(b)).Add(n)
		require.Equal(t, !found, added)
		require.Equal(t, model, intsetMembers(s))
		s = s.DeleteAt(i)
		require.NoError(t, CheckIntset(s))
		require.Equal(t, slices.Delete(model, i, i+1), intsetMembers(s))
	})
}
