package command

import (
	"math"

	"terrace/engine/value"
)

func expireCommands() []Command {
	const changes, reads, conditions = Write | Fast, ReadOnly | Fast | noTouch, " [NX|XX|GT|LT]"
	return inGroup("generic", []Command{
		{Name: "expire", Arity: -3, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: expire(inSeconds),
			Syntax: "key seconds" + conditions, Summary: "Make a key expire after some seconds."},
		{Name: "pexpire", Arity: -3, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: expire(inMilliseconds),
			Syntax: "key milliseconds" + conditions, Summary: "Make a key expire after some milliseconds."},
		{Name: "expireat", Arity: -3, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: expire(atSeconds),
			Syntax: "key unix-seconds" + conditions, Summary: "Make a key expire at a Unix time in seconds."},
		{Name: "pexpireat", Arity: -3, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: expire(atMilliseconds),
			Syntax: "key unix-milliseconds" + conditions, Summary: "Make a key expire at a Unix time in milliseconds."},
		{Name: "persist", Arity: 2, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: persist,
			Syntax: "key", Summary: "Keep a key from expiring."},
		{Name: "ttl", Arity: 2, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: ttl(inSeconds),
			Syntax: "key", Summary: "Tell how many seconds a key has left."},
		{Name: "pttl", Arity: 2, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: ttl(inMilliseconds),
			Syntax: "key", Summary: "Tell how many milliseconds a key has left."},
		{Name: "expiretime", Arity: 2, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: ttl(atSeconds),
			Syntax: "key", Summary: "Tell when a key expires, as a Unix time in seconds."},
		{Name: "pexpiretime", Arity: 2, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: ttl(atMilliseconds),
			Syntax: "key", Summary: "Tell when a key expires, as a Unix time in milliseconds."},
	})
}

// A clock is one of the four ways in which commands write a time.
type clock struct {
	unit    int64 // in milliseconds
	fromNow bool  // otherwise from the Unix epoch
}

var (
	inSeconds      = clock{1000, true}
	inMilliseconds = clock{1, true}
	atSeconds      = clock{1000, false}
	atMilliseconds = clock{1, false}
)

func (c *Call) startOf(clock clock) int64 {
	if clock.fromNow {
		return c.Session.Now()
	}
	return 0
}

// deadline parses a time of at least least units into Unix milliseconds.
func (c *Call) deadline(arg []byte, clock clock, least int64) (int64, error) {
	n, err := parseInt(arg)
	if err != nil {
		return 0, err
	}
	origin := c.startOf(clock)
	if n < least || n > (math.MaxInt64-origin)/clock.unit {
		return 0, c.invalidExpireTime()
	}
	return origin + n*clock.unit, nil
}

func (c *Call) invalidExpireTime() error {
	return Error("ERR invalid expire time in '" + c.Last.Name + "' command")
}

// positiveDeadline is for the string commands, which refuse a time of zero or less.
func (c *Call) positiveDeadline(arg []byte, clock clock) (int64, error) {
	return c.deadline(arg, clock, 1)
}

// isPast reports whether a key with this deadline is to be deleted at once.
// Never in a replay: the commands that follow in the log found the key alive.
func (c *Call) isPast(deadline int64) bool {
	return deadline <= c.Session.Now() && !c.Session.Replaying()
}

func (c *Call) setDeadline(key []byte, deadline int64) error {
	if c.isPast(deadline) {
		return c.remove(key)
	}
	deadline = max(deadline, 1) // 0 would mean none
	c.Session.SetExpiry(key, deadline)
	c.logAs(wordPexpireat, key, c.number(deadline))
	return nil
}

func (c *Call) clearDeadline(key []byte, h value.Head) {
	if h.ExpireAt != 0 {
		c.Session.SetExpiry(key, 0)
		c.logAs(wordPersist, key)
		c.announceAs(eventPersist)
	}
}

type expireConditions struct{ nx, xx, gt, lt bool }

func parseExpireConditions(args [][]byte) (only expireConditions, err error) {
	for _, arg := range args {
		switch {
		case is(arg, "nx"):
			only.nx = true
		case is(arg, "xx"):
			only.xx = true
		case is(arg, "gt"):
			only.gt = true
		case is(arg, "lt"):
			only.lt = true
		default:
			return only, Error("ERR Unsupported option " + string(clip(arg, maxQuoted)))
		}
	}
	switch {
	case only.nx && (only.xx || only.gt || only.lt):
		return only, Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case only.gt && only.lt:
		return only, Error("ERR GT and LT options at the same time are not compatible")
	}
	return only, nil
}

// allow treats a key without a deadline as one that lives longest.
func (only expireConditions) allow(old, deadline int64) bool {
	if old == 0 {
		return !only.xx && !only.gt
	}
	return !only.nx && (!only.gt || deadline > old) && (!only.lt || deadline < old)
}

func expire(clock clock) func(*Call) error {
	return func(c *Call) error {
		only, err := parseExpireConditions(c.Args[3:])
		if err != nil {
			return err
		}
		deadline, err := c.deadline(c.Args[2], clock, math.MinInt64/clock.unit)
		if err != nil {
			return err
		}
		h, found, err := c.Session.Get(c.Args[1])
		if !found || !only.allow(h.ExpireAt, deadline) {
			c.Reply.Int(0)
			return err
		}
		c.Reply.Int(1)
		return c.setDeadline(c.Args[1], deadline)
	}
}

func persist(c *Call) error {
	h, _, err := c.Session.Get(c.Args[1])
	if err != nil {
		return err
	}
	c.replyBool(h.ExpireAt != 0)
	c.clearDeadline(c.Args[1], h)
	return nil
}

func ttl(clock clock) func(*Call) error {
	return func(c *Call) error {
		h, found, err := c.Session.Peek(c.Args[1])
		switch {
		case !found:
			c.Reply.Int(-2)
		case h.ExpireAt == 0:
			c.Reply.Int(-1)
		default:
			// Rounds to the nearest unit, and cannot overflow.
			ms := max(h.ExpireAt-c.startOf(clock), 0)
			c.Reply.Int(ms/clock.unit + ms%clock.unit*2/clock.unit)
		}
		return err
	}
}
