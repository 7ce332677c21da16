package bulk

import (
	"bytes"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

func TestBuffersBeyondTheLimitAreFilesThatKeepTheirBytes(t *testing.T) {
	const size = 1 << 20
	dir, files := t.TempDir(), 0
	p := NewPool(2*size, func() (vfs.File, error) {
		files++
		return vfs.Default.OpenReadWrite(filepath.Join(dir, string(rune('a'+files))), vfs.WriteCategoryUnspecified)
	})
	var buffers [][]byte
	for i := range 5 {
		buffers = append(buffers, append(p.Get(size), bytes.Repeat([]byte{byte(i + 1)}, size)...))
	}
	require.Equal(t, 3, files)
	time.Sleep(5 * shedInterval)
	for i, b := range buffers {
		require.Equal(t, size, bytes.Count(b, []byte{byte(i + 1)}))
		p.Put(b)
	}
	p.Put(make([]byte, 10))
	p.Put(p.Get(2 * size))
	require.Equal(t, 3, files)
}

func TestAFullDiskStillGivesABuffer(t *testing.T) {
	p := NewPool(0, func() (vfs.File, error) { return nil, syscall.ENOSPC })
	require.Equal(t, 100, cap(p.Get(100)))
}
