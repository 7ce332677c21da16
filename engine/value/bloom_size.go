package value

import (
	"encoding/binary"
	"math"
)

// subFilter is a Bloom filter in blocks, each inside one chunk. An item has all its bits in
// one block, so a look-up reads one page.
type subFilter struct {
	fullAt            int64 // the capacity of this one and all before it
	start             int64
	blocks, blockSize int64
	hashes            int
}

const subFilterSize = 24

func (f subFilter) append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(f.fullAt))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(f.start))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(f.blocks))
	dst = binary.LittleEndian.AppendUint16(dst, uint16(f.blockSize))
	return binary.LittleEndian.AppendUint16(dst, uint16(f.hashes))
}

func decodeSubFilter(b []byte) subFilter {
	return subFilter{
		fullAt:    int64(binary.LittleEndian.Uint64(b)),
		start:     int64(binary.LittleEndian.Uint64(b[8:])),
		blocks:    int64(binary.LittleEndian.Uint32(b[16:])),
		blockSize: int64(binary.LittleEndian.Uint16(b[20:])),
		hashes:    int(binary.LittleEndian.Uint16(b[22:])),
	}
}

func (f subFilter) end() int64 { return f.start + f.blocks*f.blockSize }

// next plans the sub-filter after f. The error rate comes as its logarithm to base 2, because
// a share of a very low one is too small for a float.
func (f subFilter) next(capacity int64, logRate float64) (next subFilter, fits bool) {
	// The rate asked for is a ceiling, so the expected one must be clearly under it.
	const headroom = 0.85
	logRate += math.Log2(headroom)
	hashes := math.Ceil(-logRate)
	fill := math.Exp2(logRate / hashes) // the share of set bits that gives the rate

	// Items that were taken for old ones count for nothing, so the others set more bits than
	// usual. And the smaller a filter is, the more its fill is a matter of luck.
	load := float64(capacity)
	load = (load + 2*math.Sqrt(load)) / (1 - math.Exp2(logRate))
	size := load * hashes / -math.Log1p(-fill) / 8

	next = subFilter{fullAt: f.fullAt + capacity, start: f.end(), blocks: 1, blockSize: chunkSize, hashes: int(hashes)}
	if size <= chunkSize {
		next.blockSize = int64(math.Ceil(size))
	} else {
		// Blocks get uneven loads. Each item more multiplies a block's rate by at most e^slope,
		// and over a Poisson load this factor makes up for that.
		slope := hashes * hashes / (8 * chunkSize) * (1 - fill) / fill
		size = min(size*math.Expm1(slope)/slope, 2*maxBloomBytes)
		next.blocks = int64(math.Ceil(size / chunkSize))
	}
	if room := chunkSize - next.start%chunkSize; next.blockSize > room {
		next.start += room
	}
	return next, next.end() <= maxBloomBytes
}
