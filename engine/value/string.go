package value

import (
	"encoding/binary"
	"slices"

	"terrace/engine/tree"
)

const (
	// MaxWholeString is the longest string that a head takes when it is given whole.
	MaxWholeString = 64 << 10
	// maxEditedString is lower, since each edit of a head copies all of it.
	maxEditedString = 16 << 10
)

// String is a string, which is also what bitmaps and HyperLogLogs are. The head of a paged
// one has a tree of chunks and then the length and the number of ones, u64 each. Past the
// length, the chunks are zero.
//
// One that is not paged borrows the head's bytes until its first edit, so it can be read
// only while its key is locked.
type String struct {
	context  *Context
	kind     Kind
	length   int64
	text     []byte // unless it is paged
	borrowed bool
	chunks   chunks
}

// StringLen returns the length of the string that the head stands for.
func (h *Head) StringLen() int64 {
	if h.Kind == StringPaged {
		return int64(binary.LittleEndian.Uint64(h.rest()))
	}
	return int64(len(h.Value))
}

// String opens a string.
func (x *Context) String(h Head) String {
	s := String{context: x, kind: h.Kind, length: h.StringLen()}
	if h.Kind == StringPaged {
		s.chunks = chunks{x.Txn.Open(h.root(0)), int64(binary.LittleEndian.Uint64(h.rest()[8:]))}
	} else {
		s.text, s.borrowed = h.Value, true
	}
	return s
}

// Head is zero only if the string was absent and has had no edit: an empty string exists.
func (s *String) Head() Head {
	if s.kind != StringPaged {
		return Head{Kind: s.kind, Value: s.text}
	}
	var rest [16]byte
	binary.LittleEndian.PutUint64(rest[:], uint64(s.length))
	binary.LittleEndian.PutUint64(rest[8:], uint64(s.chunks.ones))
	return s.context.pagedHead(StringPaged, rest[:], &s.chunks.Tree)
}

// Len returns the number of bytes.
func (s *String) Len() int64 { return s.length }

// Expect says that the byte at the offset is about to be used.
func (s *String) Expect(offset int64) {
	if s.kind == StringPaged {
		s.chunks.expect(offset)
	}
}

// eachStored visits the parts of a range in order. What it leaves out is zeros, or past the end.
func (s *String) eachStored(from, to int64, visit func(offset int64, part []byte) error) error {
	switch to = min(to, s.length); {
	case from >= to:
		return nil
	case s.kind == StringPaged:
		return s.chunks.each(from, to, visit)
	}
	return visit(from, s.text[from:to])
}

// Each visits, in parts, the bytes from one offset up to another, which is at most Len.
func (s *String) Each(from, to int64, visit func(part []byte) error) error {
	zerosUpTo := func(end int64) (err error) {
		for ; from < end && err == nil; from += chunkSize {
			err = visit(zeroChunk[:min(end-from, chunkSize)])
		}
		return err
	}
	err := s.eachStored(from, to, func(offset int64, part []byte) error {
		if err := zerosUpTo(offset); err != nil {
			return err
		}
		from = offset + int64(len(part))
		return visit(part)
	})
	if err != nil {
		return err
	}
	return zerosUpTo(to)
}

// Read fills dst with the bytes from an offset on, and with zeros past the end.
func (s *String) Read(dst []byte, from int64) error {
	clear(dst)
	return s.eachStored(from, from+int64(len(dst)), func(offset int64, part []byte) error {
		copy(dst[offset-from:], part)
		return nil
	})
}

// Bytes returns the whole string, which takes that much memory if it is paged.
func (s *String) Bytes() ([]byte, error) {
	if s.kind != StringPaged {
		return s.text, nil
	}
	b := make([]byte, s.length)
	return b, s.Read(b, 0)
}

// Grow pads the string with zeros to at least that length. It counts as an edit in any case.
func (s *String) Grow(length int64) error { return s.growWithin(length, maxEditedString) }

// growWithin is Grow with another limit for the head.
func (s *String) growWithin(length, maxInHead int64) error {
	s.length = max(s.length, length)
	switch text := s.text; {
	case s.kind == StringPaged:
		return nil
	case s.length > maxInHead:
		s.kind, s.text, s.chunks.Tree = StringPaged, nil, s.context.Txn.Open(tree.Ref{})
		return s.chunks.write(s.context, 0, text)
	case s.borrowed:
		s.text, s.borrowed = append(s.context.Buffer(int(s.length)), text...), false
	}
	used := len(s.text)
	s.kind, s.text = StringRaw, slices.Grow(s.text, int(s.length)-used)[:s.length]
	clear(s.text[used:])
	return nil
}

// Raw reports whether the string has the encoding that any edit gives it.
func (s *String) Raw() bool { return s.kind == StringRaw || s.kind == StringPaged }

// Write puts bytes at an offset, and grows the string to hold them.
func (s *String) Write(offset int64, b []byte) error {
	if err := s.Grow(offset + int64(len(b))); err != nil {
		return err
	}
	if s.kind == StringPaged {
		return s.chunks.write(s.context, offset, b)
	}
	copy(s.text[offset:], b)
	return nil
}
