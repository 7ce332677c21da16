package command

import (
	"fmt"
	"time"

	"terrace/codec"
)

// maxScriptEffects keeps a script that never stops writing from filling the disk.
const maxScriptEffects = 1 << 30

// ScriptOptions are a script's limits.
type ScriptOptions struct {
	// Busy is the reply to other clients once it has run for BusyAfter, unless that is 0.
	BusyAfter time.Duration
	Busy      Error
	// MaxReply bounds the reply of each command that it calls, which is held in memory.
	MaxReply int
}

// Script is a running script's way to the commands. The gate lets only one run at a time.
type Script struct {
	call   Call
	step   step // here, or each command would allocate one
	db     int
	wrote  bool
	logged int64 // before it began
}

// BeginScript is for the handler of a Scripted command, which must call End.
func (c *Call) BeginScript(o ScriptOptions) *Script {
	t := c.table
	s, inner := &t.script, &t.script.call
	dirty, logged := c.Session.Backlog()
	s.db, s.wrote, s.logged = c.Session.DB(), false, logged
	inner.table, inner.Session, inner.Client, inner.Host = t, c.Session, c.Client, c.Host
	inner.MaxBulk, inner.Tracking, inner.writesRefused = c.MaxBulk, c.Tracking, c.writesRefused
	inner.origin, inner.outer, inner.maxReply = FromScript, c, o.MaxReply
	inner.dirtyLimit = dirty + c.Session.Engine().MaxMemory()/2
	if o.BusyAfter > 0 {
		t.run.busy = o.Busy
		t.run.busyAt.Store(int64(t.clock() + o.BusyAfter))
	}
	return s
}

// End undoes the script's SELECT.
func (s *Script) End() {
	c := &s.call
	c.Session.Select(s.db)
	c.outer.Commands, c.outer.Errors = c.outer.Commands+c.Commands, c.outer.Errors+c.Errors
	c.forget()
	s.step = step{}
	if cap(c.Reply.Buf) > flushSize {
		c.Reply.Buf = nil
	}
	c.Session, c.Client, c.Host, c.outer, c.Commands, c.Errors = nil, nil, nil, nil, 0, 0
}

// Resolve finds a request's row, which is nil if there is none, and checks its arity.
func (s *Script) Resolve(args [][]byte) (*Command, error) { return s.call.table.resolve(args) }

// Call runs a command that Resolve has accepted. Its reply is valid until the next.
func (s *Script) Call(cmd *Command, args [][]byte, resp3 bool) []byte {
	c, one := &s.call, &s.step
	*one = step{}
	one.prepare(cmd, args)
	c.Reply, c.mark = codec.Reply{Buf: c.Reply.Buf[:0], RESP3: resp3}, c.table.clock()
	if cmd.Flags&Write != 0 {
		if _, logged := c.Session.Backlog(); logged-s.logged > maxScriptEffects {
			one.refusal = Error("OOM command not allowed when the writes of one script pass 1 GiB; split it.")
		}
	}
	before := c.Commands
	_ = c.dispatch(one, nil) // fails only for a reply that is being sent
	s.wrote = s.wrote || cmd.Flags&Write != 0 && c.Commands > before
	return c.Reply.Buf
}

// Refuse tells the host of a command that the script may not call.
func (s *Script) Refuse(cmd *Command, args [][]byte, why error) {
	s.call.Errors++
	s.call.finish(&step{cmd: cmd, args: args}, Outcome{Error: replyText(why), Refused: true})
}

// Stream is for the script's own reply, after each part: a long one is not held in memory.
func (s *Script) Stream() error { return s.call.outer.stream() }

// Wrote reports whether the script has run a write command.
func (s *Script) Wrote() bool { return s.wrote }

// CanWrite returns the error that a write would get.
func (s *Script) CanWrite() error { return s.call.writesRefused }

// Abandon gives up a script that has written, when the server stops. None of its effects are kept.
func (s *Script) Abandon() { s.call.Session.Abandon() }

// admitInUnit stands in for the admission of a write inside a transaction or script.
func (c *Call) admitInUnit() error {
	dirty, _ := c.Session.Backlog()
	if c.origin == FromScript {
		if dirty > c.dirtyLimit {
			return errTooManyChanges("script", c.Session.Engine().MaxMemory()/2)
		}
		c = c.outer
	}
	if c.origin == FromExec && dirty > c.dirtyLimit {
		return errTooManyChanges("transaction", c.dirtyLimit)
	}
	return refusalOfWrites(c.Session.AdmitInUnit())
}

func errReplyTooLong(limit int) error {
	return Error(fmt.Sprintf("OOM the reply passes the %d bytes that a script can hold; read less at a time, or raise 'maxmemory'.", limit))
}
