package aof

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

// promises is what recovery owes at some moment, as counts of history's records.
type promises struct {
	created    bool
	checkpoint Position
	skipped    int // before the checkpoint
	durable    int // survive a power cut
	written    int // survive a kill
}

// crash is the disk after a power cut, and what must be on it.
type crash struct {
	fs *vfs.MemFS
	promises
	where string
}

// simulation runs a random workload, cuts the power before every operation
// that changes the disk, and recovers each result on the side.
type simulation struct {
	t       *testing.T
	rng     *rand.Rand
	mode    SyncMode
	fs      *vfs.MemFS
	log     *Log
	history []string
	ticket  uint64
	checked int

	mu sync.Mutex // the background's operations run hooks too
	promises
	cloneRNG *rand.Rand
	crashes  []crash
	killIn   int // the process dies at this operation from now; 0: never
	dead     bool
}

var (
	errKilled  = errors.New("killed")
	crashSeeds = flag.Uint64("crash-seeds", 2, "how many seeds to simulate in each sync mode")
)

func TestPowerCutAtEveryOperation(t *testing.T) {
	for name, mode := range modes {
		for seed := range *crashSeeds {
			t.Run(fmt.Sprint(name, " seed ", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := &simulation{
						t: t, mode: mode, fs: vfs.NewCrashableMem(),
						rng: rand.New(rand.NewPCG(seed, uint64(mode))), cloneRNG: rand.New(rand.NewPCG(seed, 99)),
					}
					s.run(120)
					require.Greater(t, s.checked, 300)
				})
			})
		}
	}
}

func (s *simulation) run(steps int) {
	defer s.stop()
	s.start()
	for range steps {
		err := s.step()
		if dead := s.settle(); dead {
			s.stop()
			s.start()
		} else {
			require.NoError(s.t, err)
		}
	}
}

func (s *simulation) step() error {
	switch n := s.rng.IntN(100); {
	case n < 55:
		for range 1 + s.rng.IntN(3) {
			s.append()
		}
		if s.rng.IntN(4) == 0 {
			return nil
		}
		return s.wait()
	case n < 60:
		return s.log.PrepareCut()
	case n < 78:
		return s.cut()
	case n < 84:
		pass(flushInterval)
		s.promise(func() { s.written = len(s.history) })
	case n < 87:
		pass(flushInterval + syncInterval)
		if s.mode != SyncNever {
			s.promise(func() { s.durable = len(s.history) })
		}
	case n < 93:
		s.promise(func() { s.killIn = 1 + s.rng.IntN(12) })
	case n < 97: // go on from a power cut, with another one or a kill in its recovery
		s.promise(func() { s.dead = true })
		s.stop()
		s.fs, s.written, s.killIn = s.clone(s.fs, 60), s.durable, s.rng.IntN(20)
		s.start()
	default:
		err := s.log.Close()
		if err == nil {
			s.promise(func() { s.durable = len(s.history) })
			s.start()
		}
		return err
	}
	return nil
}

func (s *simulation) append() {
	filler := []string{"v", "\x00", "\r\n#F "}[s.rng.IntN(3)]
	size := []int{10, 500, 9000}[s.rng.IntN(3)]
	var rec string
	s.ticket, rec = appendSet(s.log, s.rng.IntN(3), fmt.Sprint(s.rng.Uint32()), strings.Repeat(filler, s.rng.IntN(size)/len(filler)))
	s.history = append(s.history, rec)
}

func (s *simulation) wait() error {
	err := s.log.Wait(s.ticket)
	if err == nil {
		s.promise(func() {
			if s.written = len(s.history); s.mode == SyncAlways {
				s.durable = s.written
			}
		})
	}
	return err
}

func (s *simulation) cut() error {
	if err := s.log.PrepareCut(); err != nil {
		return err
	}
	at, n := s.log.Cut(), len(s.history)
	s.append()
	if s.rng.IntN(2) == 0 {
		return s.wait()
	}
	return s.takeCheckpoint(at, n)
}

func (s *simulation) takeCheckpoint(at Position, n int) error {
	if err := s.log.SyncTo(at); err != nil {
		return err
	}
	s.promise(func() { s.checkpoint, s.skipped, s.durable = at, n, max(s.durable, n) })
	if s.rng.IntN(3) == 0 {
		return nil
	}
	return s.log.Trim(at)
}

// promise changes the shared state, unless the process has died meanwhile.
func (s *simulation) promise(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dead {
		change()
	}
}

func (s *simulation) stop() {
	if s.log != nil {
		_ = s.log.Close()
	}
}

// start recovers, again and again if it is killed meanwhile.
func (s *simulation) start() {
	for {
		s.dead = false
		n, err := s.recover()
		if dead := s.settle(); !dead {
			require.NoError(s.t, err)
			require.GreaterOrEqual(s.t, n, max(s.written, s.durable))
			s.history = s.history[:n]
			s.promise(func() {
				if s.written = n; s.mode == SyncAlways {
					s.durable = n
				}
			})
			return
		}
		s.stop()
	}
}

func (s *simulation) recover() (n int, err error) {
	o := options(errorfs.Wrap(s.fs, errorfs.InjectorFunc(s.beforeOperation)))
	o.Reserve = 16 << 10
	if s.log, err = Open(o); errors.Is(err, ErrNoLog) && !s.created {
		s.log, err = Create(o, testID)
	}
	if err != nil {
		return 0, err
	}
	s.promise(func() { s.created = true })
	s.log.SetSyncMode(s.mode)
	n = s.skipped
	err = s.log.Replay(s.checkpoint, func(batch []Command, end Position) error {
		for _, c := range batch {
			require.True(s.t, s.history[n] == record(c.DB, c.Args...), "record %d differs", n)
			n++
		}
		if s.rng.IntN(5) == 0 {
			return s.takeCheckpoint(end, n)
		}
		return nil
	})
	return n, err
}

func (s *simulation) beforeOperation(op errorfs.Op) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dead && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
		for _, percent := range []int{0, 35, 80} {
			where := fmt.Sprintf("before %+v, keeping %d%%", op, percent)
			s.crashes = append(s.crashes, crash{s.clone(s.fs, percent), s.promises, where})
		}
		s.killIn--
		s.dead = s.killIn == 0
	}
	if s.dead {
		return errKilled
	}
	return nil
}

func (s *simulation) clone(fs *vfs.MemFS, percent int) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: s.cloneRNG})
}

// settle lets the background finish, and checks the crashes since the last call.
func (s *simulation) settle() (dead bool) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.crashes {
		s.check(c)
		s.checked++
	}
	s.crashes = nil
	return s.dead
}

// check requires a whole prefix with all that was promised, and that a write
// after recovery survives the next power cut and brings nothing dropped back.
func (s *simulation) check(c crash) {
	o := options(c.fs)
	l, got, err := reopen(o, c.checkpoint)
	if errors.Is(err, ErrNoLog) && !c.created {
		require.NoError(s.t, create(s.t, o).Close())
		return
	}
	require.NoError(s.t, err, c.where)
	defer l.Close()
	n := c.skipped + len(got)
	require.GreaterOrEqual(s.t, n, c.durable, c.where)
	requireRecords(s.t, s.history[c.skipped:min(n, len(s.history))], got, c.where)

	l.SetSyncMode(SyncAlways)
	want := append(slices.Clone(got), commitSet(s.t, l, 1, "after", "recovery"))
	requireRecords(s.t, want, readAll(s.t, options(s.clone(c.fs, 50)), c.checkpoint), c.where)
}

// The random run seldom tears several segments at once, so this does, and then
// cuts the power before each operation of the recovery.
func TestPowerCutWhileDroppingSeveralSegments(t *testing.T) {
	sample := newSample(t, SyncNever)
	want := sample.before(1, sectorSize)
	fs := vfs.NewCrashableMem()
	o := options(fs)
	require.NoError(t, create(t, o).Close())
	for name, content := range sample.files.with(segmentName(1), zero(sectorSize, 2*sectorSize)) {
		f := folder{fs, o.Dir}
		require.NoError(t, errors.Join(f.replace(f.path(name), tempSegment, strings.NewReader(string(content))), f.sync()))
	}
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{
			t: t, fs: fs, history: want, promises: promises{created: true, durable: len(want)},
			rng: rand.New(rand.NewPCG(1, 1)), cloneRNG: rand.New(rand.NewPCG(2, 2)),
		}
		defer s.stop()
		s.start()
		require.Greater(t, s.checked, 50)
	})
}

// A restart sees what a killed process left unsynced, such as a renamed
// manifest, and must not build promises on it.
func TestKillInPrepareCutThenPowerCut(t *testing.T) {
	for n, killed := int32(1), true; killed; n++ {
		disk := vfs.NewCrashableMem()
		fs := newHookFS(disk)
		l := create(t, options(fs))
		want := []string{commitSet(t, l, 0, "a", "1")}
		var count atomic.Int32
		fs.before(func(errorfs.Op) error {
			if count.Add(1) >= n {
				return errKilled
			}
			return nil
		})
		killed = l.PrepareCut() != nil
		_ = l.Close()

		l, _, err := reopen(options(disk), Position{})
		require.NoError(t, err)
		l.SetSyncMode(SyncAlways)
		cut(t, l)
		want = append(want, commitSet(t, l, 0, "b", "2"))
		require.Equal(t, want, readAll(t, options(disk.CrashClone(vfs.CrashCloneCfg{})), Position{}), "operation %d", n)
		require.NoError(t, l.Close())
	}
}
