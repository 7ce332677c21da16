package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"unsafe"
)

const (
	// leafSize leaves room, in a 4 KB block of the disk tier, for the block's own fields.
	leafSize = 3968
	// A branch is split when it has too many children, or its keys are too long.
	maxChildren    = 128
	maxBranchKeys  = 16 << 10
	minSplitBranch = 16
	// A longer value is cut into pages of this size, below a leaf of its own.
	chunkSize = 32 << 10
	maxHeight = 14
)

// PageID is a page's number. No page has 0, and no number is used twice.
type PageID uint64

// Link names a page, and tells whether it leads to others.
type Link uint64

// LinkTo names the page alone, without those below it.
func LinkTo(id PageID) Link { return Link(id << 1) }

// ID returns the page's number.
func (l Link) ID() PageID { return PageID(l >> 1) }

// HasChildren reports whether the page must be read to find all that the link stands for.
func (l Link) HasChildren() bool { return l&1 != 0 }

// Ref describes a tree or a part of one. The zero value is an empty tree.
type Ref struct {
	Link  Link
	Count int64 // items
	Bytes int64 // of the items, with their slots
}

// RefSize is the length of an encoded Ref.
const RefSize = 24

// Append encodes the Ref.
func (r Ref) Append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(r.Link))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(r.Count))
	return binary.LittleEndian.AppendUint64(dst, uint64(r.Bytes))
}

// DecodeRef reads what Append wrote.
func DecodeRef(b []byte) Ref {
	return Ref{Link(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:])), int64(binary.LittleEndian.Uint64(b[16:]))}
}

// child is an entry of a branch. Its key is not after any key below it, and is after
// all those of the child before. The first child's is not used.
type child struct {
	prefix uint64
	Ref
	// Most keys are short and do not end in zero, so that the prefix says all. That keeps
	// branches small, and cheap for the garbage collector.
	long *string
}

func (c child) withKey(key []byte) child {
	if c.prefix, c.long = Prefix(key), nil; len(key) > 8 || bytes.HasSuffix(key, []byte{0}) {
		c.long = new(string(key))
	}
	return c
}

func (c child) withKeyOf(other child) child {
	other.Ref = c.Ref
	return other
}

func (c *child) keyLen() int {
	if c.long != nil {
		return len(*c.long)
	}
	return 8 - bits.TrailingZeros64(c.prefix)/8
}

func (c *child) appendKey(dst []byte) []byte {
	if c.long != nil {
		return append(dst, *c.long...)
	}
	return binary.BigEndian.AppendUint64(dst, c.prefix)[:len(dst)+c.keyLen()]
}

// Page is a branch, which has only children, or a leaf, which has only items. A leaf
// whose one value is cut into chunks has both.
type Page struct {
	ID       PageID
	items    leaf
	children []child
	size     int
}

// Size returns about how much memory the page takes.
func (p *Page) Size() int { return p.size }

func (p *Page) measure() int {
	return int(unsafe.Sizeof(*p)) + cap(p.items) + cap(p.children)*int(unsafe.Sizeof(child{})) + keyBytes(p.children)
}

func keyBytes(children []child) (n int) {
	for i := range children {
		if long := children[i].long; long != nil {
			n += len(*long) + int(unsafe.Sizeof(*long))
		}
	}
	return n
}

func (p *Page) isBranch() bool  { return p.items == nil }
func (p *Page) isChunked() bool { return p.items != nil && p.children != nil }

func (p *Page) ref() Ref {
	r := Ref{Link: LinkTo(p.ID)}
	if !p.isBranch() {
		r.Count, r.Bytes = int64(p.items.count()), int64(p.items.size())
	}
	for i := range p.children {
		r.Link |= 1
		r.Count += p.children[i].Count
		r.Bytes += p.children[i].Bytes
	}
	return r
}

// HasChildren reports whether there are pages below this one.
func (p *Page) HasChildren() bool { return p.children != nil }

// AppendLinks appends the pages directly below this one.
func (p *Page) AppendLinks(dst []Link) []Link {
	for i := range p.children {
		dst = append(dst, p.children[i].Link)
	}
	return dst
}

// childAt returns the child that holds a rank, and the rank within it. The rank after
// the last item is in the last child. count is the branch's own.
func (p *Page) childAt(rank, count int64) (int, int64) {
	if rank < count/2 {
		i := 0
		for ; rank >= p.children[i].Count; i++ {
			rank -= p.children[i].Count
		}
		return i, rank
	}
	i := len(p.children) - 1
	for rank -= count - p.children[i].Count; rank < 0; rank += p.children[i].Count {
		i--
	}
	return i, rank
}

// Append encodes the page, with uvarints: the number of children; for each its link,
// count, bytes and key length; all their keys; and then the leaf.
func (p *Page) Append(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(p.children)))
	for i := range p.children {
		c := &p.children[i]
		for _, n := range [...]uint64{uint64(c.Link), uint64(c.Count), uint64(c.Bytes), uint64(c.keyLen())} {
			dst = binary.AppendUvarint(dst, n)
		}
	}
	for i := range p.children {
		dst = p.children[i].appendKey(dst)
	}
	return append(dst, p.items...)
}

// ErrMalformed is for bytes that are not a page, and pages that are not a tree.
var ErrMalformed = errors.New("malformed page")

// Decode reads what Append wrote. The page keeps none of b.
func Decode(id PageID, b []byte) (*Page, error) {
	ok := true
	next := func() uint64 {
		n, length := binary.Uvarint(b)
		ok, b = ok && length > 0, b[max(length, 0):]
		return n
	}
	p := &Page{ID: id}
	if count := next(); count > 0 {
		if count > uint64(len(b)) {
			return nil, ErrMalformed
		}
		p.children = make([]child, count)
		var total uint64
		for i := range p.children {
			c := &p.children[i]
			c.Ref = Ref{Link(next()), int64(next()), int64(next())}
			c.prefix = next() // the key's length, until the keys are cut
			if total += c.prefix; max(c.prefix, total) > uint64(len(b)) {
				return nil, ErrMalformed
			}
		}
		for i, c := range p.children {
			p.children[i], b = c.withKey(b[:c.prefix]), b[c.prefix:]
		}
	}
	if len(b) > 0 || p.children == nil {
		p.items = bytes.Clone(b)
		ok = ok && p.items.wellFormed()
	}
	if !ok {
		return nil, ErrMalformed
	}
	p.size = p.measure()
	return p, nil
}
