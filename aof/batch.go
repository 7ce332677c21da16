package aof

import (
	"bytes"
	"math"

	"terrace/codec"
)

const (
	// batchSize is the amount of log after which a batch is handed over.
	batchSize = 256 << 10
	// maxBatchArgs ends a batch inside a frame. Only a long transaction has so many.
	maxBatchArgs = batchSize / 2
)

// batch collects the commands of frames. They point into the payloads.
type batch struct {
	parser   codec.Parser
	commands []Command
	args     [][]byte // backs every command's Args
	bytes    int
	end      Position // after the last frame added
	stamp    int64    // the last timestamp seen, or 0
}

func newBatch(from Position) *batch {
	return &batch{parser: codec.Parser{MaxBulk: math.MaxInt64 / 2}, end: from}
}

// add decodes a frame's payload, and returns what it has no room for.
func (b *batch) add(payload []byte) (rest []byte, err error) {
	b.bytes += len(payload)
	for len(payload) > 0 && len(b.args) < maxBatchArgs {
		var ok bool
		switch payload[0] {
		case '*':
			payload, ok = b.addCommand(payload)
		case '#':
			payload, ok = b.addAnnotation(payload)
		}
		if !ok {
			return nil, &flaw{what: "a frame holds something other than whole commands"}
		}
	}
	return payload, nil
}

func (b *batch) addCommand(payload []byte) (rest []byte, ok bool) {
	all, n, err := b.parser.Parse(payload, b.args)
	if err != nil || n == 0 || len(all) == len(b.args) {
		return nil, false
	}
	args := all[len(b.args):len(all):len(all)]
	if len(args) == 2 && string(args[0]) == "SELECT" {
		db, ok := codec.ParseInt(args[1])
		b.end.DB = int(db)
		return payload[n:], ok && db >= 0
	}
	b.args = all
	b.commands = append(b.commands, Command{DB: b.end.DB, Args: args})
	return payload[n:], true
}

func (b *batch) addAnnotation(payload []byte) (rest []byte, ok bool) {
	line, rest, ok := bytes.Cut(payload, []byte("\r\n"))
	if digits, isStamp := bytes.CutPrefix(line, []byte(timestampPrefix)); isStamp {
		b.stamp, _ = codec.ParseInt(digits)
	}
	return rest, ok
}

// reset empties the batch, and drops its pointers into a window that may be large.
func (b *batch) reset() {
	clear(b.commands)
	clear(b.args)
	b.commands, b.args, b.bytes = b.commands[:0], b.args[:0], 0
}
