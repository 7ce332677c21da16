package engine_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"terrace/engine/config"
	"terrace/engine/server"
	"terrace/engine/servertest"
)

var quiet = slog.New(slog.DiscardHandler)

// killed returns a copy of an idle server's folder, which is what a kill would leave.
func killed(t *testing.T, s *servertest.Server) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.CopyFS(dir, os.DirFS(s.Dir())))
	return dir
}

// refusal returns why a server does not start on the folder.
func refusal(t *testing.T, dir string, args ...string) string {
	t.Helper()
	store, err := config.Load(append([]string{"--dir", dir, "--maxmemory", "64mb"}, args...))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	running, err := server.Start(server.Options{Config: store, Listener: listener, Logger: quiet})
	if err == nil {
		_ = running.Close()
		t.Fatal("the server started")
	}
	return err.Error()
}

// tail returns the largest segment of the log.
func tail(t *testing.T, dir string) (path string, contents []byte) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "log", "*.aof"))
	require.NoError(t, err)
	for _, p := range paths {
		b, err := os.ReadFile(p)
		require.NoError(t, err)
		if len(b) > len(contents) {
			path, contents = p, b
		}
	}
	return path, contents
}

// withTail starts a server that has 100 keys in its disk tier, and 100 more in its log only.
func withTail(t *testing.T) *servertest.Server {
	s := servertest.Start(t)
	c := s.Dial()
	fill(t, c, 100, 50)
	demoteAll(t, c)
	for i := 100; i < 200; i++ {
		require.Equal(t, ok, c.Do("SET", key(i), noise(i, 50)))
	}
	return s
}

func TestDamagedLog(t *testing.T) {
	s := withTail(t)
	damaged := func(t *testing.T, damage func([]byte) []byte) (dir, segment string) {
		dir = killed(t, s)
		segment, contents := tail(t, dir)
		require.NoError(t, os.WriteFile(segment, damage(contents), 0o600))
		return dir, segment
	}
	t.Run("zeros at the end", func(t *testing.T) {
		dir, _ := damaged(t, func(b []byte) []byte { return append(b, make([]byte, 4096)...) })
		readBack(t, servertest.Start(t, "--dir", dir).Dial(), 200, 50)
	})
	t.Run("cut inside a command", func(t *testing.T) {
		dir, _ := damaged(t, func(b []byte) []byte { return b[:len(b)-20] })
		c := servertest.Start(t, "--dir", dir).Dial()
		readBack(t, c, 199, 50)
		require.Equal(t, integer(199), c.Do("DBSIZE"))
	})
	t.Run("a flipped byte", func(t *testing.T) {
		dir, segment := damaged(t, func(b []byte) []byte { b[len(b)/2] ^= 0x10; return b })
		why := refusal(t, dir)
		require.Contains(t, why, filepath.Base(segment))
		require.Regexp(t, `offset \d+`, why)
		require.Contains(t, why, "truncate")
	})
}

func TestMismatchedFoldersAreRefused(t *testing.T) {
	s := withTail(t)
	old := killed(t, s)
	demoteAll(t, s.Dial())
	require.Equal(t, ok, s.Dial().Do("SET", "later", "v"))
	other := killed(t, withTail(t))
	for name, change := range map[string]struct{ folder, from, want string }{
		"no log":                {"log", "", "log is missing"},
		"no tier":               {"tier", "", "tier is missing"},
		"an old tier":           {"tier", old, "replaying the log"},
		"an old log":            {"log", old, "replaying the log"},
		"another server's tier": {"tier", other, "different stores"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := killed(t, s)
			require.NoError(t, os.RemoveAll(filepath.Join(dir, change.folder)))
			if change.from != "" {
				require.NoError(t, os.CopyFS(filepath.Join(dir, change.folder), os.DirFS(filepath.Join(change.from, change.folder))))
			}
			for range 2 { // a refusal must not prepare the way for an empty start
				require.Contains(t, refusal(t, dir), change.want)
			}
		})
	}
}

func TestACompleteLogRebuildsTheTier(t *testing.T) {
	s := servertest.Start(t)
	fill(t, s.Dial(), 100, 50)
	dir := killed(t, s)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "tier")))
	readBack(t, servertest.Start(t, "--dir", dir).Dial(), 100, 50)
}

func TestAnotherServersDump(t *testing.T) {
	dump := []byte("REDIS0011\xff")
	empty := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(empty, "dump.rdb"), dump, 0o600))
	require.Contains(t, refusal(t, empty), "dump.rdb")

	dir := killed(t, withTail(t))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "dump.rdb"), dump, 0o600))
	readBack(t, servertest.Start(t, "--dir", dir).Dial(), 200, 50)
}

func TestTogglingAppendonlyKeepsTheData(t *testing.T) {
	dir := t.TempDir()
	for i, value := range []string{"no", "yes", "no", "no"} {
		s := servertest.Start(t, "--appendonly", value, "--dir", dir)
		require.Equal(t, integer(i+1), s.Dial().Do("INCR", "starts"))
		next := filepath.Join(t.TempDir(), "data")
		require.NoError(t, os.CopyFS(next, os.DirFS(dir)))
		dir = next
	}
}

func TestFewerDatabasesThanTheStoreUses(t *testing.T) {
	s := servertest.Start(t)
	s.Dial().Pipeline([][]any{{"SELECT", 9}, {"SET", "k", "v"}})
	require.Contains(t, refusal(t, killed(t, s), "--databases", "4"), "--databases 10")
	s.Stop()
	require.Contains(t, refusal(t, s.Dir(), "--databases", "4"), "--databases 10")
}

// The tail does not fit the smaller memory, so recovery itself makes checkpoints. It
// is cut short after one, and started again.
func TestRecoveryWithLessMemoryAppliesNothingTwice(t *testing.T) {
	servertest.AboutVolume(t)
	const n, size = 10_000, 4000
	disk := vfs.NewCrashableMem()
	var noCheckpoints atomic.Bool
	noCheckpoints.Store(true)
	first := servertest.StartWith(t, server.Options{FS: failCheckpoints(disk, &noCheckpoints), Logger: quiet},
		"--dir", "/data", "--maxmemory", "256mb", "--appendfsync", "always")
	each(t, first.Dial(), 3*n, func(i int) ([]any, string) {
		switch i % 3 {
		case 0:
			return []any{"SET", key(i / 3), noise(i/3, size)}, ok
		case 1:
			return []any{"APPEND", "tally", "x"}, integer(i/3 + 1)
		}
		return []any{"INCR", "count"}, integer(i/3 + 1)
	})
	crashed := disk.CrashClone(vfs.CrashCloneCfg{})
	noCheckpoints.Store(false)
	first.Stop()

	var midway *vfs.MemFS
	checkpoints := 0
	watched := errorfs.Wrap(crashed, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, "-0.sst") {
			if checkpoints++; checkpoints == 2 {
				midway = crashed.CrashClone(vfs.CrashCloneCfg{})
			}
		}
		return nil
	}))
	check := func(files vfs.FS) {
		s := servertest.StartWith(t, server.Options{FS: files}, "--dir", "/data", "--maxmemory", "16mb")
		c := s.Dial()
		require.Positive(t, c.InfoInt("tier_checkpoints"))
		require.Equal(t, servertest.Bulk(fmt.Sprint(n)), c.Do("GET", "count"))
		require.Equal(t, integer(n), c.Do("STRLEN", "tally"))
		require.Equal(t, integer(n+2), c.Do("DBSIZE"))
		readBack(t, c, n, size)
		s.Stop()
	}
	check(watched)
	check(midway)
}

func failCheckpoints(files vfs.FS, failing *atomic.Bool) vfs.FS {
	return errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == errorfs.OpFileSync && strings.Contains(op.Path, "staging/") {
			return errors.New("no room for tables")
		}
		return nil
	}))
}

func TestFailedCheckpointsHoldWritesBackAndRecover(t *testing.T) {
	servertest.AboutVolume(t)
	const size = 4000
	var failing atomic.Bool
	failing.Store(true)
	s := servertest.StartWith(t, server.Options{FS: failCheckpoints(vfs.NewMem(), &failing), Logger: quiet}, "--dir", "/data", "--maxmemory", "16mb")
	c, n := s.Dial(), 0
	for ; ; n++ {
		require.Less(t, n, 16<<20/size)
		if reply := c.Do("SET", key(n), noise(n, size)); reply != ok {
			require.Regexp(t, "^-MISCONF .*no room for tables", reply)
			break
		}
	}
	readBack(t, c, n, size)

	failing.Store(false)
	servertest.WaitFor(t, "writes to resume", func() bool { return c.Do("SET", key(n), noise(n, size)) == ok })
	s.Restart()
	c = s.Dial()
	readBack(t, c, n+1, size)
	require.Equal(t, integer(n+1), c.Do("DBSIZE"))
}
