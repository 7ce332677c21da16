-- A fixed-window rate limiter. KEYS: the counter. ARGV: the limit, the window in milliseconds.
local used = redis.call('INCR', KEYS[1])
if used == 1 then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
if used > tonumber(ARGV[1]) then
  return 0
end
return 1
