package command

import (
	"slices"
	"strconv"
	"time"

	"terrace/codec"
	"terrace/engine"
	"terrace/engine/value"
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
	// Host may be nil. Tracking asks for its Reading to be called.
	Host     Host
	Tracking bool
	// TimeEach keeps runs of one quick command from being timed in groups.
	TimeEach bool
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
	// Between, if set, follows each whole reply, with no lock held. It may add to Reply.Buf.
	Between func() error
	// Subscribed changes PING's reply in RESP2.
	Subscribed bool
	// Wait is for blocked commands, and is called with no lock held. It returns nil after a
	// receive from wake, ErrTimeout after the deadline unless that is zero, and any other
	// error as the reply. Without it, blocking commands time out at once.
	Wait func(wake <-chan struct{}, deadline time.Time) error

	// Last is the running or latest command; nil after an unknown one.
	Last *Command
	// Commands counts the handlers that ran, and Errors the error replies.
	Commands, Errors uint64

	// Wrote tells whether the latest Run had a write command.
	Wrote bool

	table  *Table
	origin Origin
	// silenced is set while the running command's reply is to be dropped.
	replies  ReplyMode
	silenced bool
	mark     time.Duration // when the running command, or its group, began
	untimed  int           // commands of that group that have finished
	// Why the batch's writes cannot be taken, or nil.
	writesRefused error
	queue         *queue // nil outside MULTI
	// Inside a transaction or a script.
	dirtyLimit int64
	outer      *Call // that runs the script
	maxReply   int

	batch   []step
	keys    [][]byte // keys that are not adjacent in Args
	scratch []byte   // a value that is being built
	seed    *uint64  // the running step's

	replyStart   int // where the running command's reply starts in Reply.Buf
	errorsBefore uint64
	streaming    bool // a part of that reply has gone to Flush
	spill        spill

	// What to log in place of Args, if not empty: commands end to end, and where each
	// but the first starts.
	effect       [][]byte
	effectStarts []int
	effectAccess engine.Access // how replaying it uses its keys
	effects      [][][]byte
	numbers      []byte
	unlogged     bool // what the command changed need not survive a kill

	announced []announcement

	blocked blockage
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

// logAs replaces the command, in the log, by one whose effect depends on neither the
// clock, nor chance, nor the machine. The bytes must last until the handler returns,
// and more arguments may be appended to c.effect.
func (c *Call) logAs(args ...[]byte) {
	c.effect, c.effectStarts = append(c.effect[:0], args...), c.effectStarts[:0]
}

// LogAs is logAs for the commands of other packages.
func (c *Call) LogAs(args ...[]byte) { c.logAs(args...) }

// logAlso is logAs that keeps the effects so far. They are logged as one.
func (c *Call) logAlso(args ...[]byte) {
	if len(c.effect) > 0 {
		c.effectStarts = append(c.effectStarts, len(c.effect))
	}
	c.effect = append(c.effect, args...)
}

// number formats a number for an effect.
func (c *Call) number(n int64) []byte {
	start := len(c.numbers)
	c.numbers = strconv.AppendInt(c.numbers, n, 10)
	return slices.Clip(c.numbers[start:])
}

func (c *Call) values() *value.Context { return c.Session.Values() }

// open returns the head of a key that must be absent or of that type.
func (c *Call) open(key []byte, t value.Type) (value.Head, error) {
	h, found, err := c.Session.Get(key)
	if found && h.Kind.Type() != t {
		return value.Head{}, errWrongType
	}
	if c.Last.detaches && h.Kind.Paged() {
		c.Session.AllowDetach()
	}
	return h, err
}

// storeEdit stores a value. If only its form has changed, that is no news to anyone.
func (c *Call) storeEdit(key []byte, h value.Head, changed bool) {
	if changed {
		c.Session.Update(key, h)
	} else {
		c.Session.Amend(key, h)
		c.announceAs()
	}
}

// storeResult replaces whatever a key holds by a new value, which may be empty.
func (c *Call) storeResult(key []byte, h value.Head) error {
	if h.Exists() {
		c.Session.Set(key, h)
		return nil
	}
	_, err := c.Session.Delete(key)
	return err
}

func (c *Call) replyError(err error) (text string) {
	c.Errors++
	text = replyText(err)
	c.Reply.Error(text)
	return text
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
	clear(c.effects)
	if cap(c.effectStarts) > maxKeptKeys {
		c.effectStarts, c.effects = nil, nil
	}
	if cap(c.announced) > maxKeptKeys {
		c.announced = nil
	}
	if cap(c.scratch)+cap(c.numbers) > maxKeptScratch {
		c.scratch, c.numbers = nil, nil
	}
}

// Shrink drops the scratch memory of a connection that has gone idle.
func (c *Call) Shrink() {
	c.batch, c.keys, c.scratch, c.numbers = nil, nil, nil, nil
	c.effect, c.effectStarts, c.effects, c.seed = nil, nil, nil, nil
	c.Session.Shrink()
}

func emptied(args [][]byte) [][]byte {
	if cap(args) > maxKeptKeys {
		return nil
	}
	clear(args[:cap(args)])
	return args[:0]
}
