package memtier

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Clock is the time of a record's last use, in ticks. It wraps after two years.
type Clock uint32

const tickMilliseconds = 16

// ClockAt converts Unix milliseconds.
func ClockAt(ms int64) Clock { return Clock(ms / tickMilliseconds) }

// since is zero for a use that another caller stamped with a slightly later clock.
func (now Clock) since(then Clock) int64 { return max(int64(int32(now-then)), 0) }

type ranking uint8

const (
	byReuse ranking = iota
	byRecency
	byFrequency
	byChance
	byDeadline
)

// Policy decides which records are demoted first.
type Policy struct {
	ranking       ranking
	volatileFirst bool
	samples       int
	logFactor     int
	decayMinutes  int
}

// NewPolicy takes a value of maxmemory-policy and the settings that go with it.
func NewPolicy(name string, samples, lfuLogFactor, lfuDecayMinutes int) (Policy, error) {
	rank, ok := map[string]ranking{
		"noeviction": byReuse, "volatile-ttl": byDeadline,
		"allkeys-lru": byRecency, "volatile-lru": byRecency,
		"allkeys-lfu": byFrequency, "volatile-lfu": byFrequency,
		"allkeys-random": byChance, "volatile-random": byChance,
	}[name]
	if !ok {
		return Policy{}, fmt.Errorf("unknown maxmemory-policy %q", name)
	}
	switch rank {
	case byChance:
		samples = 1
	case byReuse:
		// Records seen once stay in about one part in this many of memory, and a
		// scan can take no more than that from the others.
		samples *= 3
	}
	return Policy{rank, strings.HasPrefix(name, "volatile-"), max(samples, 1), lfuLogFactor, lfuDecayMinutes}, nil
}

// SetPolicy needs no lock, keeps p, and takes effect at once. As in Redis, use counts need time to adjust to it.
func (s *Shard) SetPolicy(p *Policy) { s.policy.Store(p) }

const (
	// Redis starts its logarithmic counter here, so that a new key gets time to be used.
	firstLFUCount = 5
	// byReuse counts uses up to this, and lets a record idle reuseWeight times as
	// long as an unused one for each.
	maxReuses   = 15
	reuseWeight = 6
)

func (p *Policy) firstFrequency() uint8 {
	if p.ranking == byFrequency {
		return firstLFUCount
	}
	return 0
}

// decayed returns the LFU counter less one for each period without a use.
func (p *Policy) decayed(b stored, now Clock) uint8 {
	if p.decayMinutes == 0 {
		return b[frequencyAt]
	}
	// Counting period boundaries, as Redis does, also ages keys that are used often.
	period := int64(p.decayMinutes) * time.Minute.Milliseconds() / tickMilliseconds
	then := int64(b.clock())
	periods := (then+now.since(b.clock()))/period - then/period
	return uint8(max(int64(b[frequencyAt])-periods, 0))
}

// Touch records a use of the entry.
func (s *Shard) Touch(e *Entry, now Clock) {
	count := e.stored[frequencyAt]
	if s.policy.Load().ranking == byFrequency {
		count = s.policy.Load().decayed(e.stored, now)
		odds := uint64(max(int(count)-firstLFUCount, 0))*uint64(s.policy.Load().logFactor) + 1
		if count < math.MaxUint8 && s.random.Uint64()%odds == 0 {
			count++
		}
	} else {
		count = min(count, maxReuses-1) + 1
	}
	// Most uses of a hot record change nothing, and its cache line can stay shared.
	if count != e.stored[frequencyAt] || now != e.stored.clock() {
		e.stored.setUse(now, count)
	}
}

// Usage returns how long the entry has been idle, and its LFU counter.
func (s *Shard) Usage(e *Entry, now Clock) (time.Duration, int) {
	idle := time.Duration(now.since(e.stored.clock())) * tickMilliseconds * time.Millisecond
	return idle, int(s.policy.Load().decayed(e.stored, now))
}

// SetUsage is the reverse of Usage, for the one of the two that the policy goes by. A negative
// one changes nothing.
func (s *Shard) SetUsage(e *Entry, now Clock, idleSeconds int64, frequency int) {
	const maxIdleSeconds = 180 * 24 * 3600 // well short of where the clock wraps
	switch lfu := s.policy.Load().ranking == byFrequency; {
	case lfu && frequency >= 0:
		e.stored.setUse(now, uint8(frequency))
	case !lfu && idleSeconds >= 0:
		ticks := (min(idleSeconds, maxIdleSeconds)*1000 + tickMilliseconds - 1) / tickMilliseconds
		e.stored.setUse(now-Clock(ticks), e.stored[frequencyAt])
	}
}

// score is higher for records that should go sooner.
func (p *Policy) score(b stored, now Clock) int64 {
	idle := now.since(b.clock())
	switch p.ranking {
	case byReuse:
		return (idle + 1) << 8 / (1 + reuseWeight*int64(min(b[frequencyAt], maxReuses)))
	case byFrequency:
		return int64(math.MaxUint8-p.decayed(b, now))<<32 | idle
	case byDeadline:
		var r Record
		if b.decode(&r); r.ExpireAt != 0 {
			return math.MaxInt64 - r.ExpireAt
		}
	}
	return idle
}
