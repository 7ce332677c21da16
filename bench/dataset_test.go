//go:build linux

package main

import (
	"testing"

	"github.com/golang/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blockRatio is how well the values compress in blocks of 4 KB.
func blockRatio(d *dataset) float64 {
	const blockSize, blocks = 4096, 200
	var values []byte
	for next := eachOnce(d.keys, 0, nil); len(values) < blocks*blockSize; {
		values = d.appendValue(values, next())
	}
	compressed := 0
	for i := range blocks {
		compressed += len(snappy.Encode(nil, values[i*blockSize:][:blockSize]))
	}
	return blocks * blockSize / float64(compressed)
}

func TestTextCompressesTwoToOne(t *testing.T) {
	for _, size := range []int{100, 300, 1024, 8192} {
		ratio := blockRatio(textData(10e6, size))
		t.Logf("%d B values compress %.2f:1", size, ratio)
		assert.InDelta(t, 2, ratio, 0.15, "%d B values", size)
	}
}

func TestRandomValuesDoNotCompress(t *testing.T) {
	assert.Less(t, blockRatio(randomData(1e6, 4096)), 1.01)
}

func TestValuesDependOnTheKeyAlone(t *testing.T) {
	for _, size := range []int{keyDigits, 18, 19, 100, mib} {
		first, second, seen := textData(10, size), textData(1000, size), map[string]bool{}
		for _, key := range []uint64{0, 1, 2, 99_999, 100_000, maxKeys} {
			value := string(first.appendValue(nil, key))
			require.Len(t, value, size)
			require.Equal(t, value, string(second.appendValue(nil, key)))
			require.False(t, seen[value], "two keys share a value")
			seen[value] = true
		}
	}
}

func TestKeyName(t *testing.T) {
	assert.Equal(t, "key:0000012345", keyName(12345))
	assert.Equal(t, "key:9876543210", keyName(9876543210))
}
