package rdb

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"strconv"

	"terrace/codec"
)

// ErrEmpty is for a collection with no elements, which some old servers saved by mistake. It is
// the one error after which a Reader can go on.
var ErrEmpty = errors.New("the collection is empty")

// Element is a part of a list, a set, a sorted set or a hash.
type Element struct {
	Member   []byte // or a hash's field
	Value    []byte // of a field
	Deadline int64  // of a field, in Unix milliseconds; 0 is never
	Score    float64
}

// What a node of ListQuicklist2 holds.
const nodePlain, nodePacked = 1, 2

// Elements reads a List, Set, ZSet or Hash.
func (r *Reader) Elements(e Encoding, visit func(*Element) error) error {
	empty := true
	r.element = Element{}
	r.elements(e, func() {
		if empty = false; r.err == nil {
			r.stop(visit(&r.element))
		}
	})
	if r.err == nil && empty {
		return ErrEmpty
	}
	return r.err
}

// elements calls show whenever r.element is the next one.
func (r *Reader) elements(e Encoding, show func()) {
	switch e {
	case ListQuicklist:
		r.repeat(func() { r.packedElements(ListZiplist, show) })
	case ListQuicklist2:
		r.repeat(func() {
			switch r.number() {
			case nodePlain:
				r.element.Member = r.text(&r.first)
				show()
			case nodePacked:
				r.packedElements(e, show)
			default:
				r.fail("a list's node is of an unknown kind")
			}
		})
	case SetIntset:
		r.intsetElements(show)
	case ListLinked, SetTable, ZSetTextScores, ZSetBinaryScores, HashTable, HashTimedTablePreGA, HashTimedTable:
		r.tableElements(e, show)
	case HashTimedListpack:
		r.fixed(8) // the first deadline, which the listpack has too
		r.packedElements(e, show)
	case ListZiplist, SetListpack, ZSetZiplist, ZSetListpack, HashZipmap, HashZiplist, HashListpack, HashTimedListpackPreGA:
		r.packedElements(e, show)
	default:
		r.fail("the value is not a collection")
	}
}

// tableElements reads a count, and then the elements one by one.
func (r *Reader) tableElements(e Encoding, show func()) {
	valkey := e == HashTimedValkey && r.version == Valkey9
	redis := e == HashTimedTable || e == HashTimedTablePreGA && !valkey
	var base uint64 // what Redis's deadlines count from
	if e == HashTimedTable {
		base = r.littleEndian(8) - 1
	}
	next := &r.element
	r.repeat(func() {
		if next.Deadline = 0; redis {
			if n := r.count(); n != 0 {
				next.Deadline = r.deadline(int64(base + uint64(n)))
			}
		}
		switch next.Member = r.text(&r.first); e {
		case ListLinked, SetTable:
		case ZSetTextScores:
			next.Score = r.textScore()
		case ZSetBinaryScores:
			next.Score = r.score(math.Float64frombits(r.littleEndian(8)), true)
		default:
			next.Value = r.text(&r.second)
		}
		if valkey {
			if n := int64(r.littleEndian(8)); n != -1 {
				next.Deadline = r.deadline(n)
			}
		}
		show()
	})
}

// deadline checks the time of a field that has one.
func (r *Reader) deadline(n int64) int64 {
	if n < 0 {
		r.fail("a field's deadline is out of range")
	}
	return max(n, 1)
}

func (r *Reader) score(score float64, parsed bool) float64 {
	if !parsed || math.IsNaN(score) {
		r.fail("a score is not a number")
	}
	return score
}

func (r *Reader) textScore() float64 {
	const notANumber, infinity, minusInfinity = 253, 254, 255
	size := int(r.byte())
	switch size {
	case notANumber:
		return r.score(0, false)
	case infinity:
		return math.Inf(+1)
	case minusInfinity:
		return math.Inf(-1)
	}
	text := r.need(size)
	text = text[:min(size, len(text))]
	r.advance(len(text))
	return r.score(codec.ParseDouble(text))
}

func (r *Reader) intsetElements(show func()) {
	s := codec.Intset(r.text(&r.first))
	if err := codec.CheckIntset(s); err != nil {
		r.fail(err.Error())
	}
	for i := 0; r.err == nil && i < s.Len(); i++ {
		r.element.Member = strconv.AppendInt(r.digits[0][:0], s.At(i), 10)
		show()
	}
}

// listpack reads a string that holds one, or an older form. It is nil if the Reader has stopped.
func (r *Reader) listpack(e Encoding) codec.Listpack {
	var err error
	l := codec.Listpack(r.text(&r.first))
	switch e {
	case ListZiplist, ZSetZiplist, HashZiplist:
		r.converted, err = codec.ListpackFromZiplist(r.converted, l)
		l = r.converted
	case HashZipmap:
		r.converted, err = codec.ListpackFromZipmap(r.converted, l)
		l = r.converted
	default:
		err = codec.CheckListpack(l)
	}
	if err != nil {
		r.fail(err.Error())
	}
	if r.err != nil {
		return nil
	}
	return l
}

func (r *Reader) packedElements(e Encoding, show func()) {
	l, next, width := r.listpack(e), &r.element, 1
	t, _ := e.Type(Redis88)
	if e == HashTimedListpack || e == HashTimedListpackPreGA {
		width = 3
	} else if t == Hash || t == ZSet {
		width = 2
	}
	if l != nil && l.Len()%width != 0 {
		r.fail("a listpack ends within an element")
	}
	for at := l.First(); r.err == nil && at < l.End(); at = l.Skip(at, width) {
		switch next.Member = l.Text(at, &r.digits[0]); t {
		case ZSet:
			r.orderedScore(l.Text(l.Next(at), &r.digits[1]), at == l.First())
		case Hash:
			next.Value = l.Text(l.Next(at), &r.digits[1])
		}
		if width == 3 {
			var ok bool
			if next.Deadline, ok = l.Int(l.Skip(at, 2)); !ok || next.Deadline < 0 {
				r.fail("a field's deadline is out of range")
			}
		}
		show()
	}
}

// orderedScore gives r.element its score, with which it must follow the element before.
func (r *Reader) orderedScore(text []byte, first bool) {
	next, score := &r.element, r.score(codec.ParseDouble(text))
	if !first && (score < next.Score || score == next.Score && bytes.Compare(next.Member, r.previous) <= 0) {
		r.fail("a sorted set is out of order")
	}
	next.Score, r.previous = score, append(r.previous[:0], next.Member...)
}

// MaxPortableListpack is the size up to which every server reads any listpack. Some disagree
// on how an entry of 16383 bytes ends.
const MaxPortableListpack = 1<<14 - 1

// Packed writes a whole value that is one listpack or intset: a ListQuicklist2, SetIntset,
// SetListpack, ZSetListpack, HashListpack or HashTimedListpack.
func (w *Writer) Packed(e Encoding, packed []byte) error {
	switch w.begin(e); e {
	case ListQuicklist2:
		w.buffer = append(w.buffer, 1, nodePacked)
	case HashTimedListpack:
		l := codec.Listpack(packed)
		earliest, _ := l.Int(l.Skip(l.First(), 2))
		w.version = Redis74
		w.littleEndian(uint64(earliest))
	}
	w.text(packed)
	return w.done()
}

// Begin starts a List, Set, ZSet or Hash. That many calls of Element, at least one, must follow.
func (w *Writer) Begin(t Type, count int64) {
	// A quicklist would have to tell its number of nodes first. Servers still read this older list.
	w.begin([...]Encoding{List: ListLinked, Set: SetTable, ZSet: ZSetBinaryScores, Hash: HashTable}[t])
	w.number(uint64(count))
}

// BeginTimedHash is Begin for a hash with field deadlines, in version Redis74 or Valkey9.
func (w *Writer) BeginTimedHash(v Version, count, earliest int64) {
	if w.version, w.earliest = v, earliest; v == Valkey9 {
		w.begin(HashTimedValkey)
	} else {
		w.begin(HashTimedTable)
		w.littleEndian(uint64(earliest))
	}
	w.number(uint64(count))
}

// Element writes the next element. It leaves out what the value has no place for.
func (w *Writer) Element(e *Element) error {
	if w.encoding == HashTimedTable {
		var relative int64
		if e.Deadline != 0 {
			relative = e.Deadline - w.earliest + 1
		}
		w.number(uint64(relative))
	}
	switch w.text(e.Member); w.encoding {
	case ZSetBinaryScores:
		w.littleEndian(math.Float64bits(e.Score))
	case HashTable, HashTimedTable:
		w.text(e.Value)
	case HashTimedValkey:
		w.text(e.Value)
		w.littleEndian(uint64(cmp.Or(e.Deadline, -1)))
	}
	return w.done()
}
