package value

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// Operation is a way to combine sets and sorted sets.
type Operation uint8

// A Difference is the first input less all others.
const (
	Union Operation = iota
	Intersection
	Difference
)

// Aggregate is how the scores of one member are combined.
type Aggregate uint8

// The aggregates.
const (
	Sum Aggregate = iota
	Min
	Max
)

func (a Aggregate) combine(score, other float64) float64 {
	switch {
	case a == Sum:
		return zeroIfNaN(score + other)
	case a == Min && other < score, a == Max && other > score:
		return other
	}
	return score
}

func zeroIfNaN(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

// Algebra is one operation on any number of inputs, of any size, in bounded memory. Add the
// inputs, then ask for one result. It reads their heads in place, so their keys must stay
// locked and unchanged meanwhile.
type Algebra struct {
	Aggregate Aggregate

	x         *Context
	operation Operation
	inputs    []input
}

// Algebra returns an operation that is about to get that many inputs.
func (x *Context) Algebra(operation Operation, inputs int) Algebra {
	return Algebra{x: x, operation: operation, inputs: make([]input, 0, inputs)}
}

// AddInput adds a set, whose members all score 1, a sorted set, or a zero Head.
func (a *Algebra) AddInput(h Head) { a.inputs = append(a.inputs, a.x.input(h)) }

// Weigh sets what the scores of an input are multiplied by.
func (a *Algebra) Weigh(input int, weight float64) { a.inputs[input].weight = weight }

// arrange drops the inputs that do not matter, and puts the rest in the order in which Redis
// adds their scores: the smallest first. The first input of a difference keeps its place.
func (a *Algebra) arrange() {
	isEmpty := func(in input) bool { return in.length == 0 }
	if a.operation == Intersection && slices.ContainsFunc(a.inputs, isEmpty) || a.operation == Difference && isEmpty(a.inputs[0]) {
		a.inputs = nil
		return
	}
	a.inputs = slices.DeleteFunc(a.inputs, isEmpty)
	movable := a.inputs
	if a.operation == Difference {
		movable = movable[1:]
	}
	slices.SortStableFunc(movable, func(m, n input) int { return cmp.Compare(m.length, n.length) })
}

// inKeyOrder reports whether walk, after arrange, gives the order of member keys. If not, it
// gives the order of the first input, which is small.
func (a *Algebra) inKeyOrder() bool {
	return a.operation == Union || len(a.inputs) == 0 || a.inputs[0].paged()
}

// walk visits the result, after arrange.
func (a *Algebra) walk(visit func(member []byte, score float64) error) error {
	if len(a.inputs) == 0 {
		return nil
	}
	if a.operation == Union {
		return a.merge(a.inputs, func(key []byte, score float64, _ bool) error { return visit(memberOf(key), score) })
	}
	first, others := &a.inputs[0], a.inputs[1:]
	merged := a.worthMerging()
	s := a.newSieve(first, others[merged:])
	var err error
	switch {
	case merged > 0:
		err = a.merge(append(others[:merged:merged], *first), func(key []byte, score float64, onlyInLast bool) error {
			if !onlyInLast {
				return nil
			}
			return s.addKey(key, score, visit)
		})
	case first.paged():
		err = first.eachKey(func(key []byte, score float64) error { return s.addKey(key, zeroIfNaN(score), visit) })
	default:
		err = first.eachSmall(func(member []byte, score float64) error { return s.addMember(member, zeroIfNaN(score), visit) })
	}
	if err != nil {
		return err
	}
	return s.flush(visit)
}

// worthMerging returns how many of the smallest inputs are better read once, and subtracted
// together, than asked for each member of a large first input.
func (a *Algebra) worthMerging() (n int) {
	first := &a.inputs[0]
	if a.operation != Difference || !first.paged() {
		return 0
	}
	for n+1 < len(a.inputs) && a.inputs[n+1].length < first.length {
		n++
	}
	return n
}

// Count returns the number of members in the result, but stops at limit unless that is 0.
func (a *Algebra) Count(limit int64) (n int64, err error) {
	if a.arrange(); len(a.inputs) == 1 {
		return min(a.inputs[0].length, cmp.Or(limit, math.MaxInt64)), nil
	}
	err = a.walk(func([]byte, float64) error {
		if n++; n == limit {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return n, nil
	}
	return n, err
}

// Members visits the result of an operation on sets. Intsets give rising numbers, as in Redis.
func (a *Algebra) Members(visit func(member []byte) error) error {
	if a.operation == Union {
		small, fits, err := a.smallUnion(a.inputs)
		if err != nil {
			return err
		}
		if fits {
			return small.Each(visit)
		}
	}
	a.arrange()
	return a.walk(func(member []byte, _ float64) error { return visit(member) })
}

// smallUnion adds sets up one after another, which decides the form and order that Redis gives.
func (a *Algebra) smallUnion(inputs []input) (_ Set, fits bool, err error) {
	most := int64(max(a.x.Limits.SetMaxIntsetEntries, a.x.Limits.SetMaxListpackEntries))
	if slices.ContainsFunc(inputs, func(in input) bool { return in.length > most }) {
		return Set{}, false, nil
	}
	small := a.x.emptySet(SetInts)
	for i := range inputs {
		if fits, err := small.gather(&inputs[i].set); !fits {
			return Set{}, false, err
		}
	}
	return small, true, nil
}

// Set returns the result of an operation on sets as a new set, in the form that Redis gives it.
func (a *Algebra) Set() (Set, error) {
	result, err := a.startingSet()
	if err != nil || result.Len() > 0 {
		return result, err
	}
	ordered, onlyInts := a.inKeyOrder(), a.operation == Intersection
	err = a.walk(func(member []byte, _ float64) (err error) {
		onlyInts = onlyInts && isInt(member)
		if ordered && result.kind == SetPaged {
			return result.tree.Append(result.key(member), nil)
		}
		_, err = result.add(member)
		return err
	})
	if err == nil && onlyInts && result.kind != SetInts && result.Len() <= int64(a.x.Limits.SetMaxIntsetEntries) {
		err = result.repack(SetInts)
	}
	return result, err
}

// startingSet returns the whole result if that is a small union. Otherwise it arranges the
// inputs, and returns an empty set in the form that the result starts in.
func (a *Algebra) startingSet() (Set, error) {
	if a.operation == Union {
		small, fits, err := a.smallUnion(a.inputs)
		if a.arrange(); fits || err != nil {
			return small, err
		}
		return a.x.emptySet(SetPaged), nil
	}
	a.arrange()
	kind, total := SetInts, int64(0)
	for i := range a.inputs {
		total += a.inputs[i].length
	}
	switch {
	case total == 0:
	case a.operation == Intersection && a.inputs[0].set.kind != SetInts:
		kind = SetPacked
	case a.operation == Difference && a.inputs[0].length*int64(len(a.inputs))/2 > total:
		// Here Redis copies the first set and removes from the copy, which keeps its form.
		copied, fits, err := a.smallUnion(a.inputs[:1])
		if err != nil {
			return Set{}, err
		}
		if kind = SetPaged; fits {
			kind, a.inputs[0] = copied.kind, a.x.input(copied.Head())
		}
	}
	return a.x.emptySet(kind), nil
}

// ZSet returns the result as a new sorted set.
func (a *Algebra) ZSet() (ZSet, error) {
	a.arrange()
	order := NoOrder
	if a.inKeyOrder() {
		order = MemberKeyOrder
	}
	b := a.x.NewZSetBuilder(order)
	if err := a.walk(b.Add); err != nil {
		return ZSet{}, err
	}
	return b.Finish()
}

// Ranked tells the number of members in the result, and then visits them in the order of
// a sorted set.
func (a *Algebra) Ranked(count func(int64), visit func(member []byte, score float64) error) error {
	a.arrange()
	sorter, key := a.x.NewSorter(), a.x.Buffer(128)
	err := a.walk(func(member []byte, score float64) error {
		var stored [scoreSize]byte
		key = appendScoreKey(key[:0], score, member)
		return sorter.Add(key, indexValue(&stored, score))
	})
	if err != nil {
		return err
	}
	for count(sorter.Len()); sorter.Next(); {
		if err := visit(sorter.Key()[scoreSize:], indexedScore(sorter.Value())); err != nil {
			return err
		}
	}
	return sorter.Err()
}
