//go:build linux

package main

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestZipfRanksFollowTheLaw(t *testing.T) {
	const n, draws = 200_000, 500_000
	for _, skew := range []float64{0, 0.7, 0.99, 1.3} {
		ranks, random := newZipfRanks(n, skew), rand.New(rand.NewPCG(1, 2))
		counts := make([]float64, n)
		for range draws {
			counts[ranks.pick(random)]++
		}
		var total, want, got, gap float64
		for rank := range n {
			total += math.Pow(float64(rank+1), -skew)
		}
		for rank, count := range counts {
			want += math.Pow(float64(rank+1), -skew) / total
			got += count / draws
			gap = max(gap, math.Abs(want-got))
		}
		assert.Less(t, gap, 0.003, "greatest gap between the cumulative distributions at skew %v", skew)
	}
}

func TestZipfScattersPopularKeys(t *testing.T) {
	const n, draws = 100_000, 200_000
	pick := zipf(n, 0.99, rand.New(rand.NewPCG(1, 2)))
	var tenths [10]int
	for range draws {
		tenths[pick()*10/n]++
	}
	for _, count := range tenths {
		assert.Less(t, count, draws/4) // in rank order, the first tenth would get 80%
	}
}

func TestEachOnceVisitsEveryKey(t *testing.T) {
	for _, n := range []uint64{1, 2, 10, 4096, 12_500, 30_030} {
		pick, seen := eachOnce(n, 0, nil), make([]bool, n)
		for range n {
			seen[pick()] = true
		}
		require.NotContains(t, seen, false, "%d keys", n)
	}
}
