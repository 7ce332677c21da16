-- Takes a job from its arrival to its completion, in the manner of a job framework: many keys,
-- some built here, packed options, and many local functions that most runs do not need.
-- KEYS: wait, active, delayed, ranked, finished, failed, meta, counter, events, marker.
-- ARGV: the prefix of the jobs' keys, packed options, the payload.
local call = redis.call
local waitKey, activeKey, delayedKey, rankedKey, finishedKey = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local failedKey, metaKey, counterKey, eventsKey, markerKey = KEYS[6], KEYS[7], KEYS[8], KEYS[9], KEYS[10]
local prefix, options, payload = ARGV[1], cmsgpack.unpack(ARGV[2]), ARGV[3]

local function jobKey(id) return prefix .. id end
local function lockKey(id) return prefix .. id .. ':lock' end
local function logKey(id) return prefix .. id .. ':log' end

local function settings()
  local meta = call('HMGET', metaKey, 'paused', 'concurrency', 'events')
  return { paused = meta[1] and true or false, concurrency = tonumber(meta[2]), events = tonumber(meta[3]) or 1000 }
end

local function announce(queue, event, id, ...)
  call('XADD', eventsKey, 'MAXLEN', '~', queue.events, '*', 'event', event, 'id', id, ...)
end

local function wake(queue, score)
  if not queue.paused then
    call('ZADD', markerKey, score, '0')
  end
end

local function inSlices(total, size)
  local done = 0
  return function()
    if done < total then
      local first = done + 1
      done = math.min(done + size, total)
      return first, done
    end
  end
end

local function asTable(flat)
  local fields = {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return fields
end

local function rankOf(priority, id) return priority * 0x100000000 + id % 0x100000000 end
local function dueScore(time, id) return time * 0x1000 + bit.band(id, 0xfff) end

local function delay(queue, id, time)
  call('ZADD', delayedKey, dueScore(time, id), id)
  announce(queue, 'delayed', id, 'until', time)
end

local function enqueue(queue, id)
  if options.priority > 0 then
    call('ZADD', rankedKey, rankOf(options.priority, id), id)
  else
    call(options.lifo and 'RPUSH' or 'LPUSH', waitKey, id)
  end
  wake(queue, 0)
  announce(queue, 'waiting', id)
end

local function promote(queue, now)
  local due = call('ZRANGEBYSCORE', delayedKey, 0, dueScore(now + 1, 0) - 1, 'LIMIT', 0, 1000)
  for first, last in inSlices(#due, 500) do
    call('ZREM', delayedKey, unpack(due, first, last))
  end
  for _, id in ipairs(due) do
    enqueue(queue, tonumber(id))
  end
end

local function saturated(queue)
  return queue.concurrency ~= nil and call('LLEN', activeKey) >= queue.concurrency
end

local function take(queue)
  if queue.paused or saturated(queue) then
    return nil
  end
  local id = call('RPOPLPUSH', waitKey, activeKey)
  if not id then
    id = call('ZPOPMIN', rankedKey)[1]
    if id then
      call('LPUSH', activeKey, id)
    end
  end
  return id
end

local function start(queue, id, now)
  call('SET', lockKey(id), options.token, 'PX', options.lockTime)
  call('HSET', jobKey(id), 'startedAt', now, 'worker', string.match(options.token, '^(.-):'))
  call('HINCRBY', jobKey(id), 'attempts', 1)
  announce(queue, 'active', id, 'was', 'waiting')
  return asTable(call('HGETALL', jobKey(id)))
end

local function release(id)
  if call('GET', lockKey(id)) ~= options.token then
    error('the lock of job ' .. id .. ' is lost')
  end
  call('DEL', lockKey(id))
  call('LREM', activeKey, -1, id)
end

local function forget(id) call('DEL', jobKey(id), logKey(id)) end

local function keepNewest(key, count)
  local old = call('ZREVRANGE', key, count, -1)
  for _, id in ipairs(old) do
    forget(id)
  end
  if #old > 0 then
    call('ZREMRANGEBYRANK', key, 0, -count - 1)
  end
end

local function backoff(attempts)
  if options.backoff.kind == 'exponential' then
    return math.floor(options.backoff.delay * 2 ^ (attempts - 1))
  end
  return options.backoff.delay
end

local function fail(queue, id, job, now, reason)
  call('RPUSH', logKey(id), string.format('attempt %d: %s', job.attempts, reason))
  if tonumber(job.attempts) < options.attempts then
    delay(queue, tonumber(id), now + backoff(tonumber(job.attempts)))
  else
    call('ZADD', failedKey, now, id)
    announce(queue, 'failed', id, 'reason', reason)
  end
end

local function complete(queue, id, now, result)
  call('HSET', jobKey(id), 'result', result, 'finishedAt', now)
  call('ZADD', finishedKey, id, id)
  keepNewest(finishedKey, options.keep)
  announce(queue, 'completed', id, 'result', result)
end

local queue, now = settings(), options.time
local id = call('INCR', counterKey)
call('HSET', jobKey(id), 'name', options.name, 'data', payload, 'options', cjson.encode(options.backoff), 'addedAt', now)
if options.delay > 0 then
  delay(queue, id, now + options.delay)
else
  enqueue(queue, id)
end
promote(queue, now)

id = take(queue)
local job = start(queue, id, now)
release(id)
if cjson.decode(job.options).kind == nil then
  fail(queue, id, job, now, 'no backoff')
else
  complete(queue, id, now, 'done')
end
return job.data
