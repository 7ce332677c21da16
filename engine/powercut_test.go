package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// state is what two databases hold. A value that starts with "!" has a deadline.
type state [2]map[string]string

func (s state) clone() state { return state{maps.Clone(s[0]), maps.Clone(s[1])} }

const farAway = 1_000_000 // seconds

// mutate makes one random change to the model, and returns the command that does the same.
func (s *state) mutate(random *rand.Rand, db, step int) []any {
	k, other, value := key(random.IntN(12)), key(random.IntN(12)), strconv.Itoa(step)
	old, exists := s[db][k]
	switch op := random.IntN(40); {
	case op == 0:
		s[db] = map[string]string{}
		return []any{"FLUSHDB"}
	case op == 1:
		s[0], s[1] = s[1], s[0]
		return []any{"SWAPDB", 0, 1}
	case op < 8:
		delete(s[db], k)
		return []any{"DEL", k}
	case op < 14 && exists:
		delete(s[db], k)
		s[db][other] = old
		return []any{"RENAME", k, other}
	case op < 16 && exists && k != other:
		s[db][other] = old
		return []any{"COPY", k, other, "REPLACE"}
	case op < 23: // shows a command that is replayed twice
		s[db][k] += "+"
		return []any{"APPEND", k, "+"}
	case op < 27:
		s[db][k] = "!" + value
		return []any{"SET", k, "!" + value, "EX", farAway}
	case op < 30:
		s[db][k], s[db][other] = value, value
		return []any{"MSET", k, value, other, value}
	}
	// Long enough for a write to span several blocks, and mostly for the value to have pages.
	s[db][k] = fmt.Sprintf("%0*d", min(5000+random.IntN(4)*70_000, 75_000), step)
	return []any{"SET", k, s[db][k]}
}

// readState also checks the counts.
func readState(t *testing.T, c *servertest.Client) (s state) {
	for db := range s {
		s[db] = map[string]string{}
		require.Equal(t, ok, c.Do("SELECT", db))
		volatile := 0
		for _, k := range bulks(c.Do("KEYS", "*")) {
			s[db][k] = bulks(c.Do("GET", k))[0]
			require.Equal(t, s[db][k][0] == '!', c.Do("TTL", k) != integer(-1))
			if s[db][k][0] == '!' {
				volatile++
			}
		}
		require.Equal(t, integer(len(s[db])), c.Do("DBSIZE"))
		if len(s[db]) > 0 {
			require.Contains(t, c.Info(fmt.Sprint("db", db)), keyspace(len(s[db]), volatile))
		}
	}
	return s
}

// crash is a disk as a power cut would leave it, and the range of the history that it may hold.
type crash struct {
	disk        *vfs.MemFS
	before      string
	first, last int
}

func TestPowerCutAtEveryWrite(t *testing.T) {
	servertest.AboutVolume(t)
	for seed, mode := range []string{"always", "everysec"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			history, crashes := recordCrashes(t, mode, uint64(seed))
			require.Greater(t, len(crashes), 300)
			for i, crash := range crashes {
				if !t.Run(fmt.Sprint(i, " ", crash.before), func(t *testing.T) { checkCrash(t, crash, history, i%16 == 0) }) {
					return
				}
			}
		})
	}
}

// guardedLinks keeps Link apart from CrashClone. MemFS.Link takes its read lock twice, and
// deadlocks if a clone asks for the write lock in between.
type guardedLinks struct {
	vfs.FS
	cloning *sync.Mutex
}

func (g guardedLinks) Link(from, to string) error {
	g.cloning.Lock()
	defer g.cloning.Unlock()
	return g.FS.Link(from, to)
}

// recordCrashes runs a workload with checkpoints and restarts, and cuts the power, on a
// copy of the disk, before each operation that changes it.
func recordCrashes(t *testing.T, mode string, seed uint64) (history []state, crashes []crash) {
	const steps = 120
	disk := vfs.NewCrashableMem()
	var sent, promised atomic.Int64
	var mu sync.Mutex
	chance := rand.New(rand.NewPCG(seed, 1))
	files := errorfs.Wrap(guardedLinks{disk, &mu}, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose {
			mu.Lock()
			defer mu.Unlock()
			first := int(promised.Load())
			clone := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: chance.IntN(3) * 50, RNG: chance})
			crashes = append(crashes, crash{clone, fmt.Sprint(op.Kind, " ", disk.PathBase(op.Path)), first, int(sent.Load())})
		}
		return nil
	}))

	s := servertest.StartWith(t, server.Options{FS: files}, "--dir", "/data", "--maxmemory", "16mb", "--appendfsync", mode)
	c, random := s.Dial(), rand.New(rand.NewPCG(seed, 2))
	model := state{{}, {}}
	history = append(history, model.clone())
	for step := 1; step <= steps; step++ {
		db := random.IntN(2)
		command := model.mutate(random, db, step)
		history = append(history, model.clone())
		sent.Store(int64(step))
		require.NotEqual(t, byte('-'), c.Pipeline([][]any{{"SELECT", db}, command})[1][0])
		switch {
		case step%50 == 0:
			s.Restart()
			c = s.Dial()
		case step%12 == 0:
			require.Equal(t, byte(':'), c.Do("TIER", "DEMOTEALL")[0])
			if step == 96 { // the power may fail while pages are being reclaimed, too
				servertest.WaitFor(t, "reclaiming", func() bool { return c.InfoInt("tier_pages_reclaimed") > 0 })
			}
		case mode != "always":
			continue
		}
		promised.Store(int64(step))
	}
	s.Stop()
	return history, crashes
}

func checkCrash(t *testing.T, crash crash, history []state, thorough bool) {
	var clock clock
	s := servertest.StartWith(t, server.Options{FS: crash.disk, Now: clock.now, Logger: quiet}, "--dir", "/data", "--maxmemory", "16mb", "--hz", "500")
	got := readState(t, s.Dial())
	require.True(t, slices.ContainsFunc(history[crash.first:crash.last+1], func(want state) bool {
		return maps.Equal(want[0], got[0]) && maps.Equal(want[1], got[1])
	}), "the data is not that after any of the steps %d to %d: %.20q", crash.first, crash.last, got)
	requireSoundPages(t, s.Dial())
	if !thorough {
		return
	}

	// The recovered store goes on working, and its expiry index is whole.
	demoteAll(t, s.Dial())
	s.Restart()
	c := s.Dial()
	clock.skip(2 * farAway * time.Second)
	for db := range got {
		maps.DeleteFunc(got[db], func(_, value string) bool { return value[0] == '!' })
		require.Equal(t, ok, c.Do("SELECT", db))
		servertest.WaitFor(t, "expiry", func() bool { return c.Do("DBSIZE") == integer(len(got[db])) })
	}
	require.Equal(t, got, readState(t, c))
	requireSoundPages(t, c)
}
