package server

import (
	"errors"
	"os"
	"time"

	"terrace/engine/config"
)

// stallTime is how long a socket may take nothing before we ask whether its
// client is waiting for us.
const stallTime = 50 * time.Millisecond

// maxSpooled keeps a client that never reads from filling the data's disk.
const maxSpooled = 1 << 30

var (
	errKilled    = errors.New("the connection was killed")
	errSpoolFull = errors.New("they passed 1 GiB; a hard client-output-buffer-limit replaces that bound")
)

// flush sends the replies so far, once the log holds what they acknowledge.
func (c *conn) flush() error {
	reply := &c.call.Reply
	if len(reply.Buf) == 0 {
		return nil
	}
	logErr := c.call.Session.WaitLog()
	if logErr != nil {
		reply.Buf = reply.Buf[:0]
		reply.Error("MISCONF Errors writing to the AOF file: " + logErr.Error())
		c.call.Errors++
	}
	err := c.write(reply.Buf)
	reply.Buf = reply.Buf[:0]
	switch {
	case err != nil:
		c.kill()
		return err
	case c.killed.Load():
		return errKilled
	}
	return logErr
}

func (c *conn) write(p []byte) error {
	c.traffic.writes++
	c.traffic.bytesOut += int64(len(p))
	// Whoever has seen a reply must find its command in INFO and CLIENT LIST.
	c.publish(false)
	if c.spool != nil {
		if queued, err := c.enqueue(p); queued || err != nil {
			return err
		}
		c.spool = nil
		if c.killed.Load() {
			return errKilled
		}
	}
	// An error, if it lasts, shows again in writeSlowly.
	if n, _ := socketWrite(c.fd, p); n < len(p) {
		return c.writeSlowly(p[n:])
	}
	return nil
}

// writeSlowly waits for a full socket. Waiting costs no memory, so it is the
// rule. But a client that is itself blocked, sending us more, will never read;
// and an output limit needs a backlog to measure. Those cases get a spool.
func (c *conn) writeSlowly(p []byte) error {
	// The wait may be long, so keep neither the turn nor what was read ahead.
	c.call.Session.Release()
	c.endTurn()
	c.running.Store(false)
	defer c.running.Store(true)
	c.unsent.Add(int64(len(p)))
	for {
		if err := c.setWriteDeadline(time.Now().Add(stallTime)); err != nil {
			return err
		}
		n, err := backlogWriter{c}.Write(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.Join(err, c.setWriteDeadline(time.Time{}))
		}
		p = p[n:]
		if err := c.checkHardLimit(0); err != nil {
			return err
		}
		limit := c.server.config.Current().NormalOutputLimit
		if n == 0 && (limit.Hard > 0 || limit.Soft > 0 || c.inputWaiting()) {
			c.unsent.Add(-int64(len(p)))
			return c.startSpool(p)
		}
	}
}

func (c *conn) setWriteDeadline(t time.Time) error {
	err := c.socket.SetWriteDeadline(t)
	if c.killed.Load() {
		return errKilled
	}
	return err
}

func (c *conn) startSpool(p []byte) (err error) {
	if err := c.setWriteDeadline(time.Time{}); err != nil {
		return err
	}
	if c.spool, err = newSpool(c.server.config.Current().Dir); err != nil {
		return c.spoolFailed(err)
	}
	c.server.count(&c.server.stats.spools)
	_, err = c.enqueue(p)
	// After an error too: drain closes the file.
	go c.spool.drain(backlogWriter{c}, c.kill)
	return err
}

// enqueue adds p to the spool, unless that is over.
func (c *conn) enqueue(p []byte) (queued bool, err error) {
	if c.backlog() > 0 {
		if err := c.checkHardLimit(len(p)); err != nil {
			return false, err
		}
	}
	if c.backlog() > maxSpooled && c.server.config.Current().NormalOutputLimit.Hard == 0 {
		return false, c.spoolFailed(errSpoolFull)
	}
	if queued, err = c.spool.add(p); err != nil {
		return false, c.spoolFailed(err)
	}
	if queued {
		c.unsent.Add(int64(len(p)))
	}
	return queued, nil
}

func (c *conn) spoolFailed(err error) error {
	c.server.logger.Warn("Closing a client whose unread replies cannot be kept on disk", "client", c.addr(), "error", err)
	return err
}

// backlog returns the bytes of replies that wait for room in the socket.
func (c *conn) backlog() int64 { return max(0, c.unsent.Load()-c.sent.Load()) }

// backlogWriter writes to the socket, waiting for room, and counts its progress.
type backlogWriter struct{ c *conn }

func (w backlogWriter) Write(p []byte) (int, error) {
	n, err := w.c.socket.Write(p)
	w.c.sent.Add(int64(n))
	return n, err
}

// checkHardLimit kills the connection if its backlog and more bytes are too much.
func (c *conn) checkHardLimit(more int) error {
	limit := c.server.config.Current().NormalOutputLimit
	if limit.Hard == 0 || c.backlog()+int64(more) < limit.Hard {
		return nil
	}
	c.killOverOutputLimit(limit)
	return errKilled
}

func (c *conn) killOverOutputLimit(limit config.OutputLimit) {
	if c.killed.Swap(true) {
		return
	}
	c.server.logger.Warn("Closing a client that passed client-output-buffer-limit",
		"client", c.addr(), "unsent", c.backlog(), "hard", limit.Hard, "soft", limit.Soft)
	c.server.count(&c.server.stats.outputLimitCloses)
	c.kill()
}
