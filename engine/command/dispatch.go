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
	shown   bool   // to the monitor
	refusal error  // the reply, if the handler is not to run
	seed    uint64 // of its random choices; 0 until it makes one
}

// prepare fills in a zero step. That is quicker than copying a new one.
func (s *step) prepare(cmd *Command, args [][]byte) {
	if s.cmd, s.args, s.access = cmd, args, cmd.access; cmd.vary != nil {
		s.access, _ = cmd.vary(args)
	}
	s.gated = cmd.Flags&(Exclusive|Scripted) != 0 || cmd.needsGate != nil && cmd.needsGate(args)
}

// hinted reports whether the step's keys are prefetched.
func (s *step) hinted() bool { return s.cmd.locksKeys() && (!s.gated || s.cmd.Flags&Scripted != 0) }

// Run runs a pipeline and appends the replies to c.Reply, which it flushes
// whenever they pass 64 KB. It stops early if a handler sets c.Closing. After
// an error, from Flush or in the middle of a streamed reply, the connection
// must be closed.
func (t *Table) Run(c *Call, requests [][][]byte) error {
	c.table, c.Wrote = t, c.Wrote && len(requests) == 0
	for len(requests) > 0 && !c.Closing {
		used, writes := t.plan(c, requests)
		requests = requests[used:]
		if c.writesRefused = nil; writes {
			c.Wrote, c.writesRefused = true, refusalOfWrites(c.Session.Admit())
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
		if run := t.running.Load(); run != nil && err == nil {
			err = c.awaitScript(run, cmd)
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
		writes = writes || c.flagsOf(cmd)&(Write|Scripted) != 0
		if alone {
			return i + 1, writes
		}
	}
	return len(requests), writes
}

// flagsOf adds to EXEC's flags those of its commands.
func (c *Call) flagsOf(cmd *Command) Flags {
	if cmd.Flags&executes != 0 && c.queue != nil {
		return cmd.Flags | c.queue.flags
	}
	return cmd.Flags
}

// enqueue adds a command to the batch and hints its keys.
func (c *Call) enqueue(cmd *Command, db int, args [][]byte) {
	c.batch = append(c.batch, step{})
	s := &c.batch[len(c.batch)-1]
	s.prepare(cmd, args)
	if s.db = db; s.hinted() {
		for _, key := range cmd.keys(args, &c.keys) {
			c.Session.Hint(db, key, s.access)
		}
	}
}

// refusalOfWrites turns the reason why there is no room into a reply. Reads still run.
func refusalOfWrites(err error) error {
	if err == nil {
		return nil
	}
	return Error("MISCONF Writes are refused: " + err.Error())
}

func (c *Call) runBatch() error {
	c.mark = c.table.clock()
	for i := range c.batch {
		var err error
		if c.replies == RepliesOn {
			err = c.dispatch(&c.batch[i], c.batch[i+1:])
		} else {
			err = c.dispatchSilently(&c.batch[i], c.batch[i+1:])
		}
		if err != nil || c.Closing {
			return err
		}
		if c.Between != nil && c.untimed == 0 {
			if err := c.Between(); err != nil {
				return err
			}
		}
		if len(c.Reply.Buf) >= flushSize {
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// dispatch runs, queues or refuses a command. It fails only if a reply that is being sent breaks off.
func (c *Call) dispatch(s *step, coming []step) error {
	c.Last = s.cmd
	err := s.refusal
	switch {
	case err != nil:
	case c.queue != nil && s.cmd.Flags&NotQueued == 0:
		c.origin = FromQueue
		err = c.permit(s)
		if c.origin = FromClient; err == nil {
			if err = c.postpone(s); err == nil {
				return nil
			}
		}
	default:
		err = c.permit(s)
	}
	if err != nil {
		c.refuse(s, err)
		return nil
	}
	var o Outcome
	if err = c.execute(s, coming); err != nil {
		if c.streaming {
			return err
		}
		c.discardReply()
		o.Error, o.Refused = c.replyError(err), s.refusal != nil // on waking
		if _, o.Relayed = errors.AsType[Relayed](err); o.Relayed {
			c.Errors--
		}
	} else if c.sharesTime(s, coming) {
		c.untimed++
		return nil
	}
	c.finish(s, o)
	return nil
}

func (c *Call) permit(s *step) error {
	cmd := s.cmd
	if cmd.Flags&NoMulti != 0 && c.origin == FromQueue {
		return Error("ERR Command not allowed inside a transaction")
	}
	if c.Host != nil {
		if err := c.Host.Permit(c, cmd, s.args); err != nil {
			return err
		}
	}
	switch {
	case c.writesRefused != nil && c.flagsOf(cmd)&Write != 0:
		return c.writesRefused
	case !c.CanWait() && cmd.Flags&Write != 0:
		return c.admitInUnit()
	}
	if run := c.table.running.Load(); run != nil && c.CanWait() {
		return c.awaitScript(run, cmd)
	}
	return nil
}

func (c *Call) refuse(s *step, why error) {
	// A web page can make a browser post to this port. The connection must
	// end before the lines of the body are taken for commands.
	if s.cmd == nil && (is(s.args[0], "post") || is(s.args[0], "host:")) {
		c.Closing = true
		return
	}
	if c.Closing { // it was killed while it waited
		return
	}
	if s.cmd != nil && s.cmd.Flags&executes != 0 && c.queue != nil {
		c.show(s) // or a monitor would see no end to the transaction
	}
	if c.CanWait() {
		why = c.abort(s.cmd, why)
	}
	c.finish(s, Outcome{Error: c.replyError(why), Refused: true})
}

// execute runs a step to its end.
func (c *Call) execute(s *step, coming []step) error {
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
			c.Session.Retry(func() { c.probe(coming) })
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
	c.replyStart, c.streaming, c.seed, c.announced = len(c.Reply.Buf), false, &s.seed, c.announced[:0]
	switch {
	case cmd.Flags&Scripted != 0:
		return c.runScripted(s)
	case s.gated && cmd.hasKeys():
		c.Session.LockAll(cmd.keys(s.args, &c.keys)...)
	case s.gated:
		c.Session.LockAll()
	case cmd.locksKeys():
		c.Session.Lock(cmd.keys(s.args, &c.keys), s.access)
	default:
		return c.runUnlocked(s)
	}
	if c.Tracking && cmd.Flags&ReadOnly != 0 && !c.Session.Probing() {
		c.Host.Reading(c, cmd.keys(s.args, &c.keys))
	}
	err := cmd.Run(c)
	if err == nil || !errors.Is(err, tree.ErrRetry) {
		c.show(s)
	}
	if c.Session.Changed() {
		c.logEffect()
	}
	if changes := c.Session.Changes(); len(changes) > 0 && c.Host != nil && !errors.Is(err, tree.ErrRetry) {
		c.Host.Changed(c, changes)
	}
	if cmd.Flags&Blocking != 0 {
		c.updateQueues(err)
	}
	c.Session.Unlock()
	return err
}

func (c *Call) runUnlocked(s *step) error {
	if s.cmd.Flags&Blocking != 0 {
		c.show(s)
	}
	err := s.cmd.Run(c)
	c.show(s)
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
