package aof

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSpaceIsReservedAndReleased(t *testing.T) {
	o := diskOptions(t)
	o.Reserve = 4 << 20
	reserved := func(number uint64) bool {
		var stat syscall.Stat_t
		require.NoError(t, syscall.Stat(filepath.Join(o.Dir, segmentName(number)), &stat))
		require.Less(t, stat.Size, int64(1000))
		return stat.Blocks*512 >= o.Reserve
	}
	l := create(t, o)
	if !reserved(1) {
		probe, _ := l.queue.segments()
		require.Error(t, probe.file.Preallocate(0, o.Reserve))
		t.Skip("the file system does not preallocate")
	}
	require.NoError(t, l.SyncTo(cut(t, l)))
	require.NoError(t, l.PrepareCut())
	require.Equal(t, []bool{false, true, true}, []bool{reserved(1), reserved(2), reserved(3)})
	require.NoError(t, l.Close())
	require.Equal(t, []bool{false, false}, []bool{reserved(2), reserved(3)})
}
