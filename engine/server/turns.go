package server

import (
	"bytes"
	"syscall"
)

// A connection that is being served holds buffers and cold values, and may hold them
// through a wait for the disk. So only some have a turn at once, and the input of the
// others stays in their sockets. Writers that are being held back keep their turns, so
// connections that last only read have their own. A short request needs none.
const (
	shortInput = 256
	// An unfinished request up to this size waits in a copy, not in a workspace.
	maxLeftover = minInput / 2
)

func turnsFor(maxMemory int64) int { return int(min(max(maxMemory>>20, 64), 4096)) }

// begin makes sure that the connection has a workspace, and a turn if it needs one.
func (c *conn) begin() {
	if c.turn != nil {
		return
	}
	turns := c.server.readerTurns
	if c.call.Wrote {
		turns = c.server.writerTurns
	}
	select {
	case turns <- struct{}{}:
	default:
		if c.work == nil && len(c.leftover) == 0 {
			in := make([]byte, shortInput)
			if n, _, _ := syscall.Recvfrom(c.fd, in, syscall.MSG_PEEK); n < shortInput {
				c.work = &workspace{buffers: c.server.engine.Buffers(), in: in[:0]}
				return
			}
		}
		c.running.Store(true) // its input waits for us
		c.server.awaitingTurn.Add(1)
		turns <- struct{}{}
		c.server.awaitingTurn.Add(-1)
	}
	c.turn = turns
	if c.work == nil {
		c.work = c.server.workspaces.Get().(*workspace)
		c.work.in = append(c.work.in, c.leftover...)
		c.call.Reply.Buf, c.leftover = c.work.out, nil
	}
}

// othersWait reports whether a connection with more input should queue again, as
// one without a turn always must.
func (c *conn) othersWait() bool { return len(c.turn) == cap(c.turn) }

// endTurn must come before any wait for the client.
func (c *conn) endTurn() {
	if c.turn != nil {
		<-c.turn
		c.turn = nil
	}
}

// rest gives back the turn and, unless it holds a long unfinished request, the workspace.
func (c *conn) rest(skippedRead bool) {
	c.call.Args = nil
	if cap(c.call.Reply.Buf) > maxKeptBuffer {
		c.call.Reply.Buf = nil
	}
	if w := c.work; len(w.in) <= maxLeftover {
		if len(w.in) > 0 {
			c.leftover = bytes.Clone(w.in)
		}
		w.in, w.out, c.call.Reply.Buf, c.work = w.in[:0], c.call.Reply.Buf, nil, nil
		if cap(w.in) > maxKeptBuffer {
			w.buffers.Put(w.in)
		} else if cap(w.in) >= minInput {
			c.server.workspaces.Put(w)
		}
	}
	c.endTurn()
	c.publish(skippedRead)
	c.running.Store(false)
}
