package command

import (
	"encoding/binary"
	"sync"

	"terrace/engine"
	"terrace/engine/bulk"
)

// queue is the commands between MULTI and EXEC. They are packed, as uvarints and bytes, into
// blocks that double in size. The large blocks are lent, so a long queue is mostly on disk.
type queue struct {
	buffers *bulk.Pool
	blocks  [][]byte
	failed  bool // a command was refused, so EXEC will be too

	count     int
	bytes     int64
	headBytes int64 // about what its writes will keep in memory
	flags     Flags
	access    engine.Access
	hasKeys   bool
	needsGate bool

	// For EXEC.
	block, offset int
	steps         []step
	args, keys    [][]byte
	scratch       [][]byte
	call          *Call
	stash         func() error
	replies       spill
	cannotStash   bool
}

const (
	firstQueueBlock   = 4 << 10
	maxHeapQueueBlock = 64 << 10
	maxQueueBlock     = 256 << 20
)

var queues = sync.Pool{New: func() any {
	q := &queue{blocks: [][]byte{make([]byte, 0, firstQueueBlock)}}
	q.stash = q.stashReplies
	return q
}}

func newQueue(buffers *bulk.Pool) *queue {
	q := queues.Get().(*queue)
	q.buffers = buffers
	return q
}

// fail drops the commands.
func (q *queue) fail() {
	for _, block := range q.blocks[1:] {
		q.buffers.Put(block)
	}
	clear(q.blocks[1:])
	q.blocks = append(q.blocks[:0], q.blocks[0][:0])
	q.failed, q.count, q.bytes, q.headBytes = true, 0, 0, 0
}

func (q *queue) release() {
	if q.fail(); q.replies.file != nil {
		_ = q.replies.file.Close() // nothing in it is needed
	}
	clear(q.steps)
	*q = queue{
		blocks: q.blocks, stash: q.stash, steps: q.steps[:0],
		args: emptied(q.args), keys: emptied(q.keys), scratch: emptied(q.scratch),
	}
	queues.Put(q)
}

func (q *queue) add(s *step) {
	// Longer values go to pages, which can be written out at any time.
	const perHead, longestHead = 32, 64 << 10
	size := 0
	for _, arg := range s.args {
		size += len(arg)
	}
	block := q.room(size + (2+len(s.args))*binary.MaxVarintLen64)
	b := binary.AppendUvarint(binary.AppendUvarint(*block, uint64(s.cmd.Index)), uint64(len(s.args)))
	for _, arg := range s.args {
		b = append(binary.AppendUvarint(b, uint64(len(arg))), arg...)
	}
	q.bytes += int64(len(b) - len(*block))
	*block = b

	flags := s.cmd.Flags
	if flags&Write != 0 {
		q.headBytes += int64(min(size, longestHead) + perHead)
	}
	if s.cmd.locksKeys() {
		q.combine(s.access)
	}
	// Any other command without keys may look at the whole keyspace.
	harmless := flags&PubSub != 0 || flags&(Fast|Barrier) == Fast
	q.needsGate = q.needsGate || s.gated || !s.cmd.locksKeys() && !harmless
	q.count, q.flags = q.count+1, q.flags|flags
}

// combine keeps the access with which all the keys are locked.
func (q *queue) combine(a engine.Access) {
	switch {
	case !q.hasKeys:
		q.access, q.hasKeys = a, true
	case a != q.access:
		q.access = engine.Write
	}
}

func (q *queue) room(size int) *[]byte {
	if last := q.blocks[len(q.blocks)-1]; cap(last)-len(last) < size {
		if size = max(size, min(2*cap(last), maxQueueBlock)); size <= maxHeapQueueBlock {
			q.blocks = append(q.blocks, make([]byte, 0, size))
		} else {
			q.blocks = append(q.blocks, q.buffers.Get(size))
		}
	}
	return &q.blocks[len(q.blocks)-1]
}

// next unpacks a batch of commands, which is valid until the next.
func (q *queue) next(t *Table) []step {
	const manyArgs = 16 << 10
	q.steps, q.args = q.steps[:0], q.args[:0]
	for q.block < len(q.blocks) && len(q.steps) < maxBatch && len(q.args) < manyArgs {
		block := q.blocks[q.block]
		if q.offset == len(block) {
			q.block, q.offset = q.block+1, 0
			continue
		}
		cmd, first := t.rows[q.number(block)], len(q.args)
		for range q.number(block) {
			size := q.number(block)
			q.args = append(q.args, block[q.offset:][:size:size])
			q.offset += size
		}
		q.steps = append(q.steps, step{})
		q.steps[len(q.steps)-1].prepare(cmd, q.args[first:len(q.args):len(q.args)])
	}
	return q.steps
}

func (q *queue) number(block []byte) int {
	n, size := binary.Uvarint(block[q.offset:])
	q.offset += size
	return int(n)
}

// keysOf returns the keys of the steps, or only those whose old values they read.
func (q *queue) keysOf(steps []step, all bool) [][]byte {
	q.keys = q.keys[:0]
	for i := range steps {
		if s := &steps[i]; s.cmd.locksKeys() && (all || s.access != engine.Overwrite) {
			q.keys = append(q.keys, s.cmd.keys(s.args, &q.scratch)...)
		}
	}
	return q.keys
}
