package disktier

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

var quiet = slog.New(slog.DiscardHandler)

func open(t *testing.T, files vfs.FS, dir string) *Store {
	t.Helper()
	s, err := Open(Options{FS: files, Dir: dir, DirectIO: true, CacheBytes: 1 << 20, Logger: quiet})
	require.NoError(t, err)
	return s
}

func get(t *testing.T, s *Store, db DatabaseID, hash uint64, key string) string {
	t.Helper()
	r, err := s.Reader()
	require.NoError(t, err)
	defer s.Release(r)
	h, found, err := r.Get(db, hash, []byte(key))
	require.NoError(t, err)
	if !found {
		return "absent"
	}
	return fmt.Sprintf("%d %d %s", h.Kind, h.ExpireAt, h.Value)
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
		require.Equal(t, db == 1, get(t, s, DatabaseID(db), 1, "k") == "absent")
		due, err := s.Deadlines(make([]Deadline, 0, 8), DatabaseID(db), Deadline{At: 1}, 3)
		require.NoError(t, err)
		require.Equal(t, want, due)
	}
}

func TestConcurrentReadsOfAnySizeAndPlace(t *testing.T) {
	contents := make([]byte, 1<<20+123)
	_, _ = rand.NewChaCha8([32]byte{}).Read(contents)
	path := filepath.Join(t.TempDir(), "table")
	require.NoError(t, os.WriteFile(path, contents, 0o600))
	files := newFileSystem(vfs.Default, true, quiet)
	defer files.close()

	var group errgroup.Group
	for seed := range uint64(200) {
		f, err := files.Open(path, []vfs.OpenOption{vfs.RandomReadsOption, vfs.RandomReadsOption, vfs.SequentialReadsOption}[seed%3])
		require.NoError(t, err)
		group.Go(func() error {
			defer f.Close()
			random := rand.New(rand.NewPCG(seed, 0))
			for range 30 {
				offset, p := random.IntN(len(contents)), make([]byte, 1+random.IntN(1<<random.IntN(19)))
				n, err := f.ReadAt(p, int64(offset))
				if !bytes.Equal(p[:n], contents[offset:min(offset+len(p), len(contents))]) || (err == nil) != (n == len(p)) {
					return fmt.Errorf("reading %d bytes at %d gave %d: %w", len(p), offset, n, err)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}
