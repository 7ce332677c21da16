package command

import (
	"sync/atomic"
	"time"
)

// scriptRun is what other clients see of a script. They wait here and not for the gate,
// so that they can be told when it has become too long.
type scriptRun struct {
	done   chan struct{}
	busyAt atomic.Int64 // on the table's clock; 0 if never, or not yet known
	busy   Error        // set before busyAt
}

// runScripted runs a Scripted command's handler as one unit.
func (c *Call) runScripted(s *step) error {
	t, run := c.table, &scriptRun{done: make(chan struct{})}
	if c.CanWait() {
		// Others hear of the script before the gate closes, or they would be caught at it.
		c.Session.ApproachGate()
		t.running.CompareAndSwap(nil, run)
	}
	c.Session.BeginAll(s.cmd.keys(s.args, &c.keys))
	t.run = run
	t.running.Store(run)
	c.show(s)
	err := s.cmd.Run(c)
	c.errorsBefore = c.Errors // those of its commands stay counted if it fails
	t.running.Store(nil)
	close(run.done)
	c.Session.Finish()
	return err
}

// Busy reports whether a script has run for so long that other commands are refused.
func (t *Table) Busy() bool { return t.untilBusy(t.running.Load()) <= 0 }

// untilBusy returns a short time if the script has no deadline yet.
func (t *Table) untilBusy(run *scriptRun) time.Duration {
	if run == nil || run.busyAt.Load() == 0 {
		return 10 * time.Millisecond
	}
	return time.Duration(run.busyAt.Load()) - t.clock()
}

// awaitScript returns when a script has ended, or with the refusal of a command that
// cannot run beside a long one. That may be another script, which got to the gate first.
func (c *Call) awaitScript(run *scriptRun, cmd *Command) error {
	t := c.table
	return c.Untimed(func() error {
		timer := time.NewTimer(t.untilBusy(run))
		defer timer.Stop()
		for {
			select {
			case <-run.done:
				return nil
			case <-timer.C:
			}
			current := t.running.Load()
			switch wait := t.untilBusy(current); {
			case wait > 0:
				timer.Reset(wait)
			case cmd.Flags&AllowBusy == 0 || cmd.hasKeys(): // WATCH would wait for its keys
				return current.busy
			default:
				return nil
			}
		}
	})
}
