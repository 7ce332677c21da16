package memtier

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func testHash(key []byte) uint64 {
	h := fnv.New64a()
	h.Write(key)
	return rand.NewPCG(h.Sum64(), 1).Uint64()
}

// collidingHash gives a few hundred values, so that runs are long and reach the table's tail.
func collidingHash(key []byte) uint64 { return testHash(key) | 0xf00f_ffff_ffff_ffff }

type fixture struct {
	pool  *Pool
	shard *Shard
	index Index
}

func newFixture(t testing.TB, limit int64, policy string, hash func([]byte) uint64) *fixture {
	f := &fixture{pool: NewPool(limit)}
	t.Cleanup(f.pool.Close)
	f.shard = NewShard(f.pool, 0, hash, 1)
	p, err := NewPolicy(policy, 5, 10, 1)
	require.NoError(t, err)
	f.shard.SetPolicy(&p)
	f.index.Init(f.shard)
	return f
}

func toEnd(step func(Cursor) Cursor) {
	for at := Cursor(0); at != End; {
		at = step(at)
	}
}

type version struct {
	value    string
	expireAt int64
}

// The model is what a caller sees through both tiers. The "disk" gets only what
// frozen walks show, so it proves that they show the data at the cut.
func TestAgainstModel(t *testing.T) {
	for name, hash := range map[string]func([]byte) uint64{"spread": testHash, "colliding": collidingHash} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(7, 7))
			f := newFixture(t, 1<<20, "noeviction", hash)
			x := &f.index
			model, disk := map[string]version{}, map[string]version{}
			var atCut map[string]version
			for step := range 120_000 {
				key := fmt.Appendf(nil, "key:%d", random.IntN(6000))
				h, now := hash(key), Clock(step/100)
				want, exists := model[string(key)]
				onDisk, isOnDisk := disk[string(key)]
				var e Entry
				if x.Find(h, key, &e) {
					require.Equal(t, exists, !e.Tombstone())
					require.True(t, want == version{string(e.Value), e.ExpireAt}, "step %d", step)
				} else {
					require.True(t, exists == isOnDisk && want == onDisk, "step %d: a dirty record was lost", step)
				}

				switch op := random.IntN(10); {
				case op < 5:
					size := []int{8, 100, 100, 130, 700}[random.IntN(5)]
					if random.IntN(100) == 0 {
						size = 7000 + random.IntN(30000)
					}
					r := Record{Key: key, Value: bytes.Repeat([]byte{byte(step)}, size), ExpireAt: int64(random.IntN(2) * step)}
					origin := OriginAbsent
					if isOnDisk {
						origin = OriginOnDisk
					}
					x.Put(h, &e, &r, origin, now)
					model[string(key)] = version{string(r.Value), r.ExpireAt}
				case op < 7 && exists:
					x.Delete(h, &e, key, now)
					delete(model, string(key))
				case !e.Found() && exists:
					x.Promote(h, &Record{Key: key, Value: []byte(want.value), ExpireAt: want.expireAt}, now)
				}
				f.shard.Trim(now)

				switch step % 3000 {
				case 1000:
					f.shard.Freeze()
					atCut = maps.Clone(model)
				case 2500:
					var last uint64
					toEnd(func(at Cursor) Cursor {
						return x.Walk(at, Frozen, func(e *Entry) bool {
							order := hash(e.Key) >> fragmentShift
							require.GreaterOrEqual(t, order, last)
							last = order
							if disk[string(e.Key)] = (version{string(e.Value), e.ExpireAt}); e.Tombstone() {
								delete(disk, string(e.Key))
							}
							return random.IntN(10) > 0
						})
					})
					require.True(t, maps.Equal(atCut, disk), "step %d", step)
					toEnd(x.Clean)
					f.shard.Tidy()
				}
			}
			require.NotZero(t, f.shard.Stats().Demotions)
			toEnd(x.Drop)
			require.Equal(t, Stats{Demotions: f.shard.demotions}, f.shard.Stats())
			require.Zero(t, f.pool.Used())
		})
	}
}

func (f *fixture) promote(key string, size int, expireAt int64, now Clock) {
	f.index.Promote(testHash([]byte(key)), &Record{Key: []byte(key), Value: make([]byte, size), ExpireAt: expireAt}, now)
	f.shard.Trim(now)
}

func (f *fixture) touch(key string, now Clock) bool {
	var e Entry
	if f.index.Find(testHash([]byte(key)), []byte(key), &e) {
		f.shard.Touch(&e, now)
	}
	return e.Found()
}

func TestMemoryServesAnyValueSizeAndGoesBack(t *testing.T) {
	const limit = 4 << 20
	f := newFixture(t, limit, "allkeys-lru", testHash)
	now := Clock(0)
	for _, size := range []int{40, 3000, 200, 20_000, 100} {
		for i := range 3 * limit / size {
			now++
			f.promote(fmt.Sprint(size, ":", i), size, 0, now)
			require.LessOrEqual(t, f.pool.Used(), int64(limit+segmentSize))
		}
		require.Greater(t, f.index.Live()*(size+32), limit*3/4, "size %d", size)
	}
	f.pool.SetLimit(limit / 8)
	require.True(t, f.shard.Shrink(limit, now))
	require.LessOrEqual(t, f.pool.Used(), int64(limit/8))
}

// A scan or a warm-up brings keys in the index's own order.
func TestKeysInOrderOfHashMakeNoLongRun(t *testing.T) {
	const n = 200_000
	f := newFixture(t, 1<<30, "noeviction", testHash)
	keys := make([]string, n)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	// The first tenth stays in random order, so that the rest has to get past it.
	slices.SortFunc(keys[n/10:], func(a, b string) int { return cmp.Compare(testHash([]byte(a)), testHash([]byte(b))) })
	for _, key := range keys {
		f.promote(key, 1, 0, 0)
	}
	for _, l := range f.index.leaves() {
		require.Less(t, l.entries, 2*maxLeafEntries)
	}
	for _, key := range keys {
		require.True(t, f.touch(key, 0))
	}
	for f.index.Live() > 100 {
		f.shard.demoteSome(0)
	}
	require.Len(t, f.index.leaves(), 1)
}
