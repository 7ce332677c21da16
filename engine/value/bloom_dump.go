package value

import (
	"cmp"
	"math"

	"terrace/rdb"
)

// bloomModule is our own type, since RedisBloom hashes items and places bits in other ways.
// Its items are unsigned, but for the rate and the bytes:
//
//	error rate | items | expansion | number of sub-filters
//	for each of them: full at | start | blocks | block size | hashes
//	for each run of the bits that is stored: offset | bytes
func bloomModule() rdb.ModuleType { return rdb.ModuleType{Name: "terraceBF", Layout: 1} }

func (b *Bloom) dump(w *rdb.Writer) error {
	numbers := func(all ...int64) {
		for _, n := range all {
			_ = w.Item(rdb.Item{Kind: rdb.ItemUnsigned, Integer: uint64(n)}) // the last call tells
		}
	}
	w.BeginModule(bloomModule())
	_ = w.Item(rdb.Item{Kind: rdb.ItemDouble, Float: b.errorRate})
	numbers(b.items, b.Expansion(), int64(b.SubFilters()))
	for i := range b.SubFilters() {
		f := b.subFilter(i)
		numbers(f.fullAt, f.start, f.blocks, f.blockSize, int64(f.hashes))
	}
	err := b.bits.eachStored(0, b.bits.length, func(offset int64, part []byte) error {
		numbers(offset)
		return w.Item(rdb.Item{Kind: rdb.ItemText, Text: part})
	})
	return cmp.Or(err, w.Item(rdb.Item{Kind: rdb.ItemEnd}))
}

// bloomReader keeps its first error.
type bloomReader struct {
	source *rdb.Reader
	err    error
}

func (r *bloomReader) next() rdb.Item {
	item, err := r.source.Item()
	r.err = cmp.Or(r.err, err)
	return item
}

func (r *bloomReader) require(holds bool) {
	if !holds {
		r.err = cmp.Or(r.err, ErrInconsistent)
	}
}

func (r *bloomReader) within(item rdb.Item, least, most int64) int64 {
	n := int64(item.Integer)
	r.require(item.Kind == rdb.ItemUnsigned && least <= n && n <= most)
	return n
}

func (r *bloomReader) number(least, most int64) int64 { return r.within(r.next(), least, most) }

// subFilterAfter checks the shape, but does not plan it again: machines may round differently.
func (r *bloomReader) subFilterAfter(last subFilter) subFilter {
	const maxHashes = 1200 // more than the lowest rate needs
	f := subFilter{
		fullAt:    r.number(last.fullAt+1, 8*maxBloomBytes),
		start:     r.number(last.end(), last.end()+chunkSize),
		blocks:    r.number(1, maxBloomBytes/chunkSize),
		blockSize: r.number(1, chunkSize),
		hashes:    int(r.number(1, maxHashes)),
	}
	r.require(f.end() <= maxBloomBytes && f.start%chunkSize+f.blockSize <= chunkSize && (f.blocks == 1 || f.blockSize == chunkSize))
	return f
}

func (x *Context) restoreBloom(source *rdb.Reader) (Head, error) {
	b, r := x.Bloom(Head{}), bloomReader{source: source}
	rate := r.next()
	r.require(rate.Kind == rdb.ItemDouble && 0 < rate.Float && rate.Float < 1)
	b.errorRate, b.items, b.expansion = rate.Float, r.number(0, math.MaxInt64), uint16(r.number(0, math.MaxUint16))
	for n := r.number(1, maxSubFilters); n > 0 && r.err == nil; n-- {
		b.subFilters = r.subFilterAfter(b.last()).append(b.subFilters)
	}
	if r.require(b.items <= b.Capacity()); r.err == nil {
		r.err = b.bits.growWithin(b.last().end(), chunkSize)
	}
	for written := int64(0); r.err == nil; {
		item := r.next()
		if item.Kind == rdb.ItemEnd {
			break
		}
		offset, run := r.within(item, written, b.bits.length), r.next()
		written = offset + int64(len(run.Text))
		if r.require(run.Kind == rdb.ItemText && written <= b.bits.length); r.err == nil {
			r.err = b.bits.Write(offset, run.Text)
		}
	}
	if r.err != nil {
		return Head{}, r.err
	}
	return b.Head(), nil
}
