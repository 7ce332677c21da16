package value

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/dchest/siphash"
)

var (
	// ErrBloomFull says that a filter that does not scale has reached its capacity.
	ErrBloomFull = errors.New("the filter is full")
	// ErrBloomTooLarge says that another sub-filter would pass a limit.
	ErrBloomTooLarge = errors.New("the filter would be too large")
)

const (
	maxBloomBytes  = 64 << 30
	maxSubFilters  = 2048
	bloomFixedSize = 20
)

// BloomOptions are fixed when a filter is made.
type BloomOptions struct {
	ErrorRate float64 // above 0 and below 1
	Capacity  int64   // of the first sub-filter
	Expansion uint16  // each sub-filter takes this many times as much as the last; 0: there is only one
}

// Bloom is a scalable Bloom filter. The bits of its sub-filters lie one after another in what
// is otherwise a String, and are borrowed in the same way. The head has the root of their chunks,
// if it is paged; then
//
//	error rate f64 | items u64 | expansion u16 | number of sub-filters u16 | the sub-filters
//
// and then the bits, if it is not.
type Bloom struct {
	context    *Context
	errorRate  float64
	items      int64
	expansion  uint16
	subFilters []byte // never edited in place
	bits       String
}

// Bloom opens a filter. One that is absent must be given Reserve before Add.
func (x *Context) Bloom(h Head) Bloom {
	b, rest := Bloom{context: x, bits: x.String(Head{})}, h.Value
	if !h.Exists() {
		return b
	}
	if h.Kind == BloomPaged {
		b.bits.kind, rest = StringPaged, x.openTrees(h, &b.bits.chunks.Tree)
	}
	b.errorRate = math.Float64frombits(binary.LittleEndian.Uint64(rest))
	b.items = int64(binary.LittleEndian.Uint64(rest[8:]))
	b.expansion = binary.LittleEndian.Uint16(rest[16:])
	end := bloomFixedSize + int(binary.LittleEndian.Uint16(rest[18:]))*subFilterSize
	b.subFilters, b.bits.text = rest[bloomFixedSize:end:end], rest[end:]
	b.bits.length = b.last().end()
	return b
}

// Head returns what the key must now hold.
func (b *Bloom) Head() Head {
	rest := b.context.Buffer(bloomFixedSize + len(b.subFilters) + len(b.bits.text))
	rest = binary.LittleEndian.AppendUint64(rest, math.Float64bits(b.errorRate))
	rest = binary.LittleEndian.AppendUint64(rest, uint64(b.items))
	rest = binary.LittleEndian.AppendUint16(rest, b.expansion)
	rest = binary.LittleEndian.AppendUint16(rest, uint16(b.SubFilters()))
	rest = append(append(rest, b.subFilters...), b.bits.text...)
	if b.bits.kind == StringPaged {
		return b.context.pagedHead(BloomPaged, rest, &b.bits.chunks.Tree)
	}
	return Head{Kind: BloomPacked, Value: rest}
}

// Len returns how many items Add took for new.
func (b *Bloom) Len() int64 { return b.items }

// SubFilters returns their number.
func (b *Bloom) SubFilters() int { return len(b.subFilters) / subFilterSize }

// Capacity returns how many items fit before the filter must scale.
func (b *Bloom) Capacity() int64 { return b.last().fullAt }

// Size returns the bytes that the filter takes once all its chunks are in use.
func (b *Bloom) Size() int64 { return int64(bloomFixedSize+len(b.subFilters)) + b.bits.length }

// Expansion returns 0 for a filter that does not scale.
func (b *Bloom) Expansion() int64 { return int64(b.expansion) }

func (b *Bloom) subFilter(i int) subFilter {
	if i < 0 {
		return subFilter{}
	}
	return decodeSubFilter(b.subFilters[i*subFilterSize:])
}

func (b *Bloom) last() subFilter { return b.subFilter(b.SubFilters() - 1) }

// Reserve turns an absent filter into an empty one. It writes no page.
func (b *Bloom) Reserve(o BloomOptions) error {
	b.errorRate, b.expansion = o.ErrorRate, o.Expansion
	return b.addSubFilter(o.Capacity)
}

func (b *Bloom) addSubFilter(capacity int64) error {
	n, logRate := b.SubFilters(), math.Log2(b.errorRate)
	if b.expansion > 0 {
		// The shares 1/2, 1/6, 1/12 ... never add up to 1, and need fewer bits in the end than halving.
		logRate -= math.Log2(float64((n + 1) * (n + 2)))
	}
	f, fits := b.last().next(capacity, logRate)
	if !fits || n == maxSubFilters {
		return ErrBloomTooLarge
	}
	b.subFilters = f.append(b.context.Copy(b.subFilters))
	return b.bits.growWithin(f.end(), chunkSize)
}

// itemHash has a fixed key, so that a log gives the same filter wherever it is replayed.
type itemHash struct{ high, low uint64 }

func hashItem(item []byte) (h itemHash) {
	h.high, h.low = siphash.Hash128(0, 0, item)
	return h
}

// bloomProbe is where an item's bits are in one sub-filter. Each is drawn afresh: steps of
// one stride would make items collide far more often in a small block.
type bloomProbe struct {
	subFilter
	block  int64 // its offset
	random rand.PCG
}

func (b *Bloom) probe(h itemHash, i int) bloomProbe {
	const goldenRatio = 0x9e3779b97f4a7c15
	p := bloomProbe{subFilter: b.subFilter(i)}
	p.random.Seed(h.high, h.low+uint64(i)*goldenRatio)
	p.block = p.start + p.below(p.blocks)*p.blockSize
	return p
}

func (p *bloomProbe) below(n int64) int64 {
	scaled, _ := bits.Mul64(p.random.Uint64(), uint64(n))
	return int64(scaled)
}

func (p *bloomProbe) nextBit() (index int64, mask byte) {
	bit := p.below(p.blockSize * 8)
	return bit / 8, 0x80 >> (bit % 8)
}

// block returns the probe's bytes, until the next edit.
func (b *Bloom) block(p *bloomProbe) ([]byte, error) {
	if b.bits.kind != StringPaged {
		return b.bits.text[p.block:], nil
	}
	c := b.bits.chunks.Cursor()
	chunk, _ := b.bits.chunks.find(&c, p.block)
	return chunk[p.block%chunkSize:], c.Err()
}

// Expect says that the items are about to be used, in order. It returns for how many of them,
// at least one, it need not be called again.
func (b *Bloom) Expect(items [][]byte) int {
	const pagesAtOnce = 64
	if b.bits.kind != StringPaged || !b.context.Txn.Cold {
		return 1
	}
	items = items[:min(len(items), max(pagesAtOnce/b.SubFilters(), 1))]
	for _, item := range items {
		for h, i := hashItem(item), b.SubFilters()-1; i >= 0; i-- {
			b.bits.Expect(b.probe(h, i).block)
		}
	}
	return len(items)
}

// Contains reports true for every item that was added, and for a few others.
func (b *Bloom) Contains(item []byte) (bool, error) { return b.contains(hashItem(item)) }

func (b *Bloom) contains(h itemHash) (found bool, err error) {
	for i := b.SubFilters() - 1; i >= 0 && !found; i-- {
		p := b.probe(h, i)
		block, err := b.block(&p)
		if err != nil {
			return false, err
		}
		found = true
		for n := 0; n < p.hashes && found; n++ {
			index, mask := p.nextBit()
			found = block[index]&mask != 0
		}
	}
	return found, nil
}

// Add reports whether the item was new. After ErrBloomFull or ErrBloomTooLarge the filter is
// as it was, and may be stored.
func (b *Bloom) Add(item []byte) (added bool, err error) {
	h := hashItem(item)
	switch found, err := b.contains(h); {
	case found || err != nil:
		return false, err
	case b.items < b.Capacity():
	case b.expansion == 0:
		return false, ErrBloomFull
	default:
		lastCapacity := b.Capacity() - b.subFilter(b.SubFilters()-2).fullAt
		if err := b.addSubFilter(lastCapacity * int64(b.expansion)); err != nil {
			return false, err
		}
	}
	b.items++
	return true, b.setBits(b.probe(h, b.SubFilters()-1))
}

func (b *Bloom) setBits(p bloomProbe) error {
	if err := b.bits.Grow(0); err != nil { // ends the borrowing
		return err
	}
	block, err := b.block(&p)
	for n := 0; n < p.hashes && err == nil; n++ {
		switch index, mask := p.nextBit(); {
		case b.bits.kind != StringPaged:
			block[index] |= mask
		case block[index]&mask == 0:
			if err = b.bits.Write(p.block+index, []byte{block[index] | mask}); err == nil {
				block, err = b.block(&p)
			}
		}
	}
	return err
}
