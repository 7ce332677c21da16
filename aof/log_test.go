package aof

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var modes = map[string]SyncMode{"always": SyncAlways, "everysec": SyncEverySecond, "never": SyncNever}

// The bytes of format version 1, as docs/log-format.md shows them.
func TestFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := options(vfs.NewMem())
		l := create(t, o)
		l.SetSyncMode(SyncAlways)
		commitSet(t, l, 0, "a", "1")
		commitSet(t, l, 2, "b", "2")
		require.NoError(t, l.Close())
		files := snapshot(t, o)
		require.Equal(t, "#terrace-log 1 store 7e44ace1000000000000000000000001\n"+
			"file appendonly.aof.1.incr.aof seq 1 type i\n", string(files[manifestName]))
		require.Equal(t, "#terrace-log 1 store 7e44ace1000000000000000000000001 segment 1 previous 0 0c6188c2\r\n"+
			"#F 42 0 0 ce4dffa7 0 34b2e215\r\n#TS:1700000000\r\n"+
			"*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n1\r\n"+
			"#F 32 0 b6 b0510fa9 0 9b774ecd\r\n"+
			"*2\r\n$6\r\nSELECT\r\n$1\r\n2\r\n*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$1\r\n2\r\n", string(files[segmentName(1)]))
	})
}

func TestCutTrimAndReopen(t *testing.T) {
	o := diskOptions(t)
	_, err := Open(o)
	require.ErrorIs(t, err, ErrNoLog)
	l := create(t, o)
	info, err := os.Stat(o.Dir)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	require.NoError(t, l.Wait(0))

	all := []string{commitSet(t, l, 3, "a", "")}
	require.NoError(t, l.PrepareCut())
	second := cut(t, l)
	third := cut(t, l)
	require.Equal(t, []Position{{Segment: 2}, {Segment: 3}}, []Position{second, third})
	_, unwaited := appendSet(l, 3, "b", "\r\n#F 1\r\n")
	all = append(all, unwaited)
	require.NoError(t, l.PrepareCut())
	require.NoError(t, l.Close())
	require.Error(t, l.Err())
	require.Error(t, l.Wait(l.Append(0, []byte("PING"))))

	_, err = Create(o, ID{})
	require.ErrorContains(t, err, "already holds a log")
	require.Equal(t, all[1:], readAll(t, o, second))
	l, got, err := reopen(o, Position{})
	require.NoError(t, err)
	require.Equal(t, all, got)
	require.Equal(t, testID, l.ID())
	require.Error(t, l.Replay(Position{}, nil))

	require.NoError(t, l.Trim(Position{Segment: 1, Offset: 10}))
	require.True(t, l.Complete())
	require.NoError(t, l.Trim(third))
	require.False(t, l.Complete())
	require.ErrorContains(t, l.Trim(Position{Segment: 9}), "past the end")
	require.Equal(t, Position{Segment: 4}, cut(t, l))
	all = append(all, commitSet(t, l, 0, "c", "3"))
	stats := l.Stats()
	require.NoError(t, l.Close())

	files := snapshot(t, o)
	require.Len(t, files, 3)
	require.Contains(t, string(files[manifestName]), "\nfile tier seq 1 type t\n")
	require.Equal(t, 2, stats.Segments)
	require.EqualValues(t, len(files[segmentName(3)])+len(files[segmentName(4)]), stats.Bytes)
	require.Zero(t, stats.Buffered)
	require.Equal(t, all[1:], readAll(t, o, third))
	require.Contains(t, refusal(t, o, Position{}), "starts at segment 3")
	require.Contains(t, refusal(t, o, Position{Segment: 5}), "past the end")
	require.Contains(t, refusal(t, o, Position{Segment: 4, Offset: 1 << 20}), "past the end")
}

// A checkpoint may be taken after any batch, also while the replay goes on.
func TestReplayResumesAfterEveryBatch(t *testing.T) {
	o := diskOptions(t)
	l := create(t, o)
	rng := rand.New(rand.NewPCG(1, 1))
	var all []string
	for i := range 3000 {
		size := rng.IntN(2000)
		if i%700 == 0 {
			cut(t, l)
			size = chunkSize + rng.IntN(3*chunkSize)
		}
		_, rec := appendSet(l, i/500, fmt.Sprint(i), strings.Repeat("v", size))
		all = append(all, rec)
	}
	require.NoError(t, l.Close())
	whole := snapshot(t, o)

	l, err := Open(o)
	require.NoError(t, err)
	resume := map[Position]int{}
	var last Position
	var beside sync.WaitGroup
	n := 0
	require.NoError(t, l.Replay(Position{}, func(batch []Command, end Position) error {
		n += len(batch)
		resume[end], last = n, end
		assert.Less(t, len(batch), 700)
		if len(resume)%2 == 0 {
			return l.Trim(end)
		}
		beside.Go(func() { assert.NoError(t, errors.Join(l.SyncTo(end), l.Trim(end))) })
		return nil
	}))
	beside.Wait()
	require.Equal(t, 1, l.Stats().Segments)
	require.NoError(t, l.Close())
	require.Empty(t, readAll(t, o, last))

	require.Greater(t, len(resume), 10)
	o = whole.inMemory(t)
	for from, n := range resume {
		requireRecords(t, all[n:], readAll(t, o, from), from)
	}
}

func TestLongTransactionIsReplayedInParts(t *testing.T) {
	o := diskOptions(t)
	l, want := create(t, o), []string{"0 MULTI"}
	var transaction Transaction
	for i := range maxBatchArgs {
		db, args := i/50_000, [][]byte{[]byte("INCR"), fmt.Append(nil, i)}
		l.Add(&transaction, db, args)
		want = append(want, record(db, args...))
	}
	l.Commit(&transaction)
	require.NoError(t, l.Close())

	l, err := Open(o)
	require.NoError(t, err)
	var got []string
	require.NoError(t, l.Replay(Position{}, func(batch []Command, end Position) error {
		for _, c := range batch {
			got = append(got, record(c.DB, c.Args...))
		}
		assert.Less(t, len(batch), maxBatchArgs)
		assert.Equal(t, len(got) <= len(want), end == Position{}, "only the last part has a position")
		return nil
	}))
	require.NoError(t, l.Close())
	requireRecords(t, append(want, "2 EXEC"), got)
}

func TestFailedApplyLeavesTheLogAlone(t *testing.T) {
	o := diskOptions(t)
	l := create(t, o)
	commitSet(t, l, 0, "a", "1")
	cut(t, l)
	commitSet(t, l, 0, "b", "2")
	require.NoError(t, l.Close())
	before := snapshot(t, o)

	l, err := Open(o)
	require.NoError(t, err)
	require.ErrorIs(t, l.Replay(Position{}, func([]Command, Position) error { return assert.AnError }), assert.AnError)
	require.Error(t, l.PrepareCut())
	require.NoError(t, l.Close())
	require.Equal(t, before, snapshot(t, o))
}

func TestConcurrentCommits(t *testing.T) {
	const writers, each = 16, 150
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			o := diskOptions(t)
			o.Reserve = 64 << 10
			l := create(t, o)
			l.SetSyncMode(mode)
			var byTicket sync.Map
			var group sync.WaitGroup
			for w := range writers {
				group.Go(func() {
					for i := range each {
						value := "v"
						if i == 5*w {
							value = strings.Repeat("v", chunkSize)
						}
						ticket, rec := appendSet(l, w%3, fmt.Sprint(w, ":", i), value)
						byTicket.Store(ticket, rec)
						assert.NoError(t, l.Wait(ticket))
						if w == 0 && i%20 == 0 {
							assert.NoError(t, l.PrepareCut())
							assert.NoError(t, l.SyncTo(l.Cut()))
						}
					}
				})
			}
			group.Wait()
			var want []string
			for ticket := range l.queue.lastTicket() + 1 {
				if rec, ok := byTicket.Load(ticket); ok {
					want = append(want, rec.(string))
				}
			}
			require.Len(t, want, writers*each)
			// The copy is what a kill would leave.
			requireRecords(t, want, readAll(t, snapshot(t, o).inMemory(t), Position{}))
		})
	}
}

// stall blocks the operations that match until the returned function is called.
func stall(fs *hookFS, kinds ...errorfs.OpKind) (release func()) {
	released := make(chan struct{})
	fs.before(func(op errorfs.Op) error {
		if slices.Contains(kinds, op.Kind) {
			<-released
		}
		return nil
	})
	return func() { close(released) }
}

func TestWaitersShareOneWriteAndOneSync(t *testing.T) {
	for name, slow := range map[string]errorfs.OpKind{"write": errorfs.OpFileWriteAt, "sync": errorfs.OpFileSyncData} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := newHookFS(vfs.NewMem())
				l := create(t, options(fs))
				count := func() uint64 { return l.Stats().Writes }
				if slow == errorfs.OpFileSyncData {
					l.SetSyncMode(SyncAlways)
					count = func() uint64 { return l.Stats().Syncs }
				}
				release := stall(fs, slow)
				returned := make(chan struct{}, 50)
				for range cap(returned) {
					go func() {
						assert.NoError(t, l.Wait(l.Append(0, []byte("PING"))))
						returned <- struct{}{}
					}()
					synctest.Wait()
				}
				require.Empty(t, returned)
				release()
				synctest.Wait()
				require.Len(t, returned, cap(returned))
				require.EqualValues(t, 2, count(), "one for the first waiter, one for all the others")
			})
		})
	}
}

// If a commit waited for any of these, the bubble would deadlock.
func TestSlowChoresDoNotDelayCommits(t *testing.T) {
	for name, slow := range map[string]errorfs.OpKind{
		"fsync": errorfs.OpFileSyncData, "preallocation": errorfs.OpFilePreallocate,
		"manifest": errorfs.OpRename, "delete": errorfs.OpRemove,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := newHookFS(vfs.NewMem())
				o := options(fs)
				o.Reserve = 4096
				l := create(t, o)
				second := cut(t, l)
				require.NoError(t, l.SyncTo(second))
				require.NoError(t, l.PrepareCut())
				synctest.Wait()

				release := stall(fs, slow)
				var trim sync.WaitGroup
				trim.Go(func() { assert.NoError(t, l.Trim(second)) })
				synctest.Wait()
				l.Cut()
				for range 5 {
					commitSet(t, l, 0, "k", strings.Repeat("v", 3000))
					time.Sleep(syncInterval)
				}
				require.NoError(t, l.Err())
				require.Zero(t, l.Stats().Buffered)
				release()
				trim.Wait()
			})
		})
	}
}

func TestBackgroundWritesAndSyncs(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := vfs.NewCrashableMem()
				l := create(t, options(fs))
				l.SetSyncMode(mode)
				_, rec := appendSet(l, 0, "k", "v")
				require.Positive(t, l.Stats().Buffered)
				time.Sleep(flushInterval)
				synctest.Wait()
				require.Equal(t, []string{rec}, readAll(t, snapshot(t, options(fs)).inMemory(t), Position{}))

				time.Sleep(syncInterval)
				synctest.Wait()
				durable := readAll(t, options(fs.CrashClone(vfs.CrashCloneCfg{})), Position{})
				require.Equal(t, mode != SyncNever, len(durable) == 1)
			})
		})
	}
}

func TestRestartSyncsTheTailOnlyUnderSyncAlways(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := options(vfs.NewMem())
		commitSet(t, create(t, o), 0, "k", "v")
		for name, mode := range modes {
			l, err := Open(snapshot(t, o).inMemory(t))
			require.NoError(t, err)
			l.SetSyncMode(mode)
			require.NoError(t, l.Replay(Position{}, func([]Command, Position) error { return nil }))
			require.Equal(t, mode == SyncAlways, l.Stats().Syncs > 0, name)
			require.NoError(t, l.Close())
		}
	})
}

func TestBuffersShrink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := create(t, diskOptions(t))
		spare := func() int {
			synctest.Wait()
			l.queue.mu.Lock()
			defer l.queue.mu.Unlock()
			return len(l.queue.spare) * chunkSize
		}
		commitSet(t, l, 0, "k", strings.Repeat("v", 4*chunkSize))
		require.LessOrEqual(t, spare(), chunkSize)
		var last uint64
		for range 4 * maxSpare {
			last = l.Append(0, []byte("SET"), []byte("k"), make([]byte, chunkSize*3/4))
		}
		require.NoError(t, l.Wait(last))
		require.LessOrEqual(t, spare(), maxSpare*chunkSize)
		time.Sleep(3 * flushInterval)
		require.LessOrEqual(t, spare(), 2*chunkSize)
	})
}

var smallSet = [][]byte{[]byte("SET"), []byte("key:0000012345"), []byte(strings.Repeat("v", 100))}

func TestCommitDoesNotAllocate(t *testing.T) {
	l := create(t, diskOptions(t))
	require.Zero(t, testing.AllocsPerRun(500, func() {
		l.Append(1, smallSet...)
		if err := l.Wait(l.Append(2, smallSet...)); err != nil {
			t.Fatal(err)
		}
	}))
}

func BenchmarkCommit(b *testing.B) {
	for _, depth := range []int{1, 16} {
		b.Run(fmt.Sprint("pipeline ", depth), func(b *testing.B) {
			o := diskOptions(b)
			o.Reserve, o.Now = 16<<20, nil
			l := create(b, o)
			b.SetParallelism(25)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for i := 1; pb.Next(); i++ {
					if ticket := l.Append(0, smallSet...); i%depth == 0 && l.Wait(ticket) != nil {
						b.Error(l.Err())
					}
				}
			})
			b.ReportMetric(float64(b.N)/float64(max(1, l.Stats().Writes)), "commands/write")
		})
	}
}

func BenchmarkReplay(b *testing.B) {
	o := diskOptions(b)
	l := create(b, o)
	for i := range b.N {
		if ticket := l.Append(0, smallSet...); i%16 == 0 {
			require.NoError(b, l.Wait(ticket))
		}
	}
	require.NoError(b, l.Close())
	b.ResetTimer()
	l, err := Open(o)
	require.NoError(b, err)
	require.NoError(b, l.Replay(Position{}, func([]Command, Position) error { return nil }))
	require.NoError(b, l.Close())
}
