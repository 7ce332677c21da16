package value

import (
	"bytes"
	"encoding/binary"

	"terrace/engine/tree"
)

const chunkSize = 8 << 10

// zeroChunk is only read.
var zeroChunk [chunkSize]byte

// chunks is an endless run of bytes: a tree of whole chunks under their numbers, big-endian.
// A chunk that is absent is all zeros.
type chunks struct {
	tree.Tree
	ones int64 // write adds the bits that it sets, and takes off those that it clears
}

// chunkKey names the chunk that has the offset.
func chunkKey(offset int64) (key [4]byte) {
	binary.BigEndian.PutUint32(key[:], uint32(offset/chunkSize))
	return key
}

// find moves the cursor to the chunk that has the offset, and returns all its bytes.
func (k *chunks) find(c *tree.Cursor, offset int64) (chunk []byte, stored bool) {
	if key := chunkKey(offset); c.Find(key[:]) {
		return c.Value(), true
	}
	return zeroChunk[:], false
}

func (k *chunks) expect(offset int64) {
	key := chunkKey(offset)
	k.Expect(key[:])
}

// each visits, in order, what is stored from one offset up to a higher one.
func (k *chunks) each(from, to int64, visit func(offset int64, part []byte) error) error {
	c, key := k.Cursor(), chunkKey(from)
	last := (to - 1) / chunkSize * chunkSize
	// Unlike Find, Seek may read a second page.
	for ok := from >= last && c.Find(key[:]) || from < last && c.Seek(key[:]); ok; ok = c.Next() {
		start := int64(binary.BigEndian.Uint32(c.Key())) * chunkSize
		if start > last {
			break
		}
		err := visit(max(from, start), c.Value()[max(from-start, 0):min(to-start, chunkSize)])
		if err != nil || start == last {
			return err
		}
	}
	return c.Err()
}

// write leaves alone the chunks that would not change, so zeros take no room.
func (k *chunks) write(x *Context, offset int64, b []byte) error {
	for len(b) > 0 {
		c, at := k.Cursor(), int(offset%chunkSize)
		part := b[:min(len(b), chunkSize-at)]
		old, stored := k.find(&c, offset)
		key, err := chunkKey(offset), c.Err()
		if k.ones += int64(countOnes(part)); stored {
			k.ones -= int64(countOnes(old[at:][:len(part)]))
		}
		switch {
		case bytes.Equal(old[at:][:len(part)], part):
		case stored:
			err = k.Patch(&c, at, part)
		case len(part) == chunkSize:
			err = k.Insert(&c, key[:], part)
		default:
			chunk := x.Copy(old)
			copy(chunk[at:], part)
			err = k.Insert(&c, key[:], chunk)
		}
		if err != nil {
			return err
		}
		offset, b = offset+int64(len(part)), b[len(part):]
	}
	return nil
}
