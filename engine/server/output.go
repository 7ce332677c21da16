package server

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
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
func (c *conn) flush() error { return c.flushWith(c.writeSlowly) }

// flushWith gives what the socket has no room for to overflow.
func (c *conn) flushWith(overflow func([]byte) error) error {
	reply := &c.call.Reply
	if len(reply.Buf) == 0 {
		if c.killed.Load() { // a reply that CLIENT REPLY drops can be long
			return errKilled
		}
		return nil
	}
	logErr := c.call.Session.WaitLog()
	if logErr != nil {
		reply.Buf = reply.Buf[:0]
		reply.Error("MISCONF Errors writing to the AOF file: " + logErr.Error())
		c.server.commands.countError("MISCONF " + logErr.Error())
	}
	err := c.write(reply.Buf, overflow)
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

func (c *conn) write(p []byte, overflow func([]byte) error) error {
	c.traffic.writes++
	c.traffic.bytesOut += int64(len(p))
	// Whoever has seen a reply must find its command in INFO and CLIENT LIST.
	c.publish(false)
	return c.send(p, overflow)
}

// offer is the write that never waits for the client. It needs c.output.
func (c *conn) offer(p []byte) error { return c.send(p, c.startSpool) }

func (c *conn) send(p []byte, overflow func([]byte) error) error {
	if c.tunnel != nil {
		return c.sendSealed(p, overflow)
	}
	return c.sendRaw(p, overflow)
}

// sendRaw puts p behind the spool, or else into the socket, and gives what does not fit to overflow.
func (c *conn) sendRaw(p []byte, overflow func([]byte) error) error {
	if c.spool != nil {
		if queued, err := c.enqueue(p); queued || err != nil {
			return err
		}
		c.spool = nil
		if c.killed.Load() {
			return errKilled
		}
	}
	n, err := socketWrite(c.fd, p)
	switch {
	case n == len(p):
		return nil
	case err != nil && !mustRetry(err):
		return err
	}
	return overflow(p[n:])
}

func mustRetry(err error) bool {
	return errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR)
}

// writeSlowly waits for a full socket. Waiting costs no memory, so it is the
// rule. But a client that is itself blocked, sending us more, will never read;
// and an output limit needs a backlog to measure. Those cases get a spool.
func (c *conn) writeSlowly(p []byte) error {
	// The wait may be long, so keep neither the turn, nor what was read ahead, nor others' invalidations.
	c.broadcastUnsent()
	c.call.Session.Release()
	c.endTurn()
	c.running.Store(false)
	defer c.running.Store(true)
	c.unsent.Add(int64(len(p)))
	for {
		if err := c.setWriteDeadline(time.Now().Add(stallTime)); err != nil {
			return err
		}
		n, err := c.socket.Write(p)
		c.sent.Add(int64(n))
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.Join(err, c.setWriteDeadline(time.Time{}))
		}
		p = p[n:]
		if err := c.checkHardLimit(0); err != nil {
			return err
		}
		limit := c.outputLimit(c.server.config.Current())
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

func (c *conn) startSpool(p []byte) error {
	if err := c.setWriteDeadline(time.Time{}); err != nil {
		return err
	}
	file, err := c.server.engine.OpenTemp()
	if err != nil {
		return c.spoolFailed(err)
	}
	c.spool = &spool{file: file, drained: make(chan struct{})}
	c.server.count(&c.server.stats.spools)
	_, err = c.enqueue(p)
	// After an error too: drain closes the file.
	go c.spool.drain(c.sendFile, c.kill)
	return err
}

// enqueue adds p to the spool, unless that is over.
func (c *conn) enqueue(p []byte) (queued bool, err error) {
	if c.backlog() > 0 {
		if err := c.checkRoomOnDisk(len(p)); err != nil {
			return false, err
		}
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

func (c *conn) checkRoomOnDisk(more int) error {
	if c.backlog() > maxSpooled && c.outputLimit(c.server.config.Current()).Hard == 0 {
		return c.spoolFailed(errSpoolFull)
	}
	return c.checkHardLimit(more)
}

// sendFile copies a part of a file to the socket. It holds no buffer while it waits for room.
func (c *conn) sendFile(file io.ReaderAt, from, to int64) (err error) {
	waitErr := c.raw.Write(func(uintptr) (finished bool) {
		buffer := c.server.chunks.Get().(*chunk)
		defer c.server.chunks.Put(buffer)
		for from < to {
			p, n := buffer[:min(to-from, chunkSize)], 0
			if n, err = file.ReadAt(p, from); n < len(p) {
				err = c.spoolFailed(err)
				return true
			}
			n, err = socketWrite(c.fd, p)
			from += int64(n)
			c.sent.Add(int64(n))
			if err != nil && !errors.Is(err, syscall.EINTR) {
				return !errors.Is(err, syscall.EAGAIN)
			}
		}
		return true
	})
	return cmp.Or(waitErr, err)
}

// backlog returns the bytes of replies and pushes that the socket has not taken.
func (c *conn) backlog() int64 {
	return max(0, c.unsent.Load()-c.sent.Load()) + c.outbox.waiting.Load()
}

// outputLimit returns the limit of the connection's class.
func (c *conn) outputLimit(cfg *config.Config) config.OutputLimit {
	if c.subscribed() {
		return cfg.OutputLimits.PubSub
	}
	return cfg.OutputLimits.Normal
}

// checkHardLimit kills the connection if its backlog and more bytes are too much.
func (c *conn) checkHardLimit(more int) error {
	limit := c.outputLimit(c.server.config.Current())
	if limit.Hard == 0 || c.backlog()+int64(more) < limit.Hard {
		return nil
	}
	c.killOverOutputLimit(limit)
	return errKilled
}

func (c *conn) killOverOutputLimit(limit config.OutputLimit) {
	if !c.killed.Swap(true) {
		c.closeForOutput("Closing a client that passed client-output-buffer-limit", limit)
	}
}

func (c *conn) closeForOutput(why string, limit config.OutputLimit) {
	c.server.logger.Warn(why, "client", c.addr(), "unsent", c.backlog(), "hard", limit.Hard, "soft", limit.Soft)
	c.server.count(&c.server.stats.outputLimitCloses)
	c.kill()
}
