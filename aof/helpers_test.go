package aof

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

var testID = ID{0x7e, 0x44, 0xac, 0xe1, 15: 1}

func options(fs vfs.FS) Options {
	return Options{FS: fs, Dir: "log", Now: func() time.Time { return time.Unix(1_700_000_000, 0) }}
}

func diskOptions(t testing.TB) Options {
	o := options(vfs.Default)
	o.Dir = t.TempDir() + "/log"
	return o
}

// create returns a new log that is ready for Append.
func create(t testing.TB, o Options) *Log {
	t.Helper()
	l, err := Create(o, testID)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	require.NoError(t, l.Replay(Position{}, nil))
	return l
}

// record is a command in a form that can be compared.
func record(db int, args ...[]byte) string {
	return strconv.Itoa(db) + " " + string(bytes.Join(args, []byte(" ")))
}

// reopen opens and replays a log, and returns its commands as records.
func reopen(o Options, from Position) (*Log, []string, error) {
	l, err := Open(o)
	if err != nil {
		return nil, nil, err
	}
	var records []string
	err = l.Replay(from, func(batch []Command, _ Position) error {
		for _, c := range batch {
			records = append(records, record(c.DB, c.Args...))
		}
		return nil
	})
	if err != nil {
		_ = l.Close()
		return nil, nil, err
	}
	return l, records, nil
}

func readAll(t testing.TB, o Options, from Position) []string {
	t.Helper()
	l, records, err := reopen(o, from)
	require.NoError(t, err)
	require.NoError(t, l.Close())
	return records
}

func refusal(t testing.TB, o Options, from Position) string {
	t.Helper()
	_, _, err := reopen(o, from)
	require.Error(t, err)
	require.NotErrorIs(t, err, ErrNoLog)
	return err.Error()
}

func appendSet(l *Log, db int, key, value string) (ticket uint64, rec string) {
	args := [][]byte{[]byte("SET"), []byte(key), []byte(value)}
	return l.Append(db, args...), record(db, args...)
}

// commitSet writes a command as a frame of its own, and returns its record.
func commitSet(t testing.TB, l *Log, db int, key, value string) string {
	t.Helper()
	ticket, rec := appendSet(l, db, key, value)
	require.NoError(t, l.Wait(ticket))
	return rec
}

func cut(t testing.TB, l *Log) Position {
	t.Helper()
	require.NoError(t, l.PrepareCut())
	return l.Cut()
}

// image is a log folder's content, by file name.
type image map[string][]byte

func snapshot(t testing.TB, o Options) image {
	t.Helper()
	names, err := o.FS.List(o.Dir)
	require.NoError(t, err)
	files := image{}
	for _, name := range names {
		files[name], err = folder{o.FS, o.Dir}.read(name)
		require.NoError(t, err)
	}
	return files
}

// with returns a copy in which one file is changed by edit.
func (m image) with(name string, edit func([]byte) []byte) image {
	m = maps.Clone(m)
	m[name] = edit(slices.Clone(m[name]))
	return m
}

func (m image) without(name string) image {
	m = maps.Clone(m)
	delete(m, name)
	return m
}

func (m image) store(t testing.TB, o Options) Options {
	t.Helper()
	require.NoError(t, o.FS.MkdirAll(o.Dir, 0o700))
	for name, content := range m {
		file, err := o.FS.Create(o.FS.PathJoin(o.Dir, name), vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		_, err = io.Copy(file, bytes.NewBuffer(slices.Clone(content)))
		require.NoError(t, err)
		require.NoError(t, file.Close())
	}
	return o
}

func (m image) inMemory(t testing.TB) Options { return m.store(t, options(vfs.NewMem())) }

// hookFS calls a function, which tests can swap, before each operation.
type hookFS struct {
	vfs.FS
	hook atomic.Pointer[func(errorfs.Op) error]
}

func newHookFS(inner vfs.FS) *hookFS {
	h := &hookFS{}
	h.heal()
	h.FS = errorfs.Wrap(inner, errorfs.InjectorFunc(func(op errorfs.Op) error { return (*h.hook.Load())(op) }))
	return h
}

func (h *hookFS) before(hook func(errorfs.Op) error) { h.hook.Store(&hook) }

func (h *hookFS) heal() { h.before(func(errorfs.Op) error { return nil }) }

func (h *hookFS) fail(kind errorfs.OpKind, err error) {
	h.before(func(op errorfs.Op) error {
		if op.Kind == kind {
			return err
		}
		return nil
	})
}

// tool finds a program on PATH. Only outside CI may it be absent.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not on PATH", name)
	}
	require.NoError(t, err)
	return path
}

// requireRecords compares without printing megabytes when it fails.
func requireRecords(t testing.TB, want, got []string, context ...any) {
	t.Helper()
	if slices.Equal(want, got) {
		return
	}
	brief := func(records []string) string {
		var b strings.Builder
		for _, r := range records[:min(len(records), 200)] {
			fmt.Fprintf(&b, "%.20q ", r)
		}
		return b.String()
	}
	t.Fatalf("%v\nwant %d: %s\ngot %d: %s", context, len(want), brief(want), len(got), brief(got))
}
