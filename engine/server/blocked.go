package server

import (
	"strings"
	"time"

	"terrace/codec"
	"terrace/engine/command"
)

// wait holds a blocked command. Nothing reads the socket meanwhile, so housekeeping looks
// out for a client that has left, and so does the wait itself before the command takes anything.
func (c *conn) wait(wake <-chan struct{}, deadline time.Time) (err error) {
	c.endTurn()
	c.leaveSeat()
	c.publish(false)
	if len(c.call.Reply.Buf) == 0 {
		c.releaseOutput()
		defer c.output.Lock()
	}
	var timeout <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		timeout = timer.C
	}
	c.timed.Store(timeout != nil)
	c.setBlocked(true)
	if !c.killed.Load() {
		select {
		case <-wake:
			c.killIfGone()
		case <-timeout:
			err = command.ErrTimeout
		case err = <-c.interruption:
		}
	}
	c.setBlocked(false)
	select {
	case err = <-c.interruption: // CLIENT UNBLOCK has answered that it worked
	default:
	}
	if c.killed.Load() {
		c.call.Closing = true
		return errKilled
	}
	return err
}

func (c *conn) setBlocked(blocked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blocked.Store(blocked)
}

// interrupt reports whether there was a wait to end.
func (c *conn) interrupt(why error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.blocked.Swap(false) {
		return false
	}
	c.interruption <- why
	return true
}

func (c *conn) killIfGone() {
	gone := false
	// Control keeps the descriptor from being closed meanwhile.
	_ = c.raw.Control(func(fd uintptr) { gone = peerClosed(int(fd)) })
	if gone {
		c.kill()
	}
}

func clientUnblock(call *command.Call) error {
	why := command.ErrTimeout
	switch options := call.Args[3:]; {
	case len(options) > 1:
		return call.BadSubcommandOptions()
	case len(options) == 0 || strings.EqualFold(string(options[0]), "timeout"):
	case strings.EqualFold(string(options[0]), "error"):
		why = command.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
	default:
		return command.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, ok := codec.ParseInt(call.Args[2])
	if !ok {
		return command.ErrNotInteger
	}
	s := connOf(call).server
	s.mu.Lock()
	other := s.conns[id]
	s.mu.Unlock()
	if other != nil && !other.paused.Load() && other.interrupt(why) {
		call.Reply.Int(1)
	} else {
		call.Reply.Int(0)
	}
	return nil
}
