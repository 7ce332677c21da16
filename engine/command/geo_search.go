package command

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"terrace/codec"
	"terrace/engine/value"
)

// A geoVisitor gets each place that is found, with its meters from the center.
type geoVisitor func(member []byte, score, meters float64) error

// run is every search command.
func (f geoForm) run(c *Call) error {
	z, err := c.openZSet(c.Args[f.source])
	if err != nil {
		return err
	}
	var q geoQuery
	if err := q.parse(c, f, &z); err != nil {
		return err
	}
	if q.stores {
		return c.storePlaces(&q, &z)
	}
	start, n, extras := c.deferHeader(), 0, q.extras()
	err = q.search(c.values(), &z, func(member []byte, score, meters float64) error {
		if n++; extras > 0 {
			c.Reply.Array(1 + extras)
		}
		if c.Reply.Bulk(member); q.withDistance {
			replyDistance(&c.Reply, meters/q.unit)
		}
		if q.withHash {
			c.Reply.Int(int64(score))
		}
		if q.withPosition {
			replyPosition(&c.Reply, score)
		}
		return c.stream()
	})
	c.setArray(start, n)
	return err
}

func (c *Call) storePlaces(q *geoQuery, z *value.ZSet) error {
	result := c.values().NewZSetBuilder(value.NoOrder)
	err := q.search(c.values(), z, func(member []byte, score, meters float64) error {
		if q.storesDistance {
			score = meters / q.unit
		}
		return result.Add(member, score)
	})
	if err != nil {
		return err
	}
	return c.storeBuiltZSet(q.destination, result)
}

// search visits the places that the query asks for, in its order.
func (q *geoQuery) search(x *value.Context, z *value.ZSet, visit geoVisitor) error {
	if z.Len() == 0 {
		return nil
	}
	// COUNT without ANY asks for the nearest.
	if !q.sorted && (q.count == 0 || q.anyWillDo) {
		return q.walk(z, visit)
	}
	flip := uint64(0) // the bits of a distance are in its order
	if q.descending {
		flip = math.MaxUint64
	}
	sorter, best := x.NewSorter(), shortlist{size: q.count}
	err := q.walk(z, func(member []byte, score, meters float64) error {
		order := math.Float64bits(meters) ^ flip
		if !best.admit(order) {
			return nil
		}
		var key [16]byte
		binary.BigEndian.PutUint64(key[:], order)
		binary.BigEndian.PutUint64(key[8:], math.Float64bits(score))
		return sorter.Add(key[:], member)
	})
	for left := cmp.Or(q.count, math.MaxInt64); err == nil && left > 0 && sorter.Next(); left-- {
		order, score := binary.BigEndian.Uint64(sorter.Key()), binary.BigEndian.Uint64(sorter.Key()[8:])
		err = visit(sorter.Value(), math.Float64frombits(score), math.Float64frombits(order^flip))
	}
	return cmp.Or(err, sorter.Err())
}

var errEnoughPlaces = errors.New("enough places were found")

// walk visits the places in the shape, cell by cell.
func (q *geoQuery) walk(z *value.ZSet, visit geoVisitor) (err error) {
	var (
		cells  [codec.MaxGeoRanges]codec.GeoRange
		ranges [codec.MaxGeoRanges]value.ZRange
		found  int64
	)
	shape := q.shape()
	// All cells are looked up even if one meets a cold page, so that one wait serves them all.
	for i, cell := range shape.AppendRanges(cells[:0]) {
		r, cellErr := z.ByScore(value.ScoreCut{Score: cell.Min}, value.ScoreCut{Score: cell.Max})
		ranges[i], err = r, cmp.Or(err, cellErr)
	}
	for i := 0; i < len(ranges) && err == nil; i++ {
		err = z.Walk(ranges[i], true, func(member []byte, score float64) error {
			meters, inside := shape.Contains(codec.GeoPointOf(score))
			if !inside {
				return nil
			}
			err := visit(member, score, meters)
			if found++; err == nil && q.anyWillDo && found == q.count {
				return errEnoughPlaces
			}
			return err
		})
	}
	if errors.Is(err, errEnoughPlaces) {
		return nil
	}
	return err
}

// shortlist keeps the least few numbers so far, so that a search for the nearest of many
// places need not sort them all.
type shortlist struct {
	size  int64
	least []uint64
}

// admit reports false if the number cannot be among the least.
func (s *shortlist) admit(n uint64) bool {
	const maxSize = 1024
	if s.size == 0 || s.size > maxSize {
		return true
	}
	if last := len(s.least) - 1; int64(len(s.least)) == s.size {
		if n >= s.least[last] {
			return false
		}
		s.least = s.least[:last]
	}
	at, _ := slices.BinarySearch(s.least, n)
	s.least = slices.Insert(s.least, at, n)
	return true
}
