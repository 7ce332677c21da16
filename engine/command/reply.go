package command

import (
	"io"
	"slices"

	"terrace/codec"
	"terrace/engine/tree"
	"terrace/engine/value"
)

// A long reply is never held whole. If its command can do without its locks, it is sent as
// it is made. Otherwise it goes to a file first: a lock is never held while a client reads.

// spillSize is how much of one reply may collect in memory when it cannot be sent.
const spillSize = 256 << 10

// maxTransactionReplies keeps a transaction, whose replies no client can read until its end,
// from filling the disk.
const maxTransactionReplies = 1 << 30

const errRepliesTooLong Error = "OOM the reply passes the 1 GiB that a transaction can hold; read less at a time, or outside MULTI."

// spill is the start of the running command's reply; the rest is in Reply.Buf.
type spill struct {
	file     value.TempFile
	size     int64
	deferred int // headers that are yet to be set
	headers  []lateHeader
}

// headerPlace is an offset in the running command's reply.
type headerPlace int64

type lateHeader struct {
	at    headerPlace
	bytes []byte
}

// stream must be called after each element of a reply that may grow long. A command that
// only reads one key may lose its lock in it, and go on with the value as it was.
func (c *Call) stream() error {
	if len(c.Reply.Buf)-c.replyStart < flushSize {
		return nil
	}
	return c.drain()
}

func (c *Call) drain() (err error) {
	s, reply := &c.spill, c.Reply.Buf[c.replyStart:]
	switch {
	case c.Session.Probing():
		return tree.ErrRetry
	case c.Session.Replaying():
		c.Reply.Buf, c.replyStart = c.Reply.Buf[:0], 0
		return nil
	case c.origin == FromScript && len(reply) > c.maxReply:
		return errReplyTooLong(c.maxReply)
	case c.origin == FromScript:
		return nil
	case c.origin == FromExec && s.size > maxTransactionReplies:
		return errRepliesTooLong
	case s.size == 0 && s.deferred == 0 && c.Session.DetachIfAllowed():
		c.streaming, c.replyStart = true, 0
		return c.flush()
	case len(reply) < spillSize:
		return nil
	case s.file == nil:
		if s.file, err = c.values().Temp(); err != nil {
			return err
		}
	}
	s.size, c.Reply.Buf = s.size+int64(len(reply)), c.Reply.Buf[:c.replyStart]
	_, err = s.file.Write(reply)
	return err
}

// deferHeader marks the place of a header that is known only after the elements.
func (c *Call) deferHeader() headerPlace {
	c.spill.deferred++
	return headerPlace(c.spill.size + int64(len(c.Reply.Buf)-c.replyStart))
}

// setHeader fills the latest place that is still open.
func (c *Call) setHeader(at headerPlace, write func(*codec.Reply)) {
	s, end := &c.spill, len(c.Reply.Buf)
	s.deferred--
	if c.Session.Replaying() {
		return
	}
	write(&c.Reply)
	var buffer [64]byte
	header := append(buffer[:0], c.Reply.Buf[end:]...)
	c.Reply.Buf = c.Reply.Buf[:end]
	if inMemory := int64(at) - s.size; inMemory >= 0 {
		c.Reply.Buf = slices.Insert(c.Reply.Buf, c.replyStart+int(inMemory), header...)
		return
	}
	// An outer header is set later, and goes first.
	i, _ := slices.BinarySearchFunc(s.headers, at, func(h lateHeader, at headerPlace) int { return int(h.at - at) })
	s.headers = slices.Insert(s.headers, i, lateHeader{at, slices.Clone(header)})
}

// setArray is setHeader for an array.
func (c *Call) setArray(at headerPlace, n int) { c.setHeader(at, func(r *codec.Reply) { r.Array(n) }) }

func (c *Call) discardReply() {
	c.Reply.Buf, c.spill, c.Errors = c.Reply.Buf[:c.replyStart], spill{}, c.errorsBefore
}

// sendSpilled sends the file, and leaves the rest of the reply in Reply.Buf.
func (c *Call) sendSpilled() error {
	s, rest := c.spill, slices.Clone(c.Reply.Buf[c.replyStart:])
	c.Reply.Buf, c.spill, c.streaming = c.Reply.Buf[:c.replyStart], spill{}, true
	at := int64(0)
	for _, header := range append(s.headers, lateHeader{headerPlace(s.size), rest}) {
		for at < int64(header.at) {
			used, n := len(c.Reply.Buf), min(flushSize, int64(header.at)-at)
			c.Reply.Buf = slices.Grow(c.Reply.Buf, int(n))[:used+int(n)]
			if _, err := io.ReadFull(io.NewSectionReader(s.file, at, n), c.Reply.Buf[used:]); err != nil {
				return err
			}
			if at += n; len(c.Reply.Buf) >= flushSize {
				if err := c.flush(); err != nil {
					return err
				}
			}
		}
		c.Reply.Buf = append(c.Reply.Buf, header.bytes...)
	}
	return nil
}
