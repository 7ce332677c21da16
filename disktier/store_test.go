package disktier

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

var quiet = slog.New(slog.DiscardHandler)

func open(t *testing.T, files vfs.FS, dir string) *Store {
	t.Helper()
	s, err := Open(Options{FS: files, Dir: dir, DirectIO: true, SummaryLimit: 1 << 20, Logger: quiet})
	require.NoError(t, err)
	return s
}

func get(t *testing.T, s *Store, db DatabaseID, hash uint64, key string) string {
	t.Helper()
	answer := "absent"
	lookups := []Lookup{{DB: db, Hash: hash, Key: []byte(key)}}
	require.NoError(t, s.Find(lookups, func(_ int, _ []byte, h Head) bool {
		answer = fmt.Sprintf("%d %d %s", h.Kind, h.ExpireAt, h.Value)
		return true
	}))
	require.True(t, lookups[0].Answered)
	return answer
}

func TestKeysThatShareAHashStayApart(t *testing.T) {
	files := vfs.NewMem()
	s := open(t, files, "tier")
	keys := []string{"", "a", "a\x00", "b"}
	c := s.NewCheckpoint()
	for _, hash := range []uint64{0, 7, math.MaxUint64} {
		for i, key := range keys {
			c.Put(1, hash, []byte(key), Head{Kind: uint8(i), ExpireAt: int64(i), Value: []byte("old")})
		}
	}
	require.NoError(t, c.Commit())
	c = s.NewCheckpoint()
	c.Put(1, 7, []byte(""), Head{Value: []byte("new")})
	c.Delete(1, 7, []byte("a"))
	require.NoError(t, c.Commit())

	for range 2 {
		require.Equal(t, "0 0 new", get(t, s, 1, 7, ""))
		require.Equal(t, "absent", get(t, s, 1, 7, "a"))
		require.Equal(t, "2 2 old", get(t, s, 1, 7, "a\x00"))
		require.Equal(t, "1 1 old", get(t, s, 1, math.MaxUint64, "a"))
		require.Equal(t, "absent", get(t, s, 2, 7, "b"))
		cursor, err := s.Cursor(1)
		require.NoError(t, err)
		var seen []string
		for ok := cursor.Seek(7); ok && cursor.Hash == 7; ok = cursor.Next() {
			seen = append(seen, string(cursor.Key))
		}
		cursor.Close()
		require.Equal(t, []string{"", "a\x00", "b"}, seen)

		next, err := s.Compact(context.Background(), nil)
		require.NoError(t, err)
		require.Nil(t, next)
		require.Zero(t, s.Shape().UpperBytes)
		require.NoError(t, s.Close())
		s = open(t, files, "tier")
	}
	require.NoError(t, s.Close())
}

func TestDropAndDeadlines(t *testing.T) {
	s := open(t, vfs.NewMem(), "tier")
	defer s.Close()
	c := s.NewCheckpoint()
	for db := range DatabaseID(3) {
		c.Put(db, 1, []byte("k"), Head{Value: []byte("v")})
	}
	c.Describe([]byte("first"))
	for db := range DatabaseID(3) {
		for at := range int64(4) {
			c.AddDeadline(db, Deadline{At: at, Hash: 9})
		}
	}
	require.NoError(t, c.Commit())

	c = s.NewCheckpoint()
	c.DropHeads(1)
	c.Describe([]byte("second"))
	c.DropDeadlines(1)
	c.RemoveDeadline(2, Deadline{At: 2, Hash: 9})
	require.NoError(t, c.Commit())

	c = s.NewCheckpoint()
	c.DropHeads(0)
	c.Describe([]byte("abandoned"))
	c.Fail(io.ErrShortWrite)
	require.ErrorIs(t, c.Commit(), io.ErrShortWrite)

	description, err := s.Description()
	require.NoError(t, err)
	require.Equal(t, "second", string(description))
	for db, want := range [][]Deadline{{{1, 9}, {2, 9}}, {}, {{1, 9}}} {
		cursor, err := s.Cursor(DatabaseID(db))
		require.NoError(t, err)
		require.Equal(t, db != 1, cursor.Seek(0))
		cursor.Close()
		due, err := s.Deadlines(make([]Deadline, 0, 8), DatabaseID(db), Deadline{At: 1}, 3)
		require.NoError(t, err)
		require.Equal(t, want, due)
	}
}

// heldCompactions makes each compaction wait until release is closed.
type heldCompactions struct {
	vfs.FS
	release chan struct{}
}

func (fs heldCompactions) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == compactionCategory {
		<-fs.release
	}
	return fs.FS.Create(name, category)
}

func TestTablesThatFormAStaircaseAreNoBacklog(t *testing.T) {
	s := open(t, vfs.NewMem(), "tier")
	defer s.Close()
	for i := range uint64(2 * stopAtSublevels) {
		c := s.NewCheckpoint()
		c.Put(1, i, []byte("k"), Head{})
		c.Put(1, i+1, []byte("k"), Head{})
		require.NoError(t, c.Commit())
	}
	require.Zero(t, s.Shape().Backlog())
}

func TestOpenLeavesADueCompactionForLater(t *testing.T) {
	disk := vfs.NewCrashableMem()
	require.NoError(t, disk.MkdirAll("tier", 0o700))
	require.NoError(t, SyncDir(disk, "/"))
	files := heldCompactions{disk, make(chan struct{})}
	s := open(t, files, "tier")
	for i := range slowAtSublevels {
		c := s.NewCheckpoint()
		c.Put(1, 1, []byte("k"), Head{Value: fmt.Append(nil, i)})
		require.NoError(t, c.Commit())
	}
	crashed := heldCompactions{disk.CrashClone(vfs.CrashCloneCfg{}), make(chan struct{})}
	close(files.release)
	require.NoError(t, s.Close())

	s = open(t, crashed, "tier") // hangs if it waits for the compaction
	defer s.Close()
	sublevels := s.Shape().Sublevels
	close(crashed.release)
	require.GreaterOrEqual(t, sublevels, compactAtSublevels)
	require.Eventually(t, func() bool { return s.Shape().Sublevels < compactAtSublevels }, 20*time.Second, time.Millisecond)
	require.NoError(t, s.Err())
	require.Equal(t, fmt.Sprint("0 0 ", slowAtSublevels-1), get(t, s, 1, 1, "k"))
}
