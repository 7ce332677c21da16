package command

import (
	"time"

	"terrace/engine"
)

// Host is what the server adds to the running of commands: access control, notifications and
// statistics. Its methods are called on the connection's goroutine.
type Host interface {
	// Permit comes before a command runs or is queued, and again when EXEC runs it or it wakes.
	// An error is the reply. It may wait only if the origin is FromClient, inside Untimed.
	Permit(c *Call, cmd *Command, args [][]byte) error
	// Reading comes under a ReadOnly command's locks, before its handler, if c.Tracking is set.
	Reading(c *Call, keys [][]byte)
	// Changed follows the handler of c.Last if the engine observed anything. The keys that
	// changed are still locked.
	Changed(c *Call, changes []engine.Change)
	// Finished follows the reply to any command but a queued one. cmd is nil for an unknown one.
	Finished(c *Call, cmd *Command, args [][]byte, o Outcome)
}

// Outcome is how a command ended.
type Outcome struct {
	Took    time.Duration // without its waits for a key or the client
	Error   string        // the error reply, if any
	Relayed bool          // Error is one that a script passes on: see Relayed
	Refused bool          // its handler did not run
	// Earlier counts the calls of the same Fast command that succeeded just before this one. Took
	// covers them, and they had no Finished of their own.
	Earlier int
}

// Origin is how a command comes to be run.
type Origin uint8

// With FromExec and FromScript, locks are held.
const (
	FromClient Origin = iota
	FromQueue         // it follows MULTI, and is only being queued
	FromWait          // it was blocked
	FromExec
	FromScript
)

// Origin is for the running command.
func (c *Call) Origin() Origin { return c.origin }

// CanWait reports whether the running command is alone, and so may keep its client waiting.
func (c *Call) CanWait() bool { return c.origin < FromExec }

// Untimed runs a wait that is not to count as the command's own time.
func (c *Call) Untimed(wait func() error) error {
	start := c.table.clock()
	err := wait()
	c.mark += c.table.clock() - start
	return err
}

// clock is monotonic, and costs half as much as time.Now.
func (t *Table) clock() time.Duration { return time.Since(t.made) }

// flush is Flush in the middle of a batch.
func (c *Call) flush() error { return c.Untimed(c.Flush) }

// finish tells the host of a command's end, which is also the start of the next.
func (c *Call) finish(s *step, o Outcome) {
	if c.Host != nil {
		now := c.table.clock()
		o.Took, o.Earlier, c.mark, c.untimed = now-c.mark, c.untimed, now, 0
		c.Host.Finished(c, s.cmd, s.args, o)
	}
}

// sharesTime reports whether a command that has succeeded can be timed together with the next.
// Reading the clock is a tenth of a pipelined GET. Whatever can make a Fast command slow ends
// the group, so that the time goes to the right one.
func (c *Call) sharesTime(s *step, coming []step) bool {
	const maxGroup, maxArgs = 16, 8
	return len(coming) > 0 && coming[0].cmd == s.cmd && s.cmd.Flags&(Fast|NotQueued|PubSub) == Fast && !c.TimeEach && !c.Tracking &&
		c.untimed < maxGroup-1 && len(s.args) <= maxArgs && len(s.args[len(s.args)-1])+len(c.Reply.Buf) < flushSize &&
		!c.streaming && !c.Session.Delayed()
}
