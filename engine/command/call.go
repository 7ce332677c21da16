package command

import (
	"strconv"

	"terrace/codec"
	"terrace/engine"
)

const (
	// flushSize is how much reply may collect before it is sent.
	flushSize = 64 << 10
	// maxKeptScratch and maxKeptKeys bound what an idle connection holds on to.
	maxKeptScratch = 4 << 10
	maxKeptKeys    = 256
)

// Call is what a handler works with. A connection has one, and reuses it.
type Call struct {
	Args    [][]byte
	Reply   codec.Reply
	Session *engine.Session
	// Client is the server's connection, for the server's own commands.
	Client any
	// Authenticated must be set for any but NoAuth commands to run.
	Authenticated bool
	// Closing is set by a handler so that nothing more runs. The dispatcher
	// sets it too, leaving Last nil, when a request looks like HTTP.
	Closing bool
	// MaxBulk is proto-max-bulk-len, which also bounds how far a string may grow.
	MaxBulk int64
	// Flush waits for the log, sends Reply.Buf and empties it. It is called
	// with no lock held.
	Flush func() error

	// Last is the running or latest command; nil after an unknown one.
	Last *Command
	// Commands counts the handlers that ran, and Errors the error replies.
	Commands, Errors uint64

	// Wrote tells whether the latest Run had a write command.
	Wrote bool

	batch   []step
	keys    [][]byte // keys that are not adjacent in Args
	scratch []byte   // a value that is being built

	replyStart int  // where the running command's reply starts in Reply.Buf
	streaming  bool // a part of that reply has gone to Flush

	effect       [][]byte      // what to log in place of Args, if not empty
	effectAccess engine.Access // how replaying it uses its keys
	effectNumber [20]byte
}

// Names for effects. Like everything in a log record, they are only read.
var (
	wordSet       = []byte("SET")
	wordMset      = []byte("MSET")
	wordPxat      = []byte("PXAT")
	wordDel       = []byte("DEL")
	wordPexpireat = []byte("PEXPIREAT")
	wordPersist   = []byte("PERSIST")
)

// logAs replaces the command, in the log, by one whose effect depends on
// neither the clock nor the machine.
func (c *Call) logAs(args ...[]byte) { c.effect = append(c.effect[:0], args...) }

// number formats the one number that an effect may hold.
func (c *Call) number(n int64) []byte { return strconv.AppendInt(c.effectNumber[:0], n, 10) }

// stream sends what has collected of a long reply. The handler must hold no lock.
func (c *Call) stream() error {
	if len(c.Reply.Buf) < flushSize {
		return nil
	}
	c.streaming = true
	return c.Flush()
}

func (c *Call) replyError(err error) {
	c.Errors++
	c.Reply.Error(replyText(err))
}

func (c *Call) replyBool(b bool) {
	if b {
		c.Reply.Int(1)
	} else {
		c.Reply.Int(0)
	}
}

// replyCount passes on the result of an engine call that counts.
func (c *Call) replyCount(n int, err error) error {
	c.Reply.Int(int64(n))
	return err
}

// forget drops the references to a batch's arguments, which would keep the
// connection's old read buffers alive, and the buffers that grew large.
func (c *Call) forget() {
	clear(c.batch)
	c.batch, c.Args = c.batch[:0], nil
	c.keys, c.effect = emptied(c.keys), emptied(c.effect)
	if cap(c.scratch) > maxKeptScratch {
		c.scratch = nil
	}
}

func emptied(args [][]byte) [][]byte {
	if cap(args) > maxKeptKeys {
		return nil
	}
	clear(args[:cap(args)])
	return args[:0]
}
