package aof

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"terrace/codec"
)

const (
	// chunkSize bounds a frame, and so Replay's memory, unless one command is larger.
	chunkSize = 256 << 10
	// pieceSize bounds one copy or checksum. The runtime cannot interrupt those, so a
	// garbage collection, and with it everyone else, would wait for a long one.
	pieceSize = 1 << 20
	// maxSpare bounds the written buffers that are kept for reuse.
	maxSpare = 16
	// headroom is left free before a chunk's commands, so that the writer can
	// put its lines there and write the frame in one call, without a copy.
	headroom = maxSegmentHeader + maxFrameHeader + maxTimestamp
	// Upper bounds on encodings: a SELECT; RESP's framing of an array or argument.
	maxSelect  = 48
	maxFraming = 25
)

// chunk is the commands of one frame on their way to the file.
type chunk struct {
	buf     []byte // headroom, then commands
	segment *segment
	ticket  uint64 // of the last command
	large   bool   // buf is from Log.buffers
	frame   []byte // once sealed: the part of buf to write
}

// queue holds the commands that no writer has taken yet.
type queue struct {
	mu       sync.Mutex
	chunks   []chunk
	ticket   uint64   // the last one issued
	begun    uint64   // segments, each of which took a ticket
	db       int      // selected at the end of the log; -1 if unknown
	current  *segment // where appends go
	next     *segment // prepared for the next Cut
	appended int64    // bytes, ever

	spare      [][]byte
	idleTicket uint64 // ticket at the last shrinkIfIdle

	drained atomic.Int64 // the part of appended that is written
}

// Append adds a command to the log, in memory, and returns a ticket for Wait.
// It never waits for I/O. Commands are logged in the order of their tickets.
func (l *Log) Append(db int, args ...[]byte) (ticket uint64) { return l.AppendAll(db, args) }

// AppendAll is Append for commands of which a crash must leave all or none.
func (l *Log) AppendAll(db int, commands ...[][]byte) (ticket uint64) {
	size := encodedSize(commands)
	if size > chunkSize-headroom {
		// The copy is made outside the lock, so that other appends do not wait for it.
		buf := appendSelect(l.buffers.Get(headroom + size)[:headroom], db)
		return l.queueLarge(l.appendLongCommands(buf, commands), db)
	}
	c, buf, full := l.queue.lockWithRoom(db, size)
	return l.unlockAfter(c, appendCommands(buf, commands), full)
}

// encodedSize is an upper bound, with a SELECT.
func encodedSize(commands [][][]byte) int {
	size := maxSelect
	for _, args := range commands {
		size += maxFraming * (1 + len(args))
		for _, arg := range args {
			size += len(arg)
		}
	}
	return size
}

// lockWithRoom returns a chunk that has room for size bytes, and its buffer with the database
// selected. full says that the chunk before it is ready to be written.
func (q *queue) lockWithRoom(db, size int) (c *chunk, buf []byte, full bool) {
	q.mu.Lock()
	n := len(q.chunks)
	full = n > 0 && cap(q.chunks[n-1].buf)-len(q.chunks[n-1].buf) < size
	if n == 0 || full {
		q.push(q.buffer())
	}
	c = &q.chunks[len(q.chunks)-1]
	if buf = c.buf; db != q.db {
		buf, q.db = appendSelect(buf, db), db
	}
	return c, buf, full
}

func (l *Log) unlockAfter(c *chunk, buf []byte, full bool) (ticket uint64) {
	ticket = l.queue.extend(c, buf)
	l.queue.mu.Unlock()
	if full {
		l.flushSoon.raise()
	}
	return ticket
}

// queueLarge takes over a buffer, with headroom, as a frame of its own that ends in that database.
func (l *Log) queueLarge(buf []byte, db int) uint64 {
	q := &l.queue
	buf = slices.Clip(buf) // no other command may join it
	q.mu.Lock()
	q.db = db
	c := q.push(buf[:headroom])
	c.large = true
	return l.unlockAfter(c, buf, true)
}

// Cut sends later appends to a new segment and returns its start. It does no
// I/O; each Cut needs a successful PrepareCut before it.
func (l *Log) Cut() Position {
	q := &l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		panic("aof: Cut without PrepareCut")
	}
	q.current, q.next = q.next, nil
	q.beginSegment()
	l.reserveSoon.raise()
	return Position{Segment: q.current.number}
}

// resume makes appends go to the end of s.
func (q *queue) resume(s *segment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.current, q.db = s, -1
	if s.size.Load() == 0 {
		q.beginSegment()
	}
}

// beginSegment queues a first frame even if no command follows: a segment
// without a header would read as the end of the log.
func (q *queue) beginSegment() {
	c := q.push(q.buffer())
	q.db = 0
	q.begun++
	q.extend(c, appendSelect(c.buf, 0))
}

func (q *queue) push(buf []byte) *chunk {
	q.chunks = append(q.chunks, chunk{buf: buf, segment: q.current})
	return &q.chunks[len(q.chunks)-1]
}

// extend issues the ticket for what buf has more than c.buf.
func (q *queue) extend(c *chunk, buf []byte) uint64 {
	q.appended += int64(len(buf) - len(c.buf))
	q.ticket++
	c.buf, c.ticket = buf, q.ticket
	return q.ticket
}

func (q *queue) buffer() []byte {
	// The last used is the likeliest to be in the CPU's cache.
	n := len(q.spare)
	if n == 0 {
		return make([]byte, headroom, chunkSize)
	}
	buf := q.spare[n-1]
	q.spare = slices.Delete(q.spare, n-1, n)
	return buf[:headroom]
}

// take moves the queued chunks to the end of dst.
func (q *queue) take(dst []chunk) []chunk {
	q.mu.Lock()
	defer q.mu.Unlock()
	dst = append(dst, q.chunks...)
	clear(q.chunks)
	q.chunks = q.chunks[:0]
	return dst
}

// recycle takes back the buffer of a written chunk.
func (l *Log) recycle(c *chunk) {
	q := &l.queue
	q.drained.Add(int64(len(c.buf) - headroom))
	if c.large {
		l.buffers.Put(c.buf)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.spare) < maxSpare {
		q.spare = append(q.spare, c.buf)
	}
}

// shrinkIfIdle lets go of a burst's buffers if nothing came since the last call.
func (q *queue) shrinkIfIdle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ticket == q.idleTicket && len(q.spare) > 2 {
		q.spare = nil
	}
	q.idleTicket = q.ticket
}

func (q *queue) lastTicket() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ticket
}

func (q *queue) appendCount() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ticket - q.begun
}

func (q *queue) buffered() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.appended - q.drained.Load()
}

func (q *queue) segments() (current, next *segment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.current, q.next
}

func (q *queue) setNext(s *segment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.next = s
}

func appendCommands(dst []byte, commands [][][]byte) []byte {
	for _, args := range commands {
		dst = codec.AppendCommand(dst, args...)
	}
	return dst
}

func appendSelect(dst []byte, db int) []byte {
	var digits [20]byte
	return codec.AppendCommand(dst, []byte("SELECT"), strconv.AppendInt(digits[:0], int64(db), 10))
}
