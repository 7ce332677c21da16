//go:build linux

package main

import (
	"math"
	"math/rand/v2"
)

// A picker returns the number of the next key to use.
type picker func() uint64

// A distribution makes a picker of the keys below n.
type distribution func(n uint64, skew float64, random *rand.Rand) picker

func uniform(n uint64, _ float64, random *rand.Rand) picker {
	return func() uint64 { return random.Uint64N(n) }
}

// eachOnce visits every key in a scattered order. In sorted order an LSM tree
// would have nothing to compact, which real keys seldom allow.
func eachOnce(n uint64, _ float64, _ *rand.Rand) picker {
	step, key := stride(n, math.Phi-1), uint64(0)
	return func() uint64 {
		key = (key + step) % n
		return key
	}
}

// countFrom returns first, first+1 and so on.
func countFrom(first uint64) picker {
	return func() uint64 {
		first++
		return first - 1
	}
}

// zipf picks the key of rank r in proportion to 1/r^skew. The popular keys are
// neighbors neither in key order nor in the order of the fill.
func zipf(n uint64, skew float64, random *rand.Rand) picker {
	ranks, step := newZipfRanks(n, skew), stride(n, math.Sqrt2-1)
	return func() uint64 { return ranks.pick(random) * step % n }
}

// stride returns a number near fraction*n that is coprime to n, so that
// multiplying by it permutes the numbers below n.
func stride(n uint64, fraction float64) uint64 {
	for step := uint64(float64(n) * fraction); ; step++ {
		a, b := step, n
		for b != 0 {
			a, b = b, a%b
		}
		if a == 1 {
			return step
		}
	}
}

// zipfRanks is an alias table over runs of ranks. The ranks of a run differ by
// under 2% and count as equally likely, so a few hundred runs cover any number
// of keys, and a pick needs no logarithm or power.
type zipfRanks []rankRun

type rankRun struct {
	first, length uint64
	keep          float64 // the chance to stay with this run once it is drawn
	alias         int     // the run to take otherwise
}

func newZipfRanks(n uint64, skew float64) zipfRanks {
	var runs zipfRanks
	var total float64
	for first := uint64(0); first < n; {
		length := min(max(first/64, 1), n-first)
		middle := float64(first) + float64(length+1)/2
		weight := float64(length) * math.Pow(middle, -skew)
		runs = append(runs, rankRun{first: first, length: length, keep: weight, alias: len(runs)})
		total += weight
		first += length
	}
	var light, heavy []int
	classify := func(i int) {
		if runs[i].keep < 1 {
			light = append(light, i)
		} else {
			heavy = append(heavy, i)
		}
	}
	for i := range runs {
		runs[i].keep *= float64(len(runs)) / total
		classify(i)
	}
	for len(light) > 0 && len(heavy) > 0 {
		l, h := light[0], heavy[0]
		light, heavy = light[1:], heavy[1:]
		runs[l].alias = h
		runs[h].keep -= 1 - runs[l].keep
		classify(h)
	}
	return runs
}

// pick returns a rank, counted from 0.
func (z zipfRanks) pick(random *rand.Rand) uint64 {
	run := &z[random.IntN(len(z))]
	if random.Float64() >= run.keep {
		run = &z[run.alias]
	}
	return run.first + random.Uint64N(run.length)
}
