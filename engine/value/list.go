package value

import (
	"encoding/binary"

	"terrace/codec"
	"terrace/engine/tree"
)

// End is an end of a list.
type End bool

// The first element is on the left.
const (
	Left  End = false
	Right End = true
)

// List is a listpack, or a tree with one keyless item for each element. A paged head ends
// with leastPacked, as a uvarint.
type List struct {
	context *Context
	packed  codec.Listpack // nil in the paged form
	tree    tree.Tree
	// The tree would take at least this many bytes as a listpack. So a removal can nearly
	// always tell, without a walk, that the list is still too large for one.
	leastPacked int64
	digits      *[20]byte
}

// List opens a list.
func (x *Context) List(h Head) List {
	l := List{context: x, digits: (*[20]byte)(x.Buffer(20)[:20])}
	switch rest := x.openTrees(h, &l.tree); h.Kind {
	case ListPaged:
		n, _ := binary.Uvarint(rest)
		l.leastPacked = int64(n)
	case ListPacked:
		l.packed = x.editable(h.Value)
	default:
		l.packed = codec.NewListpack(x.editable(nil))
	}
	return l
}

// Head returns what the key must now hold.
func (l *List) Head() Head {
	switch {
	case l.Len() == 0:
		return Head{}
	case l.packed != nil:
		return Head{Kind: ListPacked, Value: l.packed}
	}
	var rest [binary.MaxVarintLen64]byte
	return l.context.pagedHead(ListPaged, binary.AppendUvarint(rest[:0], uint64(max(l.leastPacked, 0))), &l.tree)
}

// Len returns the number of elements.
func (l *List) Len() int64 {
	if l.packed != nil {
		return int64(l.packed.Len())
	}
	return l.tree.Len()
}

// At returns the element at a rank, which must be below Len. It is valid until the next read.
func (l *List) At(rank int64) ([]byte, error) {
	if l.packed != nil {
		return l.packed.Text(l.packed.Seek(int(rank)), l.digits), nil
	}
	_, element, err := l.tree.At(rank)
	return element, err
}

// rankFrom turns a distance from an end into a rank, and the reverse.
func (l *List) rankFrom(end End, distance int64) int64 {
	if end == Right {
		return l.Len() - 1 - distance
	}
	return distance
}

// inward is the direction that leads away from an end.
func (e End) inward() int {
	if e == Right {
		return -1
	}
	return +1
}

// Walk visits count elements, after skipping some at the end where it starts. The list
// must have that many. An element is valid during its visit.
func (l *List) Walk(start End, skip, count int64, visit func(element []byte) error) error {
	if count == 0 {
		return nil
	}
	rank, direction := l.rankFrom(start, skip), start.inward()
	if l.packed != nil {
		for at := l.packed.Seek(int(rank)); count > 0; at, count = l.packed.Skip(at, direction), count-1 {
			if err := visit(l.packed.Text(at, l.digits)); err != nil {
				return err
			}
		}
		return nil
	}
	c := l.tree.Cursor()
	for ok := c.SeekRank(rank); ok; ok = count > 0 && c.Move(direction) {
		element := c.Value()
		if c.Err() != nil {
			break
		}
		if err := visit(element); err != nil {
			return err
		}
		count--
	}
	return c.Err()
}

// Search reports the ranks of an element among those that Walk would visit, until found
// returns false.
func (l *List) Search(element []byte, start End, skip, count int64, found func(rank int64) (more bool)) error {
	if count == 0 {
		return nil
	}
	rank, direction := l.rankFrom(start, skip), start.inward()
	if l.packed != nil {
		for at := l.packed.Seek(int(rank)); count > 0; at, count = l.packed.Skip(at, direction), count-1 {
			if string(l.packed.Text(at, l.digits)) == string(element) && !found(rank) {
				break
			}
			rank += int64(direction)
		}
		return nil
	}
	c := l.tree.Cursor()
	for ok := c.SeekRank(rank); ok; ok = count > 0 && c.Move(direction) {
		// The length comes first, since a long element is in pages of its own.
		if c.ValueLen() == len(element) && string(c.Value()) == string(element) && !found(rank) {
			break
		}
		rank, count = rank+int64(direction), count-1
	}
	return c.Err()
}
