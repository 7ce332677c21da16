package engine

import (
	"bytes"
	"cmp"
	"slices"

	"terrace/engine/value"
	"terrace/memtier"
)

// copies holds entries of the memory tier, for use after the lock is gone.
type copies struct {
	items []copied
	bytes []byte
}

type copied struct {
	hash             uint64
	expireAt, end    int64 // end: see value.Head.End
	start            int
	keyLen, valueLen uint32
	kind             value.Kind
	tombstone        bool
}

func (c *copies) reset() {
	const maxKeptBytes = 1 << 20
	if c.items, c.bytes = c.items[:0], c.bytes[:0]; cap(c.bytes) > maxKeptBytes {
		c.bytes = nil
	}
}

// addKey copies all but the value.
func (c *copies) addKey(hash uint64, e *memtier.Entry) {
	head := headOfRecord(&e.Record)
	c.items = append(c.items, copied{
		hash: hash, expireAt: e.ExpireAt, end: head.End(), start: len(c.bytes), keyLen: uint32(len(e.Key)),
		kind: value.Kind(e.Kind), tombstone: e.Tombstone(),
	})
	c.bytes = append(c.bytes, e.Key...)
}

func (c *copies) add(hash uint64, e *memtier.Entry) {
	c.addKey(hash, e)
	c.items[len(c.items)-1].valueLen = uint32(len(e.Value))
	c.bytes = append(c.bytes, e.Value...)
}

func (c *copies) key(item *copied) []byte { return c.bytes[item.start:][:item.keyLen] }

func (c *copies) head(item *copied) value.Head {
	return value.Head{Kind: item.kind, ExpireAt: item.expireAt, Value: c.bytes[item.start+int(item.keyLen):][:item.valueLen]}
}

// sort puts the items in the disk's order, which a walk leaves them nearly in.
func (c *copies) sort() {
	slices.SortFunc(c.items, func(a, b copied) int {
		if a.hash != b.hash {
			return cmp.Compare(a.hash, b.hash)
		}
		return bytes.Compare(c.key(&a), c.key(&b))
	})
}
