package aof

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

// sample is a small log as a kill leaves it: two segments with a command in
// each frame, and an empty one. Under SyncNever no frame attests any sync.
type sample struct {
	files   image
	records []string
	ends    []Position // of each record's frame
}

func newSample(t *testing.T, mode SyncMode) (s sample) {
	synctest.Test(t, func(t *testing.T) {
		fs := newHookFS(vfs.NewMem())
		o := options(fs)
		l := create(t, o)
		l.SetSyncMode(mode)
		if mode == SyncNever {
			defer stall(fs, errorfs.OpFileSyncData)()
		}
		add := func(db int, value string) {
			s.records = append(s.records, commitSet(t, l, db, fmt.Sprint("k", len(s.records)), value))
			written, _, _ := l.progress.marks()
			s.ends = append(s.ends, written)
		}
		add(0, "plain")
		add(1, strings.Repeat("long", 300))
		add(1, "\r\n#TS:1\r\n#F 0 0 0\r\n")
		cut(t, l)
		add(2, string(snapshot(t, o)[segmentName(1)][:300]))
		add(2, "short")
		add(0, "a"+string(make([]byte, 2*sectorSize))+"z")
		require.NoError(t, l.PrepareCut())
		s.files = snapshot(t, o)
	})
	return s
}

// before returns the records whose frames end at or before an offset.
func (s sample) before(segment uint64, offset int) []string {
	n := 0
	for n < len(s.ends) && !(Position{Segment: segment, Offset: int64(offset)}).before(s.ends[n]) {
		n++
	}
	return s.records[:n]
}

// requireRecovers checks what a start finds, and that the log then carries on.
func requireRecovers(t *testing.T, o Options, want []string, context ...any) {
	t.Helper()
	l, got, err := reopen(o, Position{})
	require.NoError(t, err, "%v", context)
	requireRecords(t, want, got, context...)
	got = append(got, commitSet(t, l, 5, "after", "1"))
	cut(t, l)
	got = append(got, commitSet(t, l, 5, "after", "2"))
	require.NoError(t, l.Close())
	requireRecords(t, got, readAll(t, o, Position{}), context...)
}

func cutAt(n int) func([]byte) []byte { return func(b []byte) []byte { return b[:n] } }

func padWithZeros(b []byte) []byte { return append(b, make([]byte, 4096)...) }

func flip(at int, mask byte) func([]byte) []byte {
	return func(b []byte) []byte { b[at] ^= mask; return b }
}

func zero(from, to int) func([]byte) []byte {
	return func(b []byte) []byte { clear(b[from:min(to, len(b))]); return b }
}

func replace(old, new string) func([]byte) []byte {
	return func(b []byte) []byte { return bytes.Replace(b, []byte(old), []byte(new), 1) }
}

func TestAppendedZerosAreDropped(t *testing.T) {
	s := newSample(t, SyncAlways)
	for segment := uint64(1); segment <= 3; segment++ {
		o := s.files.with(segmentName(segment), padWithZeros).store(t, diskOptions(t))
		require.Equal(t, s.records, readAll(t, o, Position{}))
		require.Equal(t, s.files[segmentName(segment)], snapshot(t, o)[segmentName(segment)])
		requireRecovers(t, o, s.records, segment)
	}
}

func TestCutAnywhereLeavesWholeFrames(t *testing.T) {
	for segment, mode := range map[uint64]SyncMode{1: SyncNever, 2: SyncAlways} {
		s, name := newSample(t, mode), segmentName(segment)
		for n := range len(s.files[name]) {
			files := s.files.with(name, cutAt(n))
			requireRecovers(t, files.inMemory(t), s.before(segment, n), name, n)
			requireRecords(t, s.before(segment, n), readAll(t, files.with(name, padWithZeros).inMemory(t), Position{}), name, n)
		}
	}
}

func TestAnyChangedByteIsRefused(t *testing.T) {
	s := newSample(t, SyncNever)
	for segment := uint64(1); segment <= 2; segment++ {
		name := segmentName(segment)
		content := s.files[name]
		for at, b := range content {
			masks := []byte{0xff, 0x20, 1 << (at % 8)}
			// Zeroing the only byte that a frame has in a sector is just what a lost write does.
			startsFrame := slices.Contains(s.ends, Position{Segment: segment, Offset: int64(at)})
			if alone := startsFrame && (at+1)%sectorSize == 0; b != 0 && !alone {
				masks = append(masks, b)
			}
			for _, mask := range masks {
				_, _, err := reopen(s.files.with(name, flip(at, mask)).inMemory(t), Position{})
				require.ErrorContains(t, err, name+`" is damaged at offset`, "byte %d ^ %#x", at, mask)
			}
		}
	}
	for at := range s.files[manifestName] {
		refusal(t, s.files.with(manifestName, flip(at, 1)).inMemory(t), Position{})
	}
}

func TestLostSectorIsTornUnlessItWasSynced(t *testing.T) {
	unsynced, synced := newSample(t, SyncNever), newSample(t, SyncAlways)
	for segment := uint64(1); segment <= 2; segment++ {
		name := segmentName(segment)
		for at := 0; at < len(unsynced.files[name]); at += sectorSize {
			if allZero(unsynced.files[name][at:min(at+sectorSize, len(unsynced.files[name]))]) {
				continue
			}
			o := unsynced.files.with(name, zero(at, at+sectorSize)).store(t, diskOptions(t))
			requireRecovers(t, o, unsynced.before(segment, at), name, at)
		}
	}
	for at := 0; at < len(synced.files[segmentName(1)]); at += sectorSize {
		o := synced.files.with(segmentName(1), zero(at, at+sectorSize)).inMemory(t)
		require.Contains(t, refusal(t, o, Position{}), "had been synced")
	}
}

func TestAttestationIsFoundFarFromTheFlaw(t *testing.T) {
	o := diskOptions(t)
	l := create(t, o)
	l.SetSyncMode(SyncAlways)
	commitSet(t, l, 0, "large", strings.Repeat("v", 3*windowSize))
	commitSet(t, l, 0, "witness", "v")
	require.NoError(t, l.Close())
	o = snapshot(t, o).with(segmentName(1), zero(0, sectorSize)).inMemory(t)
	require.Contains(t, refusal(t, o, Position{}), "had been synced")
}

// The value holds frames that attest a sync far past the tear, and that are
// valid for this very segment, only at other offsets.
func TestFramesInsideAValueAttestNothing(t *testing.T) {
	var other []byte
	synctest.Test(t, func(t *testing.T) {
		o := options(vfs.NewMem())
		l := create(t, o)
		l.SetSyncMode(SyncAlways)
		for range 50 {
			commitSet(t, l, 0, "k", "v")
		}
		other = snapshot(t, o)[segmentName(1)]
	})
	o := options(vfs.NewMem())
	l := create(t, o)
	first := commitSet(t, l, 0, "k", "v")
	second := commitSet(t, l, 0, "log", string(other))
	require.NoError(t, l.Close())
	files := snapshot(t, o)
	requireRecovers(t, files.inMemory(t), []string{first, second})
	requireRecovers(t, files.with(segmentName(1), zero(sectorSize, 2*sectorSize)).inMemory(t), []string{first})
}

// Each refusal ends in a command, which is run here as a user would run it.
func TestRepairWorks(t *testing.T) {
	shell := tool(t, "sh")
	tool(t, "truncate")
	s := newSample(t, SyncAlways)
	one, two := segmentName(1), segmentName(2)
	end := func(record int) int { return int(s.ends[record].Offset) }
	for name, c := range map[string]struct {
		files   image
		file    string
		offset  int
		survive int
	}{
		"middle frame":   {s.files.with(one, flip(end(1)-100, 1)), one, end(0), 1},
		"last frame":     {s.files.with(two, flip(end(5)-1, 1)), two, end(4), 5},
		"first header":   {s.files.with(one, flip(30, 1)), one, 0, 0},
		"second header":  {s.files.with(two, zero(0, sectorSize)), two, 0, 3},
		"synced and cut": {s.files.with(one, cutAt(end(1))), one, end(1), 2},
		"foreign tail":   {s.files.with(two, func(b []byte) []byte { return append(b, "*1\r\n$4\r\nPING\r\n"...) }), two, end(5), 6},
	} {
		t.Run(name, func(t *testing.T) {
			o := diskOptions(t)
			o.Dir += "'s $dir"
			c.files.store(t, o)
			message := refusal(t, o, Position{})
			require.Contains(t, message, fmt.Sprintf(`%s" is damaged at offset %d:`, c.file, c.offset))
			require.Equal(t, c.files, snapshot(t, o), "a refusal changes nothing")
			_, repair, _ := strings.Cut(message, "run: ")
			out, err := exec.Command(shell, "-c", repair).CombinedOutput()
			require.NoError(t, err, "%s", out)
			requireRecovers(t, o, s.records[:c.survive])
		})
	}
}

func TestMismatchedFilesAreRefused(t *testing.T) {
	s := newSample(t, SyncAlways)
	one, two := segmentName(1), segmentName(2)
	withHeader := func(text string) func([]byte) []byte {
		return func(b []byte) []byte {
			return append(appendChecksum([]byte(text), 0), b[bytes.IndexByte(b, '\n')+1:]...)
		}
	}
	for want, files := range map[string]image{
		"is missing: put it back":        s.files.without(two),
		"is missing or does not list it": s.files.without(manifestName),
		"or does not list it: put back":  s.files.with(manifestName, replace(segmentLine(2)+"\n"+segmentLine(3)+"\n", "")),
		"gap: line 3 lists segment 3":    s.files.with(manifestName, replace(segmentLine(2)+"\n", "")),
		"gap: line 2 lists segment 2":    s.files.with(manifestName, replace(segmentLine(1)+"\n", "")),
		"run a newer terrace":            s.files.with(manifestName, replace("log 1 ", "log 2 ")),
		"another server wrote it":        s.files.with(manifestName, replace(identity(testID)+"\n", "")),
		"format version 7":               s.files.with(two, withHeader("#terrace-log 7 store of another shape ")),
		"belongs to another store":       s.files.with(two, withHeader(identity(ID{9})+" segment 2 previous 0 ")),
		"holds segment 1":                s.files.with(two, func([]byte) []byte { return s.files[one] }),
		"longer than the next one says":  s.files.with(two, withHeader(identity(testID)+" segment 2 previous 99 ")),
	} {
		o := files.inMemory(t)
		require.Contains(t, refusal(t, o, Position{}), want)
		_, err := Create(o, testID)
		require.Error(t, err)
		require.Equal(t, files, snapshot(t, o))
	}

	message := refusal(t, s.files.with(two, zero(0, sectorSize)).inMemory(t), s.ends[4])
	require.Contains(t, message, "from a backup")
	require.NotContains(t, message, "truncate", "that would end the log before the checkpoint")
}
