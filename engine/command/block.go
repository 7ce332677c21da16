package command

import (
	"errors"
	"math"
	"math/big"
	"time"

	"terrace/engine"
	"terrace/engine/tree"
	"terrace/engine/value"
)

// ErrTimeout ends a blocked command with the reply that it gives when its time is up.
var ErrTimeout = errors.New("the wait is over")

var errBlocked = errors.New("the command must wait")

// blockage is the state of a command that waits.
type blockage struct {
	keys     [][]byte
	ready    engine.Readiness
	deadline time.Time
	wake     <-chan struct{} // nil until it is queued
}

// block is what a Blocking command's handler returns if it has nothing to reply yet. It is
// run again when ready says so for one of the keys. A timeout of 0 is for ever; only the
// first run's counts. What it has stored stays, and is logged.
func (c *Call) block(keys [][]byte, timeout time.Duration, ready engine.Readiness) error {
	b := &c.blocked
	if b.keys, b.ready = keys, ready; timeout > 0 && b.deadline.IsZero() {
		b.deadline = time.Now().Add(timeout)
	}
	return errBlocked
}

func (c *Call) mayBlock() bool { return c.Wait != nil && c.CanWait() }

// updateQueues follows each run of a Blocking command, under its locks.
func (c *Call) updateQueues(outcome error) {
	switch b := &c.blocked; {
	case errors.Is(outcome, errBlocked):
		// A client that has a turn must not be held up by sending earlier replies.
		if b.wake = nil; c.replyStart == 0 && c.mayBlock() {
			b.wake = c.Session.Await(b.keys, b.ready)
		}
		b.keys, b.ready = nil, nil
	case c.Session.Waiting() && !errors.Is(outcome, tree.ErrRetry):
		c.Session.StopWaiting()
	}
}

// awaitTurn returns errBlocked if the command is to be run again.
func (c *Call) awaitTurn(s *step) error {
	c.discardReply()
	c.Session.End()
	err := ErrTimeout
	switch b := &c.blocked; {
	case !c.mayBlock():
	case b.wake == nil:
		if err := c.flush(); err != nil {
			c.streaming = true
			return err
		}
		// The client may have been slow, and a pause may have begun.
		if s.refusal = c.permit(s); s.refusal == nil {
			return errBlocked
		}
		err = s.refusal
	default:
		c.Session.Release()
		if err = c.Untimed(func() error { return c.Wait(b.wake, b.deadline) }); err == nil && c.Host != nil {
			c.origin = FromWait
			err = c.Host.Permit(c, s.cmd, s.args)
			c.origin, s.refusal = FromClient, err
		}
		if err == nil {
			return errBlocked
		}
		c.Session.Lock(s.cmd.keys(s.args, &c.keys), engine.Inspect)
		c.Session.StopWaiting()
		c.Session.Unlock()
	}
	switch {
	case c.Closing: // it was killed, and gets no reply
	case errors.Is(err, ErrTimeout):
		c.Reply.NullArray()
	default:
		return err
	}
	return nil
}

// Block is Wait for a command that holds no lock and waits for no key. It first sends the
// earlier replies, and lets go of what was read ahead. The command must be one that CanWait.
func (c *Call) Block(wake <-chan struct{}, deadline time.Time) error {
	c.Session.Release()
	err := c.flush()
	if c.replyStart = 0; err != nil {
		c.Closing = true
	} else {
		err = c.Untimed(func() error { return c.Wait(wake, deadline) })
	}
	c.streaming = c.Closing // so that the error is no reply
	return err
}

// holds is the readiness of a command that pops: a value that exists is never empty.
func holds(t value.Type) engine.Readiness {
	return func(_ int, h value.Head) bool { return h.Kind.Type() == t }
}

// firstToPop returns the first of the keys that has a value, which must be of that type.
// If none has, the head is zero.
func (c *Call) firstToPop(keys [][]byte, t value.Type) (key []byte, h value.Head, err error) {
	for _, key := range keys {
		if c.Session.Reserved(key) {
			continue
		}
		if h, err := c.open(key, t); err != nil || h.Exists() {
			return key, h, err
		}
	}
	return nil, value.Head{}, nil
}

// parseMultiPop takes "numkeys key [key ...] end [COUNT count]", where end is one of two words.
func parseMultiPop(args [][]byte, first, second string) (keys [][]byte, isSecond bool, count int64, err error) {
	n, err := parseAtLeast(args[0], 1, "ERR numkeys should be greater than 0")
	if err != nil {
		return nil, false, 0, err
	}
	if n >= int64(len(args)-1) {
		return nil, false, 0, ErrSyntax
	}
	keys, end, options := args[1:1+n], args[1+n], args[2+n:]
	if !is(end, first) && !is(end, second) {
		return nil, false, 0, ErrSyntax
	}
	if count = 1; len(options) >= 2 && is(options[0], "count") {
		count, err = parseAtLeast(options[1], 1, "ERR count should be greater than 0")
		options = options[2:]
	}
	if err == nil && len(options) > 0 {
		err = ErrSyntax
	}
	return keys, is(end, second), count, err
}

// parseTimeout takes seconds, and rounds up to milliseconds.
func (c *Call) parseTimeout(arg []byte) (time.Duration, error) {
	const unit = 1000
	if n, err := parseInt(arg); err == nil && n >= 0 && n <= math.MaxInt32 {
		return c.timeout(n * unit)
	}
	seconds, err := parseLongDouble(arg)
	if err != nil {
		return 0, Error("ERR timeout is not a float or out of range")
	}
	ms, rounding := seconds.Mul(seconds, big.NewFloat(unit)).Int64()
	if rounding == big.Below && ms < math.MaxInt64 {
		ms++
	}
	return c.timeout(ms)
}

// ParseMillis takes a timeout in milliseconds.
func (c *Call) ParseMillis(arg []byte) (time.Duration, error) {
	ms, err := parseInt(arg)
	if err != nil {
		return 0, Error("ERR timeout is not an integer or out of range")
	}
	return c.timeout(ms)
}

// timeout checks a number of milliseconds.
func (c *Call) timeout(ms int64) (time.Duration, error) {
	const forEver = math.MaxInt64 / int64(time.Millisecond) / 2
	switch {
	case ms < 0:
		return 0, Error("ERR timeout is negative")
	case ms > math.MaxInt64/2 && ms > math.MaxInt64-c.Session.Now():
		return 0, Error("ERR timeout is out of range")
	}
	return time.Duration(min(ms, forEver)) * time.Millisecond, nil
}
