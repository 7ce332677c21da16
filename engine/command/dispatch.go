package command

import (
	"errors"
	"time"

	"terrace/engine"
	"terrace/engine/tree"
)

// maxBatch bounds how many commands are prefetched and admitted together.
const maxBatch = 128

// A step is a request that has been looked up and waits in a batch.
type step struct {
	cmd     *Command
	args    [][]byte
	db      int
	access  engine.Access
	gated   bool
	probed  bool   // and it missed no page
	refusal error  // the reply, if the handler is not to run
	seed    uint64 // of its random choices; 0 until it makes one
}

// Run runs a pipeline and appends the replies to c.Reply, which it flushes
// whenever they pass 64 KB. It stops early if a handler sets c.Closing. After
// an error, from Flush or in the middle of a streamed reply, the connection
// must be closed.
func (t *Table) Run(c *Call, requests [][][]byte) error {
	c.Wrote = c.Wrote && len(requests) == 0
	for len(requests) > 0 && !c.Closing {
		used, writes := t.plan(c, requests)
		requests = requests[used:]
		if writes {
			c.Wrote = true
			c.admit()
		}
		c.Session.Prefetch()
		err := c.runBatch()
		c.Session.Release()
		c.forget()
		if err != nil {
			return err
		}
	}
	return nil
}

// plan takes the next batch off requests and hints its keys.
func (t *Table) plan(c *Call, requests [][][]byte) (used int, writes bool) {
	db := c.Session.DB()
	for i, args := range requests {
		if len(c.batch) == maxBatch {
			return i, writes
		}
		if len(args) == 0 {
			continue
		}
		cmd, err := t.resolve(args)
		if err == nil && !c.Authenticated && cmd.Flags&NoAuth == 0 {
			err = errNoAuth
		}
		if err != nil {
			c.batch = append(c.batch, step{cmd: cmd, args: args, refusal: err})
			continue
		}
		alone := cmd.Flags&Barrier != 0
		if alone && len(c.batch) > 0 {
			return i, writes
		}
		c.enqueue(cmd, db, args)
		writes = writes || cmd.Flags&Write != 0
		if alone {
			return i + 1, writes
		}
	}
	return len(requests), writes
}

// enqueue adds a command to the batch and hints its keys.
func (c *Call) enqueue(cmd *Command, db int, args [][]byte) {
	access := cmd.access
	if cmd.vary != nil {
		access, _ = cmd.vary(args)
	}
	gated := cmd.Flags&exclusive != 0 || cmd.needsGate != nil && cmd.needsGate(args)
	c.batch = append(c.batch, step{cmd: cmd, args: args, db: db, access: access, gated: gated})
	if cmd.locksKeys() && !gated {
		for _, key := range cmd.keys(args, &c.keys) {
			c.Session.Hint(db, key, access)
		}
	}
}

// admit waits until the batch's writes have room. If they cannot be taken it
// refuses them, and the reads still run.
func (c *Call) admit() {
	err := c.Session.Admit()
	if err == nil {
		return
	}
	refusal := Error("MISCONF Writes are refused: " + err.Error())
	for i := range c.batch {
		if s := &c.batch[i]; s.refusal == nil && s.cmd.Flags&Write != 0 {
			s.refusal = refusal
		}
	}
}

func (c *Call) runBatch() error {
	for i := range c.batch {
		s := &c.batch[i]
		c.Last = s.cmd
		if s.refusal != nil {
			c.refuse(s)
		} else if err := c.execute(i); err != nil {
			if c.streaming {
				return err
			}
			c.discardReply()
			c.replyError(err)
		}
		if c.Closing {
			return nil
		}
		if len(c.Reply.Buf) >= flushSize {
			if err := c.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Call) refuse(s *step) {
	// A web page can make a browser post to this port. The connection must
	// end before the lines of the body are taken for commands.
	if is(s.args[0], "post") || is(s.args[0], "host:") {
		c.Closing = true
		return
	}
	c.replyError(s.refusal)
}

// execute runs a step of the batch to its end.
func (c *Call) execute(i int) error {
	s := &c.batch[i]
	c.Commands++
	for {
		err := c.attempt(s)
		switch {
		case err == nil:
			if c.spill.size > 0 {
				err = c.sendSpilled()
			}
		case errors.Is(err, tree.ErrRetry):
			c.discardReply()
			c.Session.Retry(func() { c.probe(c.batch[i+1:]) })
			continue
		case errors.Is(err, errBlocked):
			if err = c.awaitTurn(s); errors.Is(err, errBlocked) {
				continue
			}
		}
		c.Session.End()
		c.blocked.deadline = time.Time{}
		return err
	}
}

// attempt runs the handler once, under its locks, and logs what it changed.
func (c *Call) attempt(s *step) error {
	cmd := s.cmd
	c.Args, c.Last, c.effectAccess, c.errorsBefore = s.args, cmd, s.access, c.Errors
	c.effect, c.effectStarts, c.numbers = c.effect[:0], c.effectStarts[:0], c.numbers[:0]
	c.replyStart, c.streaming, c.seed = len(c.Reply.Buf), false, &s.seed
	switch {
	case s.gated && cmd.hasKeys():
		c.Session.LockAll(cmd.keys(s.args, &c.keys)...)
	case s.gated:
		c.Session.LockAll()
	case cmd.locksKeys():
		c.Session.Lock(cmd.keys(s.args, &c.keys), s.access)
	default:
		return cmd.Run(c)
	}
	err := cmd.Run(c)
	if c.Session.Changed() {
		c.logEffect()
	}
	if cmd.Flags&Blocking != 0 {
		c.updateQueues(err)
	}
	c.Session.Unlock()
	return err
}

// probe finds out which cold pages the coming commands need first, so that one wait for
// the disk serves them all.
func (c *Call) probe(coming []step) {
	defer c.Session.Select(c.Session.DB())
	for i := range coming {
		s := &coming[i]
		if s.probed || s.refusal != nil || s.gated || !s.cmd.locksKeys() || s.cmd.Flags&Blocking != 0 || s.access == engine.Overwrite {
			continue
		}
		c.Session.Select(s.db)
		missed, room := c.Session.Probe(func() {
			_ = c.attempt(s)
			c.discardReply()
		})
		if s.probed = !missed; !room {
			return
		}
	}
}

func (c *Call) logEffect() {
	if c.unlogged {
		c.unlogged = false
		c.Session.Log(c.effectAccess)
		return
	}
	if len(c.effect) == 0 {
		// The client's name for the command may come from rename-command.
		called := c.Args[0]
		c.Args[0] = c.Last.logName
		c.Session.Log(c.effectAccess, c.Args)
		c.Args[0] = called
		return
	}
	start := 0
	c.effects = c.effects[:0]
	for _, end := range c.effectStarts {
		c.effects, start = append(c.effects, c.effect[start:end]), end
	}
	c.effects = append(c.effects, c.effect[start:])
	c.Session.Log(c.effectAccess, c.effects...)
}
