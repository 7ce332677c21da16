package server

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"terrace/engine/command"
)

// A writer raises conn.writing and then looks for a pause; CLIENT PAUSE sets the pause and then
// looks for writers. So one of the two always sees the other. The flag stays up until the
// connection next publishes its status, which it does before any wait for its client.

// mayWriteFlags has the flags of every command for which mayWrite can be true.
const mayWriteFlags = command.Write | command.MayReplicate | command.NotQueued

// pauses holds the pause that is in force. Its lock is a leaf.
type pauses struct {
	current atomic.Pointer[pause] // changed under mu
	mu      sync.Mutex
}

// A pause never changes: a stricter or longer one replaces it.
type pause struct {
	all   bool // not only writes
	until time.Time
	timer *time.Timer
	over  chan struct{}
}

// CLIENT PAUSE timeout [WRITE|ALL]
func clientPause(call *command.Call) error {
	mode := "all"
	if len(call.Args) > 4 {
		return call.BadSubcommandOptions()
	} else if len(call.Args) == 4 {
		mode = keyword(call.Args[3])
	}
	if mode != "all" && mode != "write" {
		return command.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	timeout, err := call.ParseMillis(call.Args[2])
	if err != nil {
		return err
	}
	c := connOf(call)
	c.server.startPause(mode == "all", time.Now().Add(timeout))
	c.hasPaused = true
	call.Reply.OK()
	return nil
}

func clientUnpause(call *command.Call) error {
	s := connOf(call).server
	s.endPause(s.pauses.current.Load())
	call.Reply.OK()
	return nil
}

func (s *Server) startPause(all bool, until time.Time) {
	s.pauses.mu.Lock()
	defer s.pauses.mu.Unlock()
	p := &pause{all: all, until: until, over: make(chan struct{})}
	if old := s.pauses.current.Load(); old != nil {
		if p.all = all || old.all; old.until.After(until) {
			p.until = old.until
		}
		defer old.end()
	}
	p.timer = time.AfterFunc(time.Until(p.until), func() { s.endPause(p) })
	s.engine.PauseExpiry(true)
	s.pauses.current.Store(p)
}

// endPause does nothing if p is not in force.
func (s *Server) endPause(p *pause) {
	s.pauses.mu.Lock()
	defer s.pauses.mu.Unlock()
	if p != nil && s.pauses.current.CompareAndSwap(p, nil) {
		s.engine.PauseExpiry(false)
		p.end()
	}
}

func (p *pause) end() {
	p.timer.Stop()
	close(p.over)
}

// awaitWriters holds back the reply to CLIENT PAUSE, or to the EXEC that ran it, until
// the writes that were under way have been applied.
func (c *conn) awaitWriters() {
	const pollInterval = 200 * time.Microsecond
	s := c.server
	c.hasPaused = false
	c.writing.Store(false)
	var writers []*conn
	s.mu.Lock()
	for _, other := range s.conns { // one that was killed still finishes its command
		if other.writing.Load() {
			writers = append(writers, other)
		}
	}
	s.mu.Unlock()
	for len(writers) > 0 && s.pauses.current.Load() != nil && !c.killed.Load() {
		time.Sleep(pollInterval)
		writers = slices.DeleteFunc(writers, func(other *conn) bool { return !other.writing.Load() })
	}
	// That leaves the sweeper, and the blocked commands that those writes have woken.
	s.engine.Quiesce()
}

// obeyPause waits while the command is paused.
func (c *conn) obeyPause(call *command.Call, cmd *command.Command, args [][]byte) error {
	if call.Origin() > command.FromQueue { // it has been let in already
		return nil
	}
	if cmd.Flags&command.MayReplicate != 0 && call.Origin() == command.FromQueue {
		c.queuedWriter = c.queuedWriter || c.mayWrite(cmd, args)
	} else if cmd.Name == "multi" && !call.Transaction().Open {
		c.queuedWriter = false
	}
	for {
		if !c.writing.Load() {
			c.writing.Store(true)
		}
		p := c.server.pauses.current.Load()
		if p == nil {
			return nil
		}
		c.writing.Store(false)
		if !p.all && !c.mayWrite(cmd, args) {
			return nil
		}
		if err := c.sitOut(p); err != nil {
			return err
		}
	}
}

func (c *conn) mayWrite(cmd *command.Command, args [][]byte) bool {
	if cmd.Name == "exec" {
		t := c.call.Transaction()
		return t.Open && (t.Flags&command.Write != 0 || c.queuedWriter)
	}
	if cmd.Flags&command.Scripted != 0 {
		return c.server.scripts.MayWrite(cmd, args)
	}
	return cmd.Flags&(command.Write|command.MayReplicate) != 0
}

func (c *conn) sitOut(p *pause) error {
	c.paused.Store(true)
	defer c.paused.Store(false)
	return c.call.Block(p.over, time.Time{})
}
