package script_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

const (
	releaseLock = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0"
	limitRate   = `local n = redis.call('incr', KEYS[1])
		if n == 1 then redis.call('pexpire', KEYS[1], ARGV[1]) end
		return {n <= tonumber(ARGV[2]) and 1 or 0, redis.call('pttl', KEYS[1])}`
	// moveJob has the shape of a job queue's scripts: helpers, options, and a dozen commands.
	moveJob = `local rcall = redis.call
		local function paused(meta) local a = rcall('HMGET', meta, 'paused', 'concurrency') return a[1] ~= false end
		local function emit(event, id) rcall('XADD', KEYS[3], 'MAXLEN', '~', 1000, '*', 'event', event, 'jobId', id) end
		local function store(key, opts, now)
			local extra = {}
			if opts.attempts then table.insert(extra, 'atm') table.insert(extra, opts.attempts) end
			rcall('HMSET', key, 'name', opts.name, 'opts', cjson.encode(opts), 'timestamp', now, 'delay', opts.delay or 0, unpack(extra))
		end
		local opts = cjson.decode(ARGV[3])
		local id = rcall('INCR', KEYS[1] .. ':id') % 1000
		local key = KEYS[1] .. ':' .. id
		store(key, opts, tonumber(ARGV[1]))
		emit('added', id)
		if not paused(KEYS[1] .. ':meta') then rcall('LPUSH', KEYS[2], id) end
		local taken = rcall('RPOPLPUSH', KEYS[2], KEYS[2] .. ':active')
		rcall('SET', key .. ':lock', ARGV[2], 'PX', 30000)
		rcall('LREM', KEYS[2] .. ':active', -1, taken)
		rcall('ZADD', KEYS[1] .. ':completed', ARGV[1], taken)
		emit('completed', taken)
		return {rcall('HGETALL', key), taken, 0, 0}`
)

// BenchmarkScripts reports the time of one script in a pipeline.
func BenchmarkScripts(b *testing.B) {
	const depth = 64
	for _, s := range []struct{ name, code string }{{"lock", releaseLock}, {"rate", limitRate}, {"job", moveJob}} {
		b.Run(s.name, func(b *testing.B) {
			c := servertest.Start(b, "--maxmemory", "256mb").Dial()
			sha := body(c.Do("SCRIPT", "LOAD", s.code))
			request := []any{"EVALSHA", sha, 3, "q", "q:wait", "q:events", 60000, 100, `{"name":"mail","attempts":3,"backoff":{"delay":500}}`}
			require.NotRegexp(b, "^-", c.Do(request...))
			pipeline := strings.Repeat(servertest.Request(request...), depth)
			b.ReportAllocs()
			b.ResetTimer()
			for range (b.N + depth - 1) / depth {
				c.Send(pipeline)
				for range depth {
					c.Receive()
				}
			}
		})
	}
}
