package disktier

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// lookupOf spreads keys over three databases. Some hashes tie in rank, or altogether,
// across several blocks.
func lookupOf(n int) Lookup {
	l := Lookup{DB: DatabaseID(1 + n%3), Hash: rand.NewPCG(uint64(n), 0).Uint64(), Key: []byte(strconv.Itoa(n))}
	switch n % 50 {
	case 0:
		l.Hash = 1 << 63
	case 1:
		l.Hash = 1<<62 | l.Hash>>32
	}
	return l
}

func inDiskOrder(a, b int) int {
	x, y := lookupOf(a), lookupOf(b)
	return cmp.Or(cmp.Compare(x.DB, y.DB), cmp.Compare(x.Hash, y.Hash), slices.Compare(x.Key, y.Key))
}

// change commits random writes and deletes of the keys below n.
func change(t *testing.T, s *Store, model map[int]string, random *rand.Rand, n, count int) {
	keys := random.Perm(n)[:count]
	slices.SortFunc(keys, inDiskOrder)
	c := s.NewCheckpoint()
	for _, key := range keys {
		l, size := lookupOf(key), random.IntN(600)
		switch random.IntN(1000) {
		case 0:
			size = batchBytes + random.IntN(batchBytes)
		case 1, 2, 3:
			size = random.IntN(batchBytes)
		}
		if random.IntN(5) == 0 {
			delete(model, key)
			c.Delete(l.DB, l.Hash, l.Key)
			continue
		}
		value := make([]byte, size)
		for i := range size / 2 {
			value[i] = byte(random.Uint32())
		}
		model[key] = string(value)
		c.Put(l.DB, l.Hash, l.Key, Head{Value: value})
	}
	require.NoError(t, c.Commit())
}

func findAll(s *Store, model map[int]string, keys []int) error {
	lookups, got := make([]Lookup, len(keys)), map[int]string{}
	for i, key := range keys {
		lookups[i] = lookupOf(key)
	}
	if err := s.Find(lookups, func(i int, _ []byte, h Head) bool { got[i] = string(h.Value); return true }); err != nil {
		return err
	}
	for i, key := range keys {
		want, exists := model[key]
		if value, found := got[i]; !lookups[i].Answered || found != exists || value != want {
			return fmt.Errorf("key %d: answered %v, found %v, exists %v", key, lookups[i].Answered, found, exists)
		}
	}
	return nil
}

// Pebble compacts all the while, so look-ups meet every shape of levels, and tables that vanish.
func TestFindAgainstModel(t *testing.T) {
	const n = 12_000
	for name, o := range map[string]Options{
		"direct":                {DirectIO: true, SummaryLimit: 1 << 30},
		"buffered":              {SummaryLimit: 1 << 30},
		"room for some filters": {DirectIO: true, SummaryLimit: 25 << 10},
		"room for nothing":      {DirectIO: true},
	} {
		t.Run(name, func(t *testing.T) {
			o.FS, o.Dir, o.Logger = vfs.Default, t.TempDir(), quiet
			s, err := Open(o)
			require.NoError(t, err)
			defer s.Close()
			model, random := map[int]string{}, rand.New(rand.NewPCG(3, 3))
			for round := range 16 {
				change(t, s, model, random, n, 1+random.IntN(n/3))
				var group errgroup.Group
				if round%8 == 4 {
					group.Go(func() error { _, err := s.Compact(context.Background(), nil); return err })
				}
				for size := range 10 {
					keys := random.Perm(n + n/10)[:1<<size]
					if round%2 == 0 {
						slices.SortFunc(keys, inDiskOrder)
					}
					group.Go(func() error { return findAll(s, model, keys) })
				}
				require.NoError(t, group.Wait(), "round %d", round)
			}
			require.LessOrEqual(t, s.Shape().SummaryBytes, o.SummaryLimit)
		})
	}
}

func TestADamagedBlockIsAnErrorForItsKeysAlone(t *testing.T) {
	const n = 3000
	dir, model := t.TempDir(), map[int]string{}
	s := open(t, vfs.Default, dir)
	change(t, s, model, rand.New(rand.NewPCG(4, 4)), n, n)
	require.NoError(t, s.Close())
	tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
	require.NoError(t, err)
	contents, err := os.ReadFile(tables[0])
	require.NoError(t, err)
	contents[len(contents)/3] ^= 1
	require.NoError(t, os.WriteFile(tables[0], contents, 0o600))

	s = open(t, vfs.Default, dir)
	defer s.Close()
	failures := 0
	for key := range n {
		if err := findAll(s, model, []int{key}); err != nil {
			require.ErrorContains(t, err, "checksum mismatch")
			require.ErrorContains(t, err, tables[0])
			failures++
		}
	}
	require.Positive(t, failures)
	require.Less(t, failures, n/20)
}
