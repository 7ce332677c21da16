package aof

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// shortFS writes half of the bytes and fails, while full is set.
type shortFS struct {
	vfs.FS
	full atomic.Bool
}

type shortFile struct {
	vfs.File
	full *atomic.Bool
}

func (fs *shortFS) OpenReadWrite(name string, c vfs.DiskWriteCategory, o ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.OpenReadWrite(name, c, o...)
	return shortFile{file, &fs.full}, err
}

func (f shortFile) WriteAt(p []byte, offset int64) (int, error) {
	if !f.full.Load() {
		return f.File.WriteAt(p, offset)
	}
	n, _ := f.File.WriteAt(p[:len(p)/2], offset)
	return n, syscall.ENOSPC
}

func TestFailedWriteIsRetriedInPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := &shortFS{FS: vfs.NewMem()}
		o := options(fs)
		l := create(t, o)
		written, first := appendSet(l, 0, "a", "1")
		require.NoError(t, l.Wait(written))

		fs.full.Store(true)
		ticket, second := appendSet(l, 1, "b", strings.Repeat("2", 2000))
		require.ErrorIs(t, l.Wait(ticket), syscall.ENOSPC)
		require.ErrorIs(t, l.Err(), syscall.ENOSPC)
		require.NoError(t, l.Wait(written))
		next := cut(t, l)
		ticket, third := appendSet(l, 1, "c", "3")
		pass(2 * syncInterval)
		require.ErrorIs(t, l.Wait(ticket), syscall.ENOSPC)
		require.ErrorIs(t, l.SyncTo(next), syscall.ENOSPC)
		require.ErrorIs(t, l.Trim(next), syscall.ENOSPC)
		require.Equal(t, []string{first}, readAll(t, snapshot(t, o).inMemory(t), Position{}))

		fs.full.Store(false)
		pass(flushInterval)
		require.NoError(t, l.Err())
		require.Equal(t, []string{first, second, third}, readAll(t, snapshot(t, o).inMemory(t), Position{}))

		fs.full.Store(true)
		appendSet(l, 0, "d", "4")
		require.ErrorIs(t, l.Close(), syscall.ENOSPC)
	})
}

func TestFailedSyncIsSticky(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := newHookFS(vfs.NewMem())
				l := create(t, options(fs))
				l.SetSyncMode(mode)
				fs.fail(errorfs.OpFileSyncData, syscall.EIO)
				ticket, _ := appendSet(l, 0, "a", "1")
				next := cut(t, l)
				require.Equal(t, mode == SyncAlways, l.Wait(ticket) != nil)
				synctest.Wait()
				require.ErrorIs(t, l.Err(), syscall.EIO)

				fs.heal()
				pass(3 * syncInterval)
				require.Equal(t, mode == SyncAlways, l.Wait(ticket) != nil)
				for _, err := range []error{l.Err(), l.SyncTo(next), l.Trim(next), l.PrepareCut(), l.Close()} {
					require.ErrorIs(t, err, syscall.EIO)
				}
				require.Zero(t, l.Stats().Syncs)
			})
		})
	}
}

func TestFullDiskShowsBeforeAWriteFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := newHookFS(vfs.NewMem())
		o := options(fs)
		o.Reserve = 64 << 10
		l := create(t, o)
		fs.fail(errorfs.OpFilePreallocate, syscall.ENOSPC)
		for l.Err() == nil {
			commitSet(t, l, 0, "k", strings.Repeat("v", 1000))
			synctest.Wait()
			require.Less(t, l.Stats().Bytes, o.Reserve*2/3)
		}
		require.ErrorIs(t, l.Err(), syscall.ENOSPC)
		commitSet(t, l, 0, "admitted", "before")

		// A checkpoint is how space comes back, so it must still work.
		next := cut(t, l)
		require.NoError(t, l.Trim(next))
		pass(flushInterval)
		require.ErrorIs(t, l.Err(), syscall.ENOSPC)
		require.NoError(t, l.Close())

		l, _, err := reopen(o, next)
		require.NoError(t, err)
		defer l.Close()
		require.ErrorIs(t, l.Err(), syscall.ENOSPC)
		fs.heal()
		pass(flushInterval)
		require.NoError(t, l.Err())
	})
}

func TestPreallocationIsOptional(t *testing.T) {
	fs := newHookFS(vfs.NewMem())
	fs.fail(errorfs.OpFilePreallocate, syscall.EOPNOTSUPP)
	o := options(fs)
	o.Reserve = 1 << 20
	require.NoError(t, create(t, o).Err())
}

// Whichever operation of a cut and a trim fails, a retry works, unless it was
// the sync of the folder or of a segment; and nothing is lost either way.
func TestEachFolderOperationFails(t *testing.T) {
	for n, failed := int32(1), true; failed; n++ {
		synctest.Test(t, func(t *testing.T) {
			fs := newHookFS(vfs.NewMem())
			o := options(fs)
			l := create(t, o)
			all := []string{commitSet(t, l, 0, "a", "1")}
			var count atomic.Int32
			var sticky atomic.Bool
			fs.before(func(op errorfs.Op) error {
				if count.Add(1) != n {
					return nil
				}
				sticky.Store(op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSync && op.Path == o.Dir)
				return syscall.EIO
			})
			twice := func(step func() error) bool {
				if step() == nil {
					return true
				}
				err := step()
				require.Equal(t, sticky.Load(), err != nil, "operation %d: %v", n, err)
				return err == nil
			}
			var from Position
			if twice(l.PrepareCut) {
				next := l.Cut()
				_, rec := appendSet(l, 0, "b", "2")
				all = append(all, rec)
				if twice(func() error { return l.SyncTo(next) }) {
					from, all = next, all[1:]
					if twice(func() error { return l.Trim(next) }) {
						require.Len(t, snapshot(t, options(fs.Unwrap())), 2)
					}
				}
			}
			synctest.Wait()
			failed = count.Load() >= n
			fs.heal()
			require.Equal(t, sticky.Load(), l.Close() != nil, "operation %d", n)
			require.Equal(t, all, readAll(t, o, from))
		})
	}
}

// A read error must not pass for the end of the log.
func TestEachRecoveryOperationFails(t *testing.T) {
	sample := newSample(t, SyncNever)
	torn := sample.files.with(segmentName(1), func(b []byte) []byte { return b[:len(b)-1] })
	want := readAll(t, torn.inMemory(t), Position{})
	for n, failed := int32(1), true; failed; n++ {
		synctest.Test(t, func(t *testing.T) {
			o := torn.inMemory(t)
			fs := newHookFS(o.FS)
			var count atomic.Int32
			fs.before(func(errorfs.Op) error {
				if count.Add(1) == n {
					return syscall.EIO
				}
				return nil
			})
			l, _, err := reopen(options(fs), Position{})
			if failed = count.Load() >= n; failed {
				require.ErrorIs(t, err, syscall.EIO, "operation %d", n)
			} else {
				fs.heal()
				require.NoError(t, l.Close())
			}
			requireRecords(t, want, readAll(t, o, Position{}), n)
		})
	}
}
