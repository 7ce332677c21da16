package script_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func TestRunawaysGetAnError(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c := servertest.Start(t, "--maxmemory", "32mb").Dial()
	for code, want := range map[string]string{
		"local t = {} t[1] = t return t":                                                 "^-ERR reached lua stack limit",
		"local t = {} t.map = {k=t} return t":                                            "^-ERR reached lua stack limit",
		"local t = {} for i = 1, 64 do t = {t, t} end return t":                          "^-ERR The script's reply passes",
		"local s = ('x'):rep(2^20) return {s, s, s, s, s, s, s, s, s}":                   "^-ERR The script's reply passes",
		"local s = ('x'):rep(2^20) redis.call('rpush', 'l', s, s, s, s, s, s, s, s, s)":  "^-OOM The command's arguments pass",
		"local function f() return 1 + f() end return f()":                               "^-ERR .*stack overflow",
		"local t = {} while true do t[#t + 1] = {} end":                                  "^-OOM The script holds more than 8388608 bytes",
		"local s = 'x' while true do pcall(function() s = s .. s end) end":               "^-OOM The script holds",
		"local t = {} while true do t[#t + 1] = redis.call('echo', ('x'):rep(1000)) end": "^-OOM The script holds",
		"local s = ('x'):rep(500) for i = 1, 1e9 do redis.call('set', i, s) end":         "^-OOM command not allowed",
		"return 1" + strings.Repeat(" ", 1<<20):                                          "^-OOM The source passes",
	} {
		assert.Regexp(t, want, c.Do("EVAL", code, 0), "%.80s", code)
		require.Equal(t, integer(1), c.Do("EVAL", "return 1", 0))
	}
	assert.Equal(t, integer(1), c.Do("EVAL", "for i = 1, 5000 do local garbage = ('x'):rep(10000) end return 1", 0))
}

func TestFlushedDatabasesCountAsChanges(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, "--maxmemory", "16mb", "--hash-max-listpack-entries", "0").Dial()
	assert.Regexp(t, "^-OOM command not allowed", c.Do("EVAL", "for i = 1, 5000 do redis.call('hset', 'k', i, i) redis.call('flushdb') end", 0))
	assert.NotRegexp(t, "^-", c.Do("TIER", "CHECK"))
}

func TestCacheEvictsEvalScriptsFirst(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, "--maxmemory", "32mb").Dial()
	sha := func(code string) string { return body(c.Do("EVAL", "return redis.sha1hex(ARGV[1])", 0, code)) }
	promoted, unused, used := sha("return 'promoted'"), sha("return 0"), sha("return 1")
	c.Do("SCRIPT", "FLUSH")
	c.Do("EVAL", "return 'promoted'", 0)
	require.Equal(t, bulk(promoted), c.Do("SCRIPT", "LOAD", "return 'promoted'"))
	for i := range 600 {
		c.Pipeline([][]any{{"EVAL", fmt.Sprint("return ", i), 0}, {"EVALSHA", used, 0}})
	}
	assert.Equal(t, array(integer(1), integer(0), integer(1)), c.Do("SCRIPT", "EXISTS", promoted, unused, used))
	assert.Regexp(t, "^-NOSCRIPT ", c.Do("EVALSHA", unused, 0))
	assert.EqualValues(t, 501, c.InfoInt("number_of_cached_scripts"))
	assert.EqualValues(t, 100, c.InfoInt("evicted_scripts"))
	c.Do("CONFIG", "RESETSTAT")
	assert.Zero(t, c.InfoInt("evicted_scripts"))

	var last string
	for i := range 50 {
		last = body(c.Do("SCRIPT", "LOAD", fmt.Sprint("return ", i, strings.Repeat(" ", 200<<10))))
	}
	assert.Equal(t, array(integer(0), integer(1)), c.Do("SCRIPT", "EXISTS", promoted, last))
	assert.LessOrEqual(t, c.InfoInt("used_memory_scripts_eval"), int64(4<<20))
}

func TestLibrariesAreBounded(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	load := func(i int, more string) string {
		return c.Do("FUNCTION", "LOAD", library(fmt.Sprint("lib", i), fmt.Sprint("f", i), "")+more)
	}
	padding := strings.Repeat(" ", 400<<10)
	for i := range 10 {
		require.Equal(t, bulk(fmt.Sprint("lib", i)), load(i, padding))
	}
	assert.Regexp(t, "^-ERR The libraries would pass 4194304 bytes", load(10, padding))
	require.Equal(t, ok, c.Do("FUNCTION", "FLUSH"))

	hoard := func(i int) string {
		return load(i, fmt.Sprintf(" local s = ('x'):rep(6e6) redis.register_function('g%d', function() return s end)", i))
	}
	require.Equal(t, bulk("lib0")+bulk("lib1"), hoard(0)+hoard(1))
	assert.Regexp(t, "^-OOM The libraries would hold more", hoard(2))
}

func TestLibraryVariablesLastUntilTheyHoldTooMuch(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, "--maxmemory", "32mb").Dial()
	c.Do("FUNCTION", "LOAD", "#!lua name=a\nlocal t = {} redis.register_function('keep', function(_, a) t[#t + 1] = a[1] return #t end)")
	value := strings.Repeat("x", 100<<10)
	n := 1
	for ; c.Do("FCALL", "keep", 0, value) == integer(n); n++ {
		require.Less(t, n*len(value), 12<<20)
	}
	assert.Greater(t, n*len(value), 7<<20)
	assert.Equal(t, integer(2), c.Do("FCALL", "keep", 0, value))
}

func TestSomeCommandsAreNotForScripts(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	for _, words := range []string{"'multi'", "'eval', '', 0", "'function', 'flush'", "'subscribe', 'c'", "'shutdown'", "'hello', 3"} {
		assert.Regexp(t, "^-ERR This Redis command is not allowed from script", c.Do("EVAL", "redis.call("+words+")", 0))
	}
	assert.Regexp(t, "^-ERR There is no Lua debugger", c.Do("SCRIPT", "DEBUG", "YES"))
	assert.Equal(t, array(bulk("7.4.0"), integer(0x070400), bulk("terrace"), bulk(server.Version)),
		c.Do("EVAL", "return {redis.REDIS_VERSION, redis.REDIS_VERSION_NUM, server.SERVER_NAME, server.SERVER_VERSION}", 0))
}

func TestAnErrorThatIsPassedOnCountsOnce(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	for i, code := range []string{"redis.call('select', 99)", "return redis.pcall('select', 99)", "redis.call('odd')", "error('own')"} {
		require.Regexp(t, "^-ERR", c.Do("EVAL", code, 0))
		assert.EqualValues(t, i+1, c.InfoInt("total_error_replies"), code)
	}
}

func TestLoggedTextStaysText(t *testing.T) {
	t.Parallel()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	c := servertest.StartWith(t, server.Options{Logger: slog.New(slog.NewTextHandler(file, nil))}).Dial()
	c.Do("EVAL", `redis.log(redis.LOG_WARNING, 'one\nlevel=ERROR', 2) redis.log(redis.LOG_DEBUG, 'unwanted')`, 0)
	log, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	assert.Contains(t, string(log), `level=WARN msg="Message from a script" text="one\nlevel=ERROR 2"`)
	assert.NotContains(t, string(log), "unwanted")
}
