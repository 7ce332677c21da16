package codec

import "slices"

// The sparse form is a series of runs of equal registers. Lengths and ranks are
// stored less one:
//
//	00llllll           up to 64 zeros
//	01llllll llllllll  up to 16384 zeros
//	1rrrrrll           up to 4 registers of a rank up to 32
const (
	runLongZeros = 0x40
	runRanked    = 0x80

	maxShortZeros = 64
	maxRankedRun  = 4
	maxSparseRank = 32
)

// runAt decodes a run and returns the offset after it, which is past len(h) if
// the run is cut short.
func (h HyperLogLog) runAt(at int) (rank uint8, length, next int) {
	switch b := h[at]; {
	case b >= runRanked:
		return b>>2&31 + 1, int(b&3) + 1, at + 1
	case b < runLongZeros:
		return 0, int(b) + 1, at + 1
	case at+1 < len(h):
		return 0, int(b&63)<<8 + int(h[at+1]) + 1, at + 2
	}
	return 0, 0, at + 2
}

func appendRun(dst []byte, rank uint8, length int) []byte {
	switch {
	case length == 0:
		return dst
	case rank > 0:
		return append(dst, runRanked|(rank-1)<<2|byte(length-1))
	case length <= maxShortZeros:
		return append(dst, byte(length-1))
	}
	return append(dst, runLongZeros|byte((length-1)>>8), byte(length-1))
}

// eachRun visits the runs until it finds that they do not cover the registers exactly.
func (h HyperLogLog) eachRun(visit func(first, length int, rank uint8)) error {
	first := 0
	for at := hllHeader; at < len(h); {
		rank, length, next := h.runAt(at)
		if next > len(h) || first+length > hllRegisters {
			return ErrCorruptHyperLogLog
		}
		visit(first, length, rank)
		first, at = first+length, next
	}
	if first != hllRegisters {
		return ErrCorruptHyperLogLog
	}
	return nil
}

func (h HyperLogLog) toDense() (HyperLogLog, error) {
	var buf [DenseHyperLogLogSize]byte
	dense := HyperLogLog(buf[:])
	copy(dense, h[:hllHeader])
	dense[hllFormAt] = hllDense
	if err := h.eachRun(func(first, length int, rank uint8) {
		for i := first; rank > 0 && i < first+length; i++ {
			dense.raiseDense(i, rank)
		}
	}); err != nil {
		return h, err
	}
	return append(h[:0], dense...), nil
}

// raiseSparse is raise for the sparse form: it splits the register's run in up to three.
func (h HyperLogLog) raiseSparse(index int, rank uint8, sparseMax int) (HyperLogLog, bool, error) {
	before, at, first := hllHeader, hllHeader, 0
	for rank <= maxSparseRank {
		if at >= len(h) {
			return h, false, ErrCorruptHyperLogLog
		}
		old, length, next := h.runAt(at)
		if first+length <= index {
			before, at, first = at, next, first+length
			continue
		}
		if old >= rank {
			return h, false, nil
		}
		var buf [5]byte
		runs := appendRun(buf[:0], old, index-first)
		runs = appendRun(runs, rank, 1)
		runs = appendRun(runs, old, first+length-index-1)
		if grow := len(runs) - (next - at); grow > 0 && len(h)+grow > sparseMax {
			break
		}
		return slices.Replace(h, at, next, runs...).joinRuns(before), true, nil
	}
	h, err := h.toDense()
	return h, err == nil && h.raiseDense(index, rank), err
}

// joinRuns joins neighbours of one rank. It takes five steps from at, as Redis
// does; looking further would give other bytes.
func (h HyperLogLog) joinRuns(at int) HyperLogLog {
	for steps := 5; steps > 0 && at+1 < len(h); steps-- {
		rank, length, next := h.runAt(at)
		if rank > 0 {
			if other, more, _ := h.runAt(next); other == rank && length+more <= maxRankedRun {
				h = append(appendRun(h[:at], rank, length+more), h[next+1:]...)
				continue
			}
		}
		at = next
	}
	return h
}
