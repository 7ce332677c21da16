package value

import (
	"bytes"
	"cmp"
	"slices"

	"terrace/codec"
	"terrace/engine/tree"
)

// ZSetOrder is the order in which a ZSetBuilder gets its members.
type ZSetOrder uint8

// A builder need not sort for the tree whose order the members come in.
const (
	NoOrder ZSetOrder = iota
	ScoreOrder
	MemberKeyOrder
)

// ZSetBuilder makes a new sorted set of any size in bounded memory, and writes each page
// once. The set is small if Redis's would be.
type ZSetBuilder struct {
	context *Context
	order   ZSetOrder
	count   int64

	// The members wait here while they fit in a listpack.
	waiting     []scoredMember
	waitingSize int

	paged           bool
	scores, members treeFiller
}

type scoredMember struct {
	member []byte
	score  float64
}

// treeFiller appends to a tree, through a sorter if it has one.
type treeFiller struct {
	tree   tree.Tree
	sorter *Sorter
}

func (f *treeFiller) add(key, value []byte) error {
	if f.sorter != nil {
		return f.sorter.Add(key, value)
	}
	return f.tree.Append(key, value)
}

func (f *treeFiller) finish() error {
	if f.sorter != nil {
		return appendSorted(&f.tree, f.sorter)
	}
	return nil
}

// NewZSetBuilder returns an empty builder.
func (x *Context) NewZSetBuilder(order ZSetOrder) *ZSetBuilder {
	return &ZSetBuilder{context: x, order: order}
}

// Len returns how many members were added.
func (b *ZSetBuilder) Len() int64 { return b.count }

// Add copies a member, which must be new.
func (b *ZSetBuilder) Add(member []byte, score float64) error {
	if b.count++; !b.paged {
		if b.context.fitsZSetListpack(len(b.waiting), b.waitingSize, member) {
			b.waiting = append(b.waiting, scoredMember{b.context.Copy(member), score})
			b.waitingSize += codec.ListpackEntrySize(member) + codec.MaxDoubleLen
			return nil
		}
		b.startTrees()
		for _, m := range b.waiting {
			if err := b.addToTrees(m.member, m.score); err != nil {
				return err
			}
		}
		b.waiting = nil
	}
	return b.addToTrees(member, score)
}

func (b *ZSetBuilder) startTrees() {
	b.paged = true
	b.context.openTrees(Head{}, &b.scores.tree, &b.members.tree)
	if b.order != ScoreOrder {
		b.scores.sorter = b.context.NewSorter()
	}
	if b.order != MemberKeyOrder {
		b.members.sorter = b.context.NewSorter()
	}
}

func (b *ZSetBuilder) addToTrees(member []byte, score float64) error {
	var buffer zsetKeyBuffer
	var value [scoreSize]byte
	if err := b.scores.add(appendScoreKey(buffer[:0], score, member), appendZeroSign(value[:0], score)); err != nil {
		return err
	}
	return b.members.add(b.context.appendMemberKey(buffer[:0], member), indexValue(&value, score))
}

func (b *ZSetBuilder) finishTrees() error {
	if err := b.scores.finish(); err != nil {
		return err
	}
	return b.members.finish()
}

// Finish returns the set, which may still be read or edited.
func (b *ZSetBuilder) Finish() (ZSet, error) {
	if b.paged {
		err := b.finishTrees()
		return ZSet{context: b.context, scores: b.scores.tree, members: b.members.tree}, err
	}
	slices.SortFunc(b.waiting, func(m, n scoredMember) int {
		return cmp.Or(cmp.Compare(m.score, n.score), bytes.Compare(m.member, n.member))
	})
	z := b.context.ZSet(Head{})
	for _, m := range b.waiting {
		z.insertPacked(z.packed.End(), m.member, m.score)
	}
	return z, nil
}
