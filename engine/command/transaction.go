package command

import (
	"fmt"
	"strings"
)

func transactionCommands() []Command {
	const flags = NoScript | Loading | Stale
	return inGroup("transactions", []Command{
		{Name: "multi", Arity: 1, Flags: flags | Fast | AllowBusy | NotQueued, Run: multi,
			Summary: "Queue the commands that follow, until EXEC."},
		{Name: "exec", Arity: 1, Flags: flags | SkipSlowlog | NotQueued | executes, Run: exec,
			Summary: "Run the queued commands as one, unless a watched key has changed."},
		{Name: "discard", Arity: 1, Flags: flags | Fast | AllowBusy | NotQueued, Run: discard,
			Summary: "Drop the queued commands, and stop watching."},
		{Name: "watch", Arity: -2, Flags: flags | Fast | AllowBusy | NotQueued | noTouch, Keys: everyArg, KeyUse: "RO", Run: watch,
			Syntax: "key [key ...]", Summary: "Have the next EXEC do nothing if one of these keys changes or expires first."},
		{Name: "unwatch", Arity: 1, Flags: flags | Fast | AllowBusy, Run: unwatch,
			Summary: "Stop watching all keys."},
	})
}

// TransactionState describes a connection's transaction and watches.
type TransactionState struct {
	Open   bool
	Queued int
	Flags  Flags // those of all the queued commands
	// The memory of the queue, and of the watches.
	Bytes, WatchBytes int64
	Watched           int
	Dirty             bool // a watched key has changed
}

// Transaction is for the connection's own goroutine.
func (c *Call) Transaction() (state TransactionState) {
	state.Watched, state.WatchBytes, state.Dirty = c.Session.Watching()
	if q := c.queue; q != nil {
		state.Open, state.Queued, state.Flags, state.Bytes = true, q.count, q.flags, q.bytes
	}
	return state
}

// Discard ends any transaction, and all watches. It must be called when a connection closes.
func (c *Call) Discard() {
	c.Session.Unwatch()
	if c.queue != nil {
		c.queue.release()
		c.queue = nil
	}
}

func multi(c *Call) error {
	if c.queue != nil {
		return Error("ERR MULTI calls can not be nested")
	}
	c.queue = newQueue(c.Session.Engine().Buffers())
	c.Reply.OK()
	return nil
}

func discard(c *Call) error {
	if c.queue == nil {
		return Error("ERR DISCARD without MULTI")
	}
	c.Discard()
	c.Reply.OK()
	return nil
}

func watch(c *Call) error {
	if c.queue != nil {
		return Error("ERR WATCH inside MULTI is not allowed")
	}
	for _, key := range c.Args[1:] {
		if err := c.Session.Watch(key); err != nil {
			return err
		}
	}
	c.Reply.OK()
	return nil
}

func unwatch(c *Call) error {
	c.Session.Unwatch()
	c.Reply.OK()
	return nil
}

// transactionLimit bounds the memory that a transaction's changed keys may take. No checkpoint
// can write them out before its end, so a large one takes the process past maxmemory.
func (c *Call) transactionLimit() int64 { return max(c.Session.Engine().MaxMemory(), 256<<20) }

// postpone queues a command. It refuses what would pass the limit by its own size, since
// nothing has changed yet.
func (c *Call) postpone(s *step) error {
	q := c.queue
	if s.hinted() {
		c.Session.Unhint(s.cmd.keys(s.args, &c.keys))
	}
	if !q.failed {
		q.add(s)
	}
	const surelyFits = 128 << 20
	if q.headBytes > surelyFits && q.headBytes > c.transactionLimit() {
		return errTooManyChanges("transaction", c.transactionLimit())
	}
	c.Reply.Status("QUEUED")
	return nil
}

func errTooManyChanges(by string, limit int64) error {
	return Error(fmt.Sprintf("OOM command not allowed when the keys that one %s changes pass %d bytes; split it, or raise 'maxmemory'.", by, limit))
}

// abort follows the refusal of a command, and returns the reply.
func (c *Call) abort(cmd *Command, refusal error) error {
	if cmd != nil && cmd.Flags&executes != 0 {
		c.Discard()
		return Error("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(replyText(refusal), "ERR "))
	}
	if c.queue != nil {
		c.queue.fail()
	}
	return refusal
}

func exec(c *Call) error {
	q, s := c.queue, c.Session
	if q == nil {
		return Error("ERR EXEC without MULTI")
	}
	defer c.Discard()
	if q.failed {
		return Error("EXECABORT Transaction discarded because of previous errors.")
	}
	c.queue = nil // or its commands would be queued again
	defer q.release()
	steps := q.next(c.table)
	if q.needsGate || q.count > len(steps) {
		s.BeginAll(nil)
		s.Expect(q.keysOf(steps, false))
	} else {
		s.Begin(q.keysOf(steps, true), q.access)
	}
	if s.Tripped() {
		s.Finish()
		c.Reply.NullArray()
		return nil
	}
	s.Unwatch()
	c.Reply.Array(q.count)
	return c.runQueue(q, steps)
}

// runQueue runs every command whatever happens to the replies, which wait for the locks to go.
func (c *Call) runQueue(q *queue, steps []step) (broken error) {
	cmd, args, mark, flush := c.Last, c.Args, c.mark, c.Flush
	q.call, c.Flush, c.origin = c, q.stash, FromExec
	c.mark, c.dirtyLimit = c.table.clock(), 2*c.transactionLimit()
	for len(steps) > 0 {
		for i := range steps {
			if err := c.dispatch(&steps[i], nil); err != nil {
				broken = err
			}
			if err := c.Flush(); err != nil {
				broken = err
			}
		}
		if steps = q.next(c.table); len(steps) > 0 {
			c.Session.Expect(q.keysOf(steps, false))
		}
	}
	c.Session.Finish()
	c.Last, c.Args, c.mark, c.Flush, c.origin = cmd, args, mark, flush, FromClient
	if c.streaming = true; broken != nil || q.replies.size == 0 {
		return broken
	}
	c.spill, c.replyStart = q.replies, 0
	return c.sendSpilled()
}

// stashReplies stands in for Flush while a transaction runs. Replies that the disk does not take
// stay in memory. If that is too much they are dropped, and the connection must be closed.
func (q *queue) stashReplies() error {
	c, file := q.call, &q.replies
	if len(c.Reply.Buf) < spillSize {
		return nil
	}
	if q.cannotStash {
		if int64(len(c.Reply.Buf)) <= c.Session.Engine().MaxMemory()/8 {
			return nil
		}
		c.Reply.Buf = c.Reply.Buf[:0]
		return errRepliesTooLong
	}
	var err error
	if file.file == nil {
		file.file, err = c.Session.Engine().OpenTemp()
	}
	if err == nil {
		_, err = file.file.Write(c.Reply.Buf)
	}
	if err == nil {
		file.size, c.Reply.Buf = file.size+int64(len(c.Reply.Buf)), c.Reply.Buf[:0]
	}
	q.cannotStash = err != nil || file.size > maxTransactionReplies
	return nil
}
