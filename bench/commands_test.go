//go:build linux

package main

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sampleBatch() *batch {
	b := &batch{data: textData(10, 100), random: rand.New(rand.NewPCG(1, 2))}
	b.add(get, 1)
	b.add(set, 2)
	b.add(get, 3)
	return b
}

func TestCheckTakesRepliesInAnyPieces(t *testing.T) {
	b := sampleBatch()
	for size := 1; size <= len(b.replies); size++ {
		b.received = 0
		for piece := range slices.Chunk(bytes.Clone(b.replies), size) {
			require.False(t, b.answered())
			require.NoError(t, b.check(piece))
		}
		require.True(t, b.answered())
	}
}

func TestCheckNoticesEveryChangedByte(t *testing.T) {
	b := sampleBatch()
	for i := range b.replies {
		stream := bytes.Clone(b.replies)
		stream[i] ^= 1
		b.received = 0
		require.NoError(t, b.check(stream[:i/2]))
		err := b.check(stream[i/2:])
		require.ErrorIs(t, err, errWrongReply)
		culprit, _ := slices.BinarySearch(b.replyEnds, i+1)
		require.ErrorContains(t, err, keyName(b.keys[culprit]))
	}
}

func TestCheckNoticesWrongReplies(t *testing.T) {
	b := sampleBatch()
	for stream, message := range map[string]string{
		"$-1\r\n":                         `got "$-1\r\n"`,
		"-MISCONF disk full\r\n":          "MISCONF disk full",
		string(b.data.appendBulk(nil, 3)): "key:0000000001",
		string(b.replies) + "+OK\r\n":     "answers no request",
	} {
		assert.ErrorContains(t, b.check([]byte(stream)), message)
	}
}

func TestBatchesDoNotAllocate(t *testing.T) {
	b, c := sampleBatch(), mix(50, get, set)
	keys := zipf(10e6, 0.99, b.random)
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		b.reset()
		for range pipelineDepth {
			b.add(c, keys())
		}
		_ = b.check(b.replies)
	}))
}
