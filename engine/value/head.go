package value

import (
	"cmp"
	"encoding/binary"
	"iter"

	"terrace/engine/tree"
)

// Head is what a key holds. The Value of a paged kind is:
//
//	number of trees u8 | their roots | whatever else the kind keeps
type Head struct {
	Kind     Kind
	ExpireAt int64 // Unix milliseconds; 0: never
	Value    []byte
}

// Exists reports false for the zero Head, which an absent key has.
func (h *Head) Exists() bool { return h.Kind != None }

// Roots yields the roots of the value's trees, empty ones too.
func (h *Head) Roots() iter.Seq[tree.Ref] {
	return func(yield func(tree.Ref) bool) {
		for i := 0; h.Kind.Paged() && i < int(h.Value[0]) && yield(h.root(i)); i++ {
		}
	}
}

func (h *Head) root(i int) tree.Ref { return tree.DecodeRef(h.Value[1+i*tree.RefSize:]) }

// rest returns what follows the roots.
func (h *Head) rest() []byte { return h.Value[1+int(h.Value[0])*tree.RefSize:] }

// PageBytes returns about how much the value's pages take, before compression.
func (h *Head) PageBytes() (n int64) {
	for root := range h.Roots() {
		n += root.Bytes
	}
	return n
}

// AppendLinks appends the links that stand for all of the value's pages.
func (h *Head) AppendLinks(dst []tree.Link) []tree.Link {
	for root := range h.Roots() {
		if root.Link != 0 {
			dst = append(dst, root.Link)
		}
	}
	return dst
}

// openTrees opens a paged head's trees, and returns a copy of the rest of its bytes.
// Trees that the head lacks, as a zero Head does all, open empty.
func (x *Context) openTrees(h Head, trees ...*tree.Tree) (rest []byte) {
	stored := 0
	if h.Kind.Paged() {
		stored, rest = int(h.Value[0]), x.Copy(h.rest())
	}
	for i, t := range trees {
		if *t = x.Txn.Open(tree.Ref{}); i < stored {
			t.Root = h.root(i)
		}
	}
	return rest
}

// pagedHead is the reverse of openTrees.
func (x *Context) pagedHead(kind Kind, rest []byte, trees ...*tree.Tree) Head {
	b := append(x.Buffer(1+len(trees)*tree.RefSize+len(rest)), byte(len(trees)))
	for _, t := range trees {
		b = t.Root.Append(b)
	}
	return Head{Kind: kind, Value: append(b, rest...)}
}

// Duplicate returns the same value with pages of its own.
func (x *Context) Duplicate(h Head) (Head, error) {
	if !h.Kind.Paged() {
		return h, nil
	}
	b := append(x.Buffer(len(h.Value)), h.Value[0])
	for root := range h.Roots() {
		original := x.Txn.Open(root)
		copied, err := original.Copy()
		if err != nil {
			return Head{}, err
		}
		b = copied.Root.Append(b)
	}
	if h.Value = append(b, h.rest()...); h.Kind == StreamPaged {
		// Blocked readers must be able to tell the copy from the original.
		s := x.Stream(h)
		s.restamp()
		h.Value = s.Head().Value
	}
	return h, nil
}

// FieldDeadlines are the last bytes of a timed kind's head, in Unix milliseconds.
type FieldDeadlines struct {
	First int64 // the earliest of any field; 0 if none has one
	Last  int64 // the latest; 0 unless every field has one
}

const fieldDeadlinesSize = 16

func (d FieldDeadlines) append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, uint64(d.First)), uint64(d.Last))
}

// FieldDeadlines returns zero for a kind that is not timed.
func (h *Head) FieldDeadlines() FieldDeadlines {
	if !h.Kind.Timed() {
		return FieldDeadlines{}
	}
	b := h.Value[len(h.Value)-fieldDeadlinesSize:]
	return FieldDeadlines{int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:]))}
}

func earlier(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Due returns when the key or its first field expires, or 0.
func (h *Head) Due() int64 { return earlier(h.ExpireAt, h.FieldDeadlines().First) }

// End returns when the key or its last field expires, or 0.
func (h *Head) End() int64 { return earlier(h.ExpireAt, h.FieldDeadlines().Last) }

// Passed reports whether what has this deadline, or 0 for none, has expired.
func Passed(deadline, now int64) bool { return deadline != 0 && now > deadline }
