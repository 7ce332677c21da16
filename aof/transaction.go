package aof

import (
	"slices"

	"terrace/codec"
)

const (
	multiCommand = "*1\r\n$5\r\nMULTI\r\n"
	execCommand  = "*1\r\n$4\r\nEXEC\r\n"
)

// Transaction collects the effects of several commands for one frame. They are logged between
// MULTI and EXEC, so that stock servers too apply all or none. The zero value is empty.
type Transaction struct {
	buf         []byte // headroom, SELECT, MULTI, and then the commands
	start       int    // of the commands
	firstDB, db int
	commands    int
}

// Size returns about how many bytes have been added.
func (t *Transaction) Size() int { return len(t.buf) }

// Add copies commands to the end of t.
func (l *Log) Add(t *Transaction, db int, commands ...[][]byte) {
	const opening = headroom + maxSelect + len(multiCommand)
	l.grow(t, opening+encodedSize(commands)+len(execCommand))
	if t.commands == 0 {
		t.buf = append(appendSelect(t.buf[:headroom], db), multiCommand...)
		t.start, t.firstDB = len(t.buf), db
	} else if db != t.db {
		t.buf = appendSelect(t.buf, db)
	}
	t.buf, t.db, t.commands = l.appendLongCommands(t.buf, commands), db, t.commands+len(commands)
}

func (l *Log) grow(t *Transaction, more int) {
	if len(t.buf)+more <= cap(t.buf) {
		return
	}
	old, size := t.buf, max(len(t.buf)+more, 2*cap(t.buf))
	if size <= chunkSize {
		t.buf = append(make([]byte, 0, size), old...)
		return
	}
	t.buf = l.appendPieces(l.buffers.Get(size), old)
	l.buffers.Put(old)
}

// Commit appends t, which must not be empty, and empties it.
func (l *Log) Commit(t *Transaction) (ticket uint64) {
	t.buf = append(t.buf, execCommand...)
	if cap(t.buf) > chunkSize || len(t.buf) > chunkSize-maxSelect {
		ticket = l.queueLarge(t.buf, t.db)
		*t = Transaction{}
		return ticket
	}
	encoded := t.buf[t.start-len(multiCommand):]
	if t.commands == 1 {
		encoded = t.buf[t.start : len(t.buf)-len(execCommand)]
	}
	c, buf, full := l.queue.lockWithRoom(t.firstDB, maxSelect+len(encoded))
	l.queue.db = t.db
	ticket = l.unlockAfter(c, append(buf, encoded...), full)
	t.buf, t.commands = t.buf[:0], 0
	return ticket
}

// Discard empties t.
func (l *Log) Discard(t *Transaction) {
	l.buffers.Put(t.buf)
	*t = Transaction{}
}

func (l *Log) appendLongCommands(dst []byte, commands [][][]byte) []byte {
	reply := codec.Reply{Buf: dst}
	for _, args := range commands {
		reply.Array(len(args))
		for _, arg := range args {
			reply.BulkHeader(len(arg))
			reply.Buf = l.appendPieces(reply.Buf, arg)
			reply.BulkEnd()
		}
	}
	return reply.Buf
}

func (l *Log) appendPieces(dst, data []byte) []byte {
	if len(data) < pieceSize {
		return append(dst, data...)
	}
	for piece := range slices.Chunk(data, pieceSize) {
		dst = append(dst, piece...)
		l.buffers.Pause()
	}
	return dst
}
