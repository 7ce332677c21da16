package value

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSorter(t *testing.T) {
	for name, c := range map[string]struct{ records, size, files int }{
		"empty":       {0, 8, 0},
		"in memory":   {1000, 8, 0},
		"a few runs":  {300_000, 8, 1},
		"many merges": {21, runBytes/2 + 1, 1},
		"long values": {3, 2 * runBytes, 1},
	} {
		t.Run(name, func(t *testing.T) {
			files := 0
			x := &Context{OpenTemp: func() (TempFile, error) { files++; return os.CreateTemp(t.TempDir(), "") }}
			defer x.Reset()
			s, random, value := x.NewSorter(), rand.New(rand.NewPCG(1, 1)), make([]byte, c.size)
			for i := range c.records {
				key := append([]byte("a shared start")[:random.IntN(12)], byte(random.IntN(20)))
				binary.BigEndian.PutUint64(value, uint64(i))
				require.NoError(t, s.Add(key, value))
			}
			var lastKey, lastValue []byte
			seen := 0
			for ; s.Next(); seen++ {
				order := bytes.Compare(lastKey, s.Key())
				if order > 0 || order == 0 && bytes.Compare(lastValue, s.Value()[:8]) >= 0 || len(s.Value()) != c.size {
					t.Fatalf("record %d is out of order", seen)
				}
				lastKey, lastValue = bytes.Clone(s.Key()), bytes.Clone(s.Value()[:8])
			}
			require.NoError(t, s.Err())
			require.False(t, s.Next())
			require.Equal(t, c.records, seen)
			require.Equal(t, c.files, files)
		})
	}
}
