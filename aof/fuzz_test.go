package aof

import (
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

func FuzzManifest(f *testing.F) {
	f.Add(manifest{testID, 1, 2}.encode())
	f.Add(manifest{testID, 9, 11}.encode())
	f.Add("file appendonly.aof.1.base.rdb seq 1 type b\n")
	f.Add("#terrace-log 2 store \n")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseManifest(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		require.Equal(t, strings.TrimSuffix(text, "\n")+"\n", m.encode())
	})
}

// requireStable checks that a start either refuses and changes nothing, or
// leaves a log that carries on.
func requireStable(t *testing.T, first, second []byte) {
	files := image{manifestName: []byte(manifest{testID, 1, 2}.encode()), segmentName(1): first, segmentName(2): second}
	o := files.inMemory(t)
	l, got, err := reopen(o, Position{})
	if err != nil {
		require.NotContains(t, err.Error(), "\n")
		require.Equal(t, string(second), string(snapshot(t, o)[segmentName(2)]))
		return
	}
	require.NoError(t, l.Close())
	requireRecovers(t, o, got)
}

func FuzzSegments(f *testing.F) {
	o := options(vfs.NewMem())
	l := create(f, o)
	commitSet(f, l, 1, "a", "1")
	require.NoError(f, l.SyncTo(cut(f, l)))
	commitSet(f, l, 2, "b", "2")
	require.NoError(f, l.Close())
	files := snapshot(f, o)
	first, second := files[segmentName(1)], files[segmentName(2)]
	f.Add(first, second)
	f.Add(first[:len(first)-3], []byte{})
	f.Add(first, make([]byte, 600))
	f.Fuzz(requireStable)
}

// FuzzPayload gets past the checksums, which random bytes never do.
func FuzzPayload(f *testing.F) {
	f.Add([]byte("#TS:1\r\n*2\r\n$6\r\nSELECT\r\n$1\r\n3\r\n*1\r\n$4\r\nPING\r\n"))
	f.Add([]byte("*2\r\n$6\r\nSELECT\r\n$2\r\n-1\r\n"))
	f.Add([]byte("*0\r\n*1\r\n$9223372036854775807\r\n"))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, payload []byte) {
		segment := segmentHeader{id: testID, number: 1}.encode()
		segment = append(segment, bind(testID, 1).appendFrameHeader(nil, payload, int64(len(segment)), Position{Segment: 1}, heapBuffers{})...)
		requireStable(t, append(segment, payload...), nil)
	})
}
