package script_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// bodies run in turn, with KEYS = {"a", "b"} and ARGV = {"x", "", "3"}.
const bodies = `
return {KEYS, ARGV, #KEYS, #ARGV}
return
return nil, 1
return {true, false, 3.99, -3.99, 2^53, 1e100, 0/0, 'a\0b', function() end}
return {1, 2, nil, 4}
local t = {} t[3] = 3 t[2] = 2 t[1] = 1 return t
return {{{}}, {ok='fine'}, {err='BAD inner'}, {other=1}}
return {ok='two\r\nlines\0cut'}
return {err='MY two\r\nlines'}
return {err=1, ok=2, 'neither'}
return {{double=1.5}, {double=1e300}, {double=-1/0}, {double=3}, {double='1'}}
return {big_number='12345678901234567890\r\n1'}
return {{verbatim_string={format='md', string='a\nb'}}, {verbatim_string={format='html', string=''}}, {verbatim_string={format='txt'}}}
return {{map={k={1, {map={}}}}}, {map={7, 8}}, {set={k=false}}, {set={}}}
return setmetatable({}, {__index = function() return 1 end})
local t = {} for i = 1, 100 do t = {t} end return t
local t = {} for i = 1, 20000 do t[i] = i end return {t, ('x'):rep(700000), {ok=('y'):rep(70000)}}
redis.setresp(3) return {true, false}
return {redis.call('SET', KEYS[1], ARGV[1]), redis.call('get', 'a'), redis.call('get', 'none'), redis.call('del', 'a')}
return {type(redis.call('get', 'none')), type(redis.call('lpop', 'none', 1)), redis.call('ping').ok}
redis.setresp(3) return {type(redis.call('get', 'none')), type(redis.call('lpop', 'none', 1)), redis.call('mget', 'none', 'none')}
local t = {} for i, n in ipairs{0, -0, 3, -3.25, 0.1, 1/3, 1e15, 2^53 + 2, 1e21, 1e-7, 1/0} do t[i] = redis.call('echo', n) end return t
redis.call('del', 'h', 's', 'z') redis.call('hset', 'h', 'f', 1) redis.call('sadd', 's', 'm') return redis.call('zadd', 'z', 1.5, 'm', 'inf', 'n')
return {redis.call('hgetall', 'h'), redis.call('smembers', 's'), redis.call('zrange', 'z', 0, -1, 'withscores')}
redis.setresp(3) return {redis.call('hgetall', 'h'), redis.call('smembers', 's'), redis.call('zrange', 'z', 0, -1, 'withscores')}
redis.setresp(3) return {redis.call('hgetall', 'h').map.f, redis.call('smembers', 's').set.m, redis.call('zscore', 'z', 'm').double * 2}
redis.setresp(3) local v = redis.call('info', 'cluster').verbatim_string return {v.format, v.string:sub(1, 9)}
return {redis.call('blpop', 'none', 0), redis.call('xread', 'block', 0, 'streams', 'none', '$')}
redis.call('del', 'w') redis.call('sadd', 'w', 'c', 'a', 'b') return redis.call('sort', 'w', 'by', 'nosort')
return redis.call('incr', 'h')
local r = redis.call('incr', 'h') return 1
return redis.pcall('incr', 'h')
return {redis.pcall('incr', 'h').err, redis.pcall('get').err, redis.pcall('nonsense').err, redis.pcall('get', {}).err}
return {pcall(redis.call, 'incr', 'h')}
redis.call('get', true)
error('plain')
error('bare', 0)
error({err='MINE own code'})
error(42)
error()
return undefined
undefined = 1
redis.call = nil
return {redis.error_reply('A b'), redis.error_reply('-A b'), redis.error_reply('word'), redis.error_reply('A  b\r\n'), redis.error_reply(1)}
return {redis.status_reply('fine'), redis.status_reply()}
return {redis.sha1hex(''), redis.sha1hex(12), redis.sha1hex({})}
redis.sha1hex()
redis.setresp(4)
redis.set_repl(8)
redis.set_repl(redis.REPL_ALL) return {redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL}
redis.log(redis.LOG_DEBUG, 'a', 1, {}) return {redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING}
redis.log('loud', 'a')
redis.log(4, 'a')
return {redis == server, redis.acl_check_cmd('get', 'a')}
redis.call('select', 3) redis.call('set', 'a', 'three') return redis.call('dbsize')
return redis.call('exists', 'a')`

// scriptName is in Redis's errors, but not in those of Valkey 9.
var scriptName = regexp.MustCompile(` script: (\w+, )?on @`)

func compare(t *testing.T, ours, theirs *servertest.Client, request ...any) {
	t.Helper()
	reply := func(c *servertest.Client) string {
		return scriptName.ReplaceAllString(c.Do(request...), " script: on @")
	}
	assert.Equal(t, reply(theirs), reply(ours), "%q", request)
}

// besideValkey runs a test in both protocols.
func besideValkey(t *testing.T, test func(t *testing.T, ours, theirs *servertest.Client)) {
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			t.Parallel()
			ours, theirs := servertest.Start(t).Dial(), servertest.Peer(t).Dial()
			ours.Do("HELLO", protocol)
			theirs.Do("HELLO", protocol)
			test(t, ours, theirs)
		})
	}
}

func TestValuesAndErrorsMatchValkey(t *testing.T) {
	t.Parallel()
	besideValkey(t, func(t *testing.T, ours, theirs *servertest.Client) {
		for _, cold := range []bool{false, true} {
			for code := range strings.SplitSeq(bodies, "\n") {
				if cold && strings.Contains(code, "call") {
					require.NotContains(t, ours.Do("TIER", "DEMOTEALL"), "ERR")
				}
				compare(t, ours, theirs, "EVAL", code, 2, "a", "b", "x", "", 3)
				compare(t, ours, theirs, "FUNCTION", "LOAD", "REPLACE", library("lib", "f", code))
				compare(t, ours, theirs, "FCALL", "f", 2, "a", "b", "x", "", 3)
			}
		}
		assert.Positive(t, ours.InfoInt("tier_demotions"))
	})
}

func TestCommandsMatchValkey(t *testing.T) {
	t.Parallel()
	const (
		sha    = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db" // of "return 1"
		writes = "return redis.call('set', 'k', 1)"
		named  = "#!lua name=named\nredis.register_function{function_name='ro', description='reads', flags={'allow-stale', 'NO-WRITES'}," +
			" callback=function(k, a) return redis.call(unpack(a)) end}"
	)
	requests := [][]any{
		{"EVAL", "return 1", "x"}, {"EVAL", "return 1", 2, "a"}, {"EVAL", "return 1", -1}, {"EVAL", "return 1"},
		{"SCRIPT", "EXISTS", sha, "short"}, {"SCRIPT", "LOAD", "return 1"}, {"SCRIPT", "EXISTS", strings.ToUpper(sha), sha},
		{"EVALSHA", strings.ToUpper(sha), 0}, {"EVALSHA_RO", sha, 0}, {"SCRIPT", "SHOW", sha},
		{"SCRIPT", "FLUSH", "LATER"}, {"SCRIPT", "FLUSH", "ASYNC"}, {"SCRIPT", "EXISTS", sha},
		{"SCRIPT", "KILL"}, {"FUNCTION", "KILL"}, {"SCRIPT", "DEBUG", "NO"}, {"SCRIPT", "DEBUG", "MAYBE"},
		{"EVAL", "return {redis.replicate_commands(), redis.breakpoint(), redis.debug('x')}", 0},
		{"EVAL", "#!lua\n\nerror('line 3')", 0}, {"EVAL", "#!lua", 0}, {"EVAL", "#!lua flags=\nreturn 1", 0},
		{"EVAL", "#!lua flags=allow-oom,odd\nreturn 1", 0}, {"EVAL", "#!lua odd\nreturn 1", 0}, {"EVAL", "#!lua \"\nreturn 1", 0},
		{"EVAL", "#!lua flags=no-writes,allow-oom,allow-stale,no-cluster,allow-cross-slot-keys\n" + writes, 0},
		{"EVAL_RO", writes, 0}, {"EVAL_RO", "#!lua\nreturn 1", 0}, {"EVAL_RO", "return redis.call('publish', 'c', 'm')", 0},
		{"MULTI"}, {"SET", "n", 1}, {"EVAL", "return redis.call('incr', 'n')", 0}, {"EVAL", "redis.call('incr', 'n') error('late')", 0},
		{"EVAL", "redis.call('select', 1) return redis.call('incr', 'n')", 0}, {"FUNCTION", "LOAD", library("queued", "q", "return 5")},
		{"EVAL", "redis.call('get', 'n') return {1, ('x'):rep(600000), 2}", 0}, {"FCALL", "q", 0}, {"GET", "n"}, {"EXEC"},

		{"FUNCTION", "LOAD", "return 1"}, {"FUNCTION", "LOAD", "#!lua name=a"}, {"FUNCTION", "LOAD", "#!lua\n"},
		{"FUNCTION", "LOAD", "#!lua name=a name=b\n"}, {"FUNCTION", "LOAD", "#!lua name=a b\n"}, {"FUNCTION", "LOAD", "#!lua name=a-b\n"},
		{"FUNCTION", "LOAD", "#!js name=a\n"}, {"FUNCTION", "LOAD", "#!LUA NAME=a\n"}, {"FUNCTION", "LOAD", "ODD", "x"},
		{"FUNCTION", "LOAD", "#!lua name=a\nredis.call('ping')"}, {"FUNCTION", "LOAD", "#!lua name=a\nreturn math"},
		{"FUNCTION", "LOAD", "#!lua name=a\nredis.register_function('f')"}, {"FUNCTION", "LOAD", "#!lua name=a\nredis.register_function('f', 1)"},
		{"FUNCTION", "LOAD", "#!lua name=a\nredis.register_function{function_name='f', flags={'odd'}}"},
		{"FUNCTION", "LOAD", library("queued", "other", "")}, {"FUNCTION", "LOAD", library("other", "Q", "")},
		{"FUNCTION", "LOAD", named}, {"FUNCTION", "LIST", "LIBRARYNAME", "NAM*", "WITHCODE"}, {"FUNCTION", "LIST", "LIBRARYNAME"},
		{"FUNCTION", "LIST", "WITHCODE", "WITHCODE"}, {"FUNCTION", "STATS"},
		{"FCALL", "RO", 0, "get", "n"}, {"FCALL_RO", "ro", 0, "get", "n"}, {"FCALL", "ro", 0, "del", "n"}, {"FCALL_RO", "q", 0},
		{"FCALL", "none", 0}, {"FCALL", "q", "x"}, {"FCALL", "q", 1},
		{"FUNCTION", "DELETE", "QUEUED"}, {"FUNCTION", "DELETE", "queued"}, {"FCALL", "q", 0}, {"FLUSHALL"}, {"FUNCTION", "LIST"},
		{"FUNCTION", "RESTORE", "x", "ODD"}, {"FUNCTION", "RESTORE", "x", "FLUSH", "x"}, {"FUNCTION", "RESTORE", "not a payload"},
		{"FUNCTION", "FLUSH", "LATER"}, {"FUNCTION", "FLUSH", "SYNC", "x"}, {"FUNCTION", "FLUSH"}, {"FUNCTION", "LIST"},
		{"COMMAND", "GETKEYS", "EVAL", "return 1", 2, "a", "b", "c"},

		{"ACL", "SETUSER", "limited", "on", ">p", "+@scripting", "+get", "~a*"}, {"AUTH", "limited", "p"},
		{"EVAL", "return {redis.acl_check_cmd('get', 'a'), redis.acl_check_cmd('get', 'b'), redis.acl_check_cmd('del', 'a')}", 0},
		{"EVAL", "return redis.call('get', 'b')", 0}, {"EVAL", "return 1", 1, "b"}, {"EVAL", "redis.acl_check_cmd('odd')", 0},
	}
	besideValkey(t, func(t *testing.T, ours, theirs *servertest.Client) {
		for _, request := range requests {
			compare(t, ours, theirs, request...)
		}
	})
}

func TestFunctionPayloadsPassBothWays(t *testing.T) {
	t.Parallel()
	ours, theirs := servertest.Start(t).Dial(), servertest.Peer(t).Dial()
	ours.Do("FUNCTION", "LOAD", library("ours", "f", "return 1"))
	require.Equal(t, ok, theirs.Do("FUNCTION", "RESTORE", body(ours.Do("FUNCTION", "DUMP"))))
	theirs.Do("FUNCTION", "LOAD", library("theirs", "g", "return 2"))
	require.Equal(t, ok, ours.Do("FUNCTION", "RESTORE", body(theirs.Do("FUNCTION", "DUMP")), "REPLACE"))
	assert.Equal(t, integer(1), theirs.Do("FCALL", "f", 0))
	assert.Equal(t, integer(2), ours.Do("FCALL", "g", 0))
}
