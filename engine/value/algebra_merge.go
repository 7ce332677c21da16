package value

import (
	"bytes"

	"terrace/engine/tree"
)

// maxWalkers bounds the trees that are walked side by side, since each walk reads ahead.
const maxWalkers = 16

// mergeSource is a paged input, or else the sorted members of several inputs.
type mergeSource struct {
	input  *input
	cursor tree.Cursor
	sorter *Sorter

	key   []byte // nil at the end
	score float64
}

// load takes the item that the source has moved to, if there is one.
func (s *mergeSource) load(ok bool) error {
	switch s.key = nil; {
	case !ok && s.sorter != nil:
		return s.sorter.Err()
	case !ok:
		return s.cursor.Err()
	case s.sorter != nil:
		s.key, s.score = s.sorter.Key(), indexedScore(s.sorter.Value())
	default:
		s.key, s.score = s.cursor.Key(), s.input.scoreAt(&s.cursor)
	}
	s.score = zeroIfNaN(s.score)
	return nil
}

func (s *mergeSource) advance() error {
	if s.sorter != nil {
		return s.load(s.sorter.Next())
	}
	return s.load(s.cursor.Next())
}

// mergeSources walks the last few inputs, if they are paged, and sorts the others together.
// The sorter is stable, so the scores of a member still come in the order of the inputs.
func (x *Context) mergeSources(inputs []input) ([]mergeSource, error) {
	sorted := len(inputs)
	for sorted > 0 && len(inputs)-sorted < maxWalkers && inputs[sorted-1].paged() {
		sorted--
	}
	sources, sorter := make([]mergeSource, 1+len(inputs)-sorted), x.NewSorter()
	for i := range inputs[:sorted] {
		err := inputs[i].eachKey(func(key []byte, score float64) error {
			var stored [scoreSize]byte
			return sorter.Add(key, indexValue(&stored, score))
		})
		if err != nil {
			return nil, err
		}
	}
	sources[0].sorter = sorter
	err := sources[0].advance()
	for i := 1; i < len(sources) && err == nil; i++ {
		s := &sources[i]
		s.input = &inputs[sorted+i-1]
		s.cursor = s.input.set.tree.Cursor()
		err = s.load(s.cursor.SeekRank(0))
	}
	return sources, err
}

// merge visits the union of the inputs in the order of member keys. If the last input is
// paged, onlyInLast tells whether no other has the member.
func (a *Algebra) merge(inputs []input, visit func(key []byte, score float64, onlyInLast bool) error) error {
	sources, err := a.x.mergeSources(inputs)
	for key := a.x.Buffer(64); err == nil; {
		least := -1
		for i := range sources {
			if s := &sources[i]; s.key != nil && (least < 0 || bytes.Compare(s.key, sources[least].key) < 0) {
				least = i
			}
		}
		if least < 0 {
			return nil
		}
		key = append(key[:0], sources[least].key...)
		score := sources[least].score
		err = sources[least].advance()
		for i := least; i < len(sources); i++ {
			for s := &sources[i]; err == nil && bytes.Equal(s.key, key); err = s.advance() {
				score = a.Aggregate.combine(score, s.score)
			}
		}
		if err == nil {
			err = visit(key, score, least == len(sources)-1)
		}
	}
	return err
}
