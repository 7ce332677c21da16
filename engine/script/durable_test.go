package script_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
	"terrace/rdb"
)

func TestUndeclaredColdKeysAreAtomicAndApplyOnce(t *testing.T) {
	t.Parallel()
	const rounds = 20
	files := vfs.NewCrashableMem()
	s := startOn(t, files)
	c, observer := s.Dial(), s.Dial()
	require.Equal(t, integer(5000), c.Do("EVAL", "for i = 1, 5000 do redis.call('hset', 'big', i, i * 2) end return redis.call('hlen', 'big')", 0))

	var done atomic.Bool
	var watching sync.WaitGroup
	watching.Go(func() {
		for !done.Load() {
			reply, err := observer.Try("EVAL_RO", "return redis.call('get', 'before') == redis.call('get', 'after')", 0)
			if !assert.NoError(t, err) || !assert.Equal(t, integer(1), reply) {
				return
			}
		}
	})
	for i := 1; i <= rounds; i++ {
		c.Do("TIER", "DEMOTEALL")
		require.NotContains(t, c.Do("TIER", "WHERE", "big"), "hot")
		assert.Equal(t, bulk(fmt.Sprint(400*i)), c.Do("EVAL", `redis.call('incr', 'before')
			local v = redis.call('hget', 'big', ARGV[1])
			redis.call('select', 2) redis.call('rpush', 'trail', v) redis.call('select', 0)
			redis.call('incr', 'after')
			return v`, 0, 200*i))
	}
	done.Store(true)
	watching.Wait()

	replayed := afterPowerCut(t, files)
	s.Restart()
	for _, c := range []*servertest.Client{replayed, s.Dial()} {
		assert.Equal(t, array(bulk(fmt.Sprint(rounds)), bulk(fmt.Sprint(rounds)), null), c.Do("MGET", "before", "after", "trail"))
		c.Do("SELECT", 2)
		assert.Equal(t, integer(rounds), c.Do("LLEN", "trail"))
	}
}

func TestEveryEffectIsLogged(t *testing.T) {
	t.Parallel()
	files := vfs.NewCrashableMem()
	c := startOn(t, files).Dial()
	c.Do("EVAL", `redis.set_repl(redis.REPL_NONE) redis.call('set', 'random', math.random())
		redis.call('sadd', 's', 1, 2, 3, 4, 5, 6, 7, 8) redis.call('spop', 's', 4) redis.call('expire', 's', 1000)
		error('after the writes')`, 0)
	reads := [][]any{{"GET", "random"}, {"SMEMBERS", "s"}, {"PEXPIRETIME", "s"}}
	require.Equal(t, integer(2), c.Do("DBSIZE"))
	assert.Equal(t, c.Pipeline(reads), afterPowerCut(t, files).Pipeline(reads))
}

func TestTimeStandsStillInAScript(t *testing.T) {
	t.Parallel()
	var ticks atomic.Int64
	now := func() time.Time { return time.Unix(1_700_000_000+ticks.Add(1), 0) }
	c := servertest.StartWith(t, server.Options{Now: now}).Dial()
	assert.Equal(t, array(integer(1), integer(1), bulk("v")), c.Do("EVAL", `local start = redis.call('time')
		redis.call('set', 'k', 'v', 'px', 1)
		return {table.concat(redis.call('time')) == table.concat(start), redis.call('pttl', 'k'), redis.call('get', 'k')}`, 0))
	assert.Equal(t, null, c.Do("GET", "k"))
}

func payload(sources ...string) []byte {
	var raw [][]byte
	for _, source := range sources {
		raw = append(raw, []byte(source))
	}
	return rdb.DumpFunctions(raw)
}

func TestLibrariesSurvive(t *testing.T) {
	t.Parallel()
	files := vfs.NewCrashableMem()
	s := startOn(t, files, "--rename-command", "function", "fn")
	c := s.Dial()
	for _, request := range [][]any{
		{"FN", "LOAD", library("flushed", "f0", "")}, {"FN", "FLUSH"},
		{"FN", "LOAD", library("dropped", "f0", "")}, {"FN", "RESTORE", payload(library("a", "f1", "return 0")), "FLUSH"},
		{"FN", "LOAD", "REPLACE", library("a", "f1", "return 1")},
		{"FN", "LOAD", library("deleted", "f2", "")}, {"FN", "DELETE", "deleted"},
		// Too long for the server that replays it to have accepted.
		{"FN", "RESTORE", payload(library("b", "f2", "return 2") + strings.Repeat(" ", 300<<10))},
		{"FLUSHALL"},
	} {
		require.NotEqual(t, byte('-'), c.Do(request...)[0], request[:1])
	}
	require.Contains(t, c.Do("FN", "LOAD", library("refused", "f1", "")), "already exists")
	listed := c.Do("FN", "LIST", "WITHCODE")

	check := func(c *servertest.Client, function string) {
		assert.Equal(t, listed, c.Do(function, "LIST", "WITHCODE"))
		assert.Equal(t, integer(1), c.Do("FCALL", "f1", 0))
		assert.Equal(t, integer(2), c.Do("FCALL", "f2", 0))
		assert.EqualValues(t, 2, c.InfoInt("number_of_libraries"))
		assert.EqualValues(t, 2, c.InfoInt("number_of_functions"))
	}
	check(afterPowerCut(t, files, "--maxmemory", "16mb"), "FUNCTION")
	s.Restart()
	check(s.Dial(), "FN")
}

func TestValkeyReplaysLibrariesThatCameFromRedis(t *testing.T) {
	t.Parallel()
	s, fromRedis := servertest.Start(t), payload(library("a", "f", "return 1"))
	rdb.Relabel(fromRedis, rdb.Redis74)
	require.Equal(t, ok, s.Dial().Do("FUNCTION", "RESTORE", fromRedis))
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "log"), os.DirFS(filepath.Join(s.Dir(), "log"))))
	c := servertest.Peer(t, "--dir", dir, "--appendonly", "yes", "--appenddirname", "log").Dial()
	servertest.WaitFor(t, "the log to load", func() bool { return c.Do("PING") == pong })
	assert.Equal(t, integer(1), c.Do("FCALL", "f", 0))
}

func TestRestoreIsAllOrNothing(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	require.Equal(t, ok, c.Do("FUNCTION", "RESTORE", payload(library("a", "f", "return 1"), library("b", "g", "return 2"))))
	before, fresh := c.Do("FUNCTION", "DUMP"), library("c", "h", "")
	for _, bad := range []struct{ source, policy, want string }{
		{library("a", "i", ""), "APPEND", "Library a already exists"},
		{library("d", "g", ""), "REPLACE", "Function g already exists"},
		{library("c", "i", ""), "FLUSH", "Library c already exists"},
		{library("a", "f", "("), "FLUSH", "Error compiling function"},
	} {
		assert.Contains(t, c.Do("FUNCTION", "RESTORE", payload(fresh, bad.source), bad.policy), bad.want)
		assert.Equal(t, before, c.Do("FUNCTION", "DUMP"))
		assert.Equal(t, integer(1), c.Do("FCALL", "f", 0))
		assert.Equal(t, "-ERR Function not found\r\n", c.Do("FCALL", "h", 0))
	}
	require.Equal(t, ok, c.Do("FUNCTION", "RESTORE", payload(library("a", "g", "return 3"), library("b", "f", "return 4")), "REPLACE"))
	assert.Equal(t, integer(4), c.Do("FCALL", "f", 0))
}

func TestDeclaredWritesAreRefusedWhenTheDiskFails(t *testing.T) {
	t.Parallel()
	servertest.AboutVolume(t)
	var failing atomic.Bool
	failing.Store(true)
	failCheckpoints := errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync && strings.Contains(op.Path, "staging/") && failing.Load() {
			return errorfs.ErrInjected
		}
		return nil
	})
	c := startOn(t, errorfs.Wrap(vfs.NewMem(), failCheckpoints), "--maxmemory", "16mb").Dial()
	defer failing.Store(false)
	for n := 0; c.Do("SET", n, strings.Repeat("x", 4000)) == ok; n++ {
		require.Less(t, n, 5000)
	}
	assert.Regexp(t, "^-MISCONF", c.Do("EVAL", "#!lua\nreturn 1", 0))
	assert.Regexp(t, "^-MISCONF.* script: ", c.Do("EVAL", "redis.call('set', 'b', 1)", 0))
	assert.Equal(t, integer(4000), c.Do("EVAL", "return redis.call('strlen', 0)", 0))
}
