package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
)

// HyperLogLog is Redis's distinct counter, byte for byte: "HYLL", the form,
// three unused bytes, a cached count, and the registers, either run-length
// coded (sparse) or at six bits each (dense).
//
// An edit works in place when capacity allows and returns the new slice, like
// append; one that fails changes nothing. Bytes from outside must pass
// CheckHyperLogLog first.
type HyperLogLog []byte

const (
	hllFormAt, hllCacheAt, hllHeader = 4, 8, 16
	hllDense, hllSparse              = 0, 1

	hllIndexBits = 14
	hllRegisters = 1 << hllIndexBits
	hllMaxRank   = 64 - hllIndexBits + 1
	hllSeed      = 0xadc83b19

	// DenseHyperLogLogSize is the length of the dense form.
	DenseHyperLogLogSize = hllHeader + hllRegisters*6/8
)

var (
	// ErrNotHyperLogLog says that a string lacks the header, or the dense form's length.
	ErrNotHyperLogLog = errors.New("not a HyperLogLog")
	// ErrCorruptHyperLogLog says that the sparse form has too few or too many registers.
	ErrCorruptHyperLogLog = errors.New("corrupted HyperLogLog")
)

// NewHyperLogLog returns an empty counter that reuses buf, which may be nil.
// As in a key that PFADD has made, no count is cached.
func NewHyperLogLog(buf []byte) HyperLogLog {
	h := append(append(buf[:0], "HYLL"...), make([]byte, hllHeader-hllFormAt)...)
	h[hllFormAt] = hllSparse
	HyperLogLog(h).dropCache()
	return appendRun(h, 0, hllRegisters)
}

// CheckHyperLogLog returns nil if every method is safe to use on b. Like Redis
// it reads only the header; the methods report corruption as they meet it.
func CheckHyperLogLog(b []byte) error {
	if len(b) < hllHeader || string(b[:hllFormAt]) != "HYLL" || b[hllFormAt] > hllSparse ||
		b[hllFormAt] == hllDense && len(b) != DenseHyperLogLogSize {
		return ErrNotHyperLogLog
	}
	return nil
}

// Dense reports whether h is in the dense form.
func (h HyperLogLog) Dense() bool { return h[hllFormAt] == hllDense }

func (h HyperLogLog) dropCache() { h[hllHeader-1] |= 0x80 }

// Add counts element and reports whether that changed h. The sparse form turns
// dense rather than grow past sparseMax bytes.
func (h HyperLogLog) Add(element []byte, sparseMax int) (_ HyperLogLog, changed bool, err error) {
	index, rank := hllPlace(element)
	if h, changed, err = h.raise(index, rank, sparseMax); changed {
		h.dropCache()
	}
	return h, changed, err
}

// Covers reports whether Add would leave h, which must be dense, as it is.
func (h HyperLogLog) Covers(element []byte) bool {
	index, rank := hllPlace(element)
	return uint8(denseGroup(h[hllHeader+index/4*3:])>>(index%4*6))&63 >= rank
}

// hllPlace returns an element's register, and the rank that it needs there.
func hllPlace(element []byte) (index int, rank uint8) {
	hash := MurmurHash64A(element, hllSeed)
	return int(hash % hllRegisters), uint8(bits.TrailingZeros64(hash>>hllIndexBits|1<<(hllMaxRank-1)) + 1)
}

// raise makes a register at least rank, and reports whether it was less.
func (h HyperLogLog) raise(index int, rank uint8, sparseMax int) (HyperLogLog, bool, error) {
	if !h.Dense() {
		return h.raiseSparse(index, rank, sparseMax)
	}
	return h, h.raiseDense(index, rank), nil
}

func (h HyperLogLog) raiseDense(index int, rank uint8) bool {
	group, shift := h[hllHeader+index/4*3:], index%4*6
	word := denseGroup(group)
	if uint8(word>>shift)&63 >= rank {
		return false
	}
	word = word&^(63<<shift) | uint32(rank)<<shift
	group[0], group[1], group[2] = byte(word), byte(word>>8), byte(word>>16)
	return true
}

// denseGroup reads three bytes, which hold four registers.
func denseGroup(b []byte) uint32 { return uint32(b[2])<<16 | uint32(b[1])<<8 | uint32(b[0]) }

// CachedCount returns the count in the header, if that is up to date.
func (h HyperLogLog) CachedCount() (int64, bool) {
	n := int64(binary.LittleEndian.Uint64(h[hllCacheAt:]))
	return n, n >= 0
}

// Count estimates the number of distinct elements. It leaves h as it is.
func (h HyperLogLog) Count() (int64, error) {
	if n, ok := h.CachedCount(); ok {
		return n, nil
	}
	var histogram [64]int
	if h.Dense() {
		for rest := h[hllHeader:]; len(rest) >= 3; rest = rest[3:] {
			word := denseGroup(rest)
			histogram[word&63]++
			histogram[word>>6&63]++
			histogram[word>>12&63]++
			histogram[word>>18&63]++
		}
	} else if err := h.eachRun(func(_, length int, rank uint8) { histogram[rank] += length }); err != nil {
		return 0, err
	}
	return estimateCount(&histogram), nil
}

// CacheCount stores what Count returned in the header, as PFCOUNT of one key does.
func (h HyperLogLog) CacheCount(n int64) { binary.LittleEndian.PutUint64(h[hllCacheAt:], uint64(n)) }

// HyperLogLogUnion gathers counters for PFMERGE or for PFCOUNT of several keys.
// The zero value is empty.
type HyperLogLogUnion struct {
	ranks [hllRegisters]uint8
	dense bool // whether any counter was
}

// Add gathers h. After an error the union is of no use.
func (u *HyperLogLogUnion) Add(h HyperLogLog) error {
	if !h.Dense() {
		return h.eachRun(func(first, length int, rank uint8) {
			for i := first; rank > 0 && i < first+length; i++ {
				u.ranks[i] = max(u.ranks[i], rank)
			}
		})
	}
	u.dense = true
	for r, rest := u.ranks[:], h[hllHeader:]; len(r) >= 4; r, rest = r[4:], rest[3:] {
		word := denseGroup(rest)
		r[0] = uint8(max(uint32(r[0]), word&63))
		r[1] = uint8(max(uint32(r[1]), word>>6&63))
		r[2] = uint8(max(uint32(r[2]), word>>12&63))
		r[3] = uint8(max(uint32(r[3]), word>>18))
	}
	return nil
}

// Count estimates the number of distinct elements in all the counters.
func (u *HyperLogLogUnion) Count() int64 {
	var histogram [64]int
	for _, rank := range &u.ranks {
		histogram[rank&63]++
	}
	return estimateCount(&histogram)
}

// Merge adds to h all that u has gathered. h turns dense if any of that was.
func (h HyperLogLog) Merge(u *HyperLogLogUnion, sparseMax int) (_ HyperLogLog, err error) {
	switch {
	case h.Dense():
	case u.dense:
		h, err = h.toDense()
	default: // find corruption before the first edit
		err = h.eachRun(func(int, int, uint8) {})
	}
	for i := 0; i < hllRegisters && err == nil; i++ {
		if u.ranks[i] > 0 {
			h, _, err = h.raise(i, u.ranks[i], sparseMax)
		}
	}
	if err == nil {
		h.dropCache()
	}
	return h, err
}

// estimateCount is Otmar Ertl's improved raw estimator, given how many registers
// have each rank. Conversions to float64 keep products from being fused into
// sums, which would round differently on some processors.
func estimateCount(histogram *[64]int) int64 {
	const m, alpha = hllRegisters, 0.5 / math.Ln2
	sum := float64(m * ertlTau(float64(m-histogram[hllMaxRank])/m))
	for rank := hllMaxRank - 1; rank > 0; rank-- {
		sum = (sum + float64(histogram[rank])) / 2
	}
	sum += float64(m * ertlSigma(float64(histogram[0])/m))
	estimate := math.Round(alpha * m * m / sum)
	if estimate >= 1<<63 {
		return math.MinInt64 // what Redis answers; only forged registers lead here
	}
	return int64(estimate)
}

// ertlSigma corrects for the share x of registers that are still zero.
func ertlSigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	sum := x
	for weight, before := 1.0, -1.0; sum != before; weight *= 2 {
		x *= x
		before, sum = sum, sum+float64(x*weight)
	}
	return sum
}

// ertlTau corrects for saturated registers; x is the share of the others.
func ertlTau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	sum := 1 - x
	for weight, before := 0.5, -1.0; sum != before; weight /= 2 {
		x = math.Sqrt(x)
		before, sum = sum, sum-float64((1-x)*(1-x)*weight)
	}
	return sum / 3
}
