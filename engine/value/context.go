package value

import (
	"encoding/binary"
	"io"
	"sync"

	"github.com/dchest/siphash"

	"terrace/engine/tree"
)

// Limits are Redis's settings for when a value leaves its small form.
type Limits struct {
	ListMaxListpackSize                          int
	HashMaxListpackEntries, HashMaxListpackValue int
	SetMaxIntsetEntries                          int
	SetMaxListpackEntries, SetMaxListpackValue   int
	ZSetMaxListpackEntries, ZSetMaxListpackValue int
	StreamNodeMaxEntries, StreamNodeMaxBytes     int
	HLLSparseMaxBytes                            int
}

// maxPackedBytes bounds a small form whatever the limits say, since a head is always
// read and written whole.
const maxPackedBytes = 1 << 20

// TempFile is an unnamed file, which is gone when it is closed.
type TempFile interface {
	io.Writer
	io.ReaderAt
	io.Closer
}

// Context is what one command's values share.
type Context struct {
	Txn    *tree.Txn
	Limits *Limits
	// Seed keys the hash of members, so that clients cannot aim them at one place.
	Seed [2]uint64
	// OpenTemp makes a file in the data folder.
	OpenTemp func() (TempFile, error)

	block  *[blockSize]byte
	used   int
	temps  []TempFile
	sorter *Sorter // the latest
}

const blockSize = 32 << 10

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

// Buffer returns an empty slice with that capacity, which is valid until the command ends.
// The first few cost no allocation.
func (x *Context) Buffer(capacity int) []byte {
	if x.used+capacity > blockSize {
		return make([]byte, 0, capacity)
	}
	if x.block == nil {
		x.block = blocks.Get().(*[blockSize]byte)
	}
	x.used += capacity
	return x.block[x.used-capacity:][:0:capacity]
}

// Copy returns b in a Buffer.
func (x *Context) Copy(b []byte) []byte { return append(x.Buffer(len(b)), b...) }

// editable is Copy with room for a usual edit.
func (x *Context) editable(b []byte) []byte { return append(x.Buffer(len(b)+256), b...) }

// Temp returns a file that lasts until the command ends.
func (x *Context) Temp() (TempFile, error) {
	f, err := x.OpenTemp()
	if err == nil {
		x.temps = append(x.temps, f)
	}
	return f, err
}

// Reset ends a command.
func (x *Context) Reset() {
	for _, f := range x.temps {
		_ = f.Close() // nothing in it is needed
	}
	for x.sorter != nil {
		x.sorter = x.sorter.release()
	}
	x.used, x.temps = 0, nil
}

// Release gives back the memory that Reset keeps, unless a command is using it.
func (x *Context) Release() {
	if x.block != nil && x.used == 0 {
		blocks.Put(x.block)
		x.block = nil
	}
}

// Hashes, sets and the member index of sorted sets keep their members under a hash. All
// have the same order, so their algebra is a merge; and the hash is a scan's cursor.
const memberHashSize = 4

// appendMemberKey appends a member's key: its hash, big-endian, and then itself.
func (x *Context) appendMemberKey(dst, member []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(siphash.Hash(x.Seed[0], x.Seed[1], member))), member...)
}

func memberOf(key []byte) []byte { return key[memberHashSize:] }

// scanMembers visits about count items of a tree of member keys, from a cursor on, and
// returns the next cursor, or 0 at the end. It never stops between equal hashes.
func scanMembers(t *tree.Tree, cursor uint64, count int, visit func(c *tree.Cursor) error) (next uint64, err error) {
	if cursor>>(8*memberHashSize) != 0 {
		return 0, nil
	}
	var start [memberHashSize]byte
	binary.BigEndian.PutUint32(start[:], uint32(cursor))
	c := t.Cursor()
	for ok := c.Seek(start[:]); ok; ok = c.Next() {
		hash := uint64(binary.BigEndian.Uint32(c.Key()))
		if count <= 0 && hash != cursor {
			return hash, nil
		}
		if err := visit(&c); err != nil {
			return 0, err
		}
		count, cursor = count-1, hash
	}
	return 0, c.Err()
}
