package server

import (
	"terrace/engine"
	"terrace/engine/command"
)

// A connection is its commands' Host. Every command comes through here, so each feature that
// is not in use must cost no more than a test.

// Permit decides whether a command may run.
func (c *conn) Permit(call *command.Call, cmd *command.Command, args [][]byte) error {
	if u := c.user(); !u.Unrestricted() {
		if err := c.authorize(call, u, cmd, args); err != nil {
			return err
		}
	}
	if call.Subscribed && !call.Reply.RESP3 && call.CanWait() {
		if err := permitSubscriber(cmd); err != nil {
			return err
		}
	}
	if c.monitoring.Load() {
		if err := permitMonitor(cmd); err != nil {
			return err
		}
	}
	if cmd.Flags&mayWriteFlags != 0 || c.server.pauses.current.Load() != nil {
		return c.obeyPause(call, cmd, args)
	}
	return nil
}

// Reading hears of the keys that a tracking client reads.
func (c *conn) Reading(call *command.Call, keys [][]byte) {
	c.trackReads(keys)
}

// Changed hears of what a command did to the keyspace.
func (c *conn) Changed(call *command.Call, changes []engine.Change) {
	c.invalidateChanges(call, changes)
	c.server.notifyOfCommand(call, changes)
}

// Finished hears of a command's end.
func (c *conn) Finished(call *command.Call, cmd *command.Command, args [][]byte, o command.Outcome) {
	c.record(cmd, args, o)
	if t := &c.tracking; t.caching || len(t.unsent) > 0 {
		c.finishTracked(call, cmd)
	}
	if c.hasPaused && call.CanWait() {
		c.awaitWriters()
	}
	if o.Error == "" && cmd.Flags&command.PubSub != 0 {
		c.confirmSubscription(cmd, args)
	}
}
