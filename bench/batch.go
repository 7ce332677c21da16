//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
)

var errWrongReply = errors.New("wrong reply")

// A batch is one pipeline and the bytes that must come back. Its buffers are
// reused from one pipeline to the next.
type batch struct {
	data   *dataset
	random *rand.Rand

	requests, replies []byte
	keys              []uint64
	replyEnds         []int // by command, as offsets in replies
	received          int   // how much of replies has arrived

	gaps    []gap
	nextGap int
	filling []byte // what has arrived of that gap
	scratch []byte

	reader groupReader // outlasts the pipeline
}

// A gap is a place in the replies whose bytes depend on what other connections
// have done.
type gap struct {
	at          int
	least, most uint64
	value       bool // holds the value of such a number, not the number itself
}

// end returns where the gap ends in got, or -1 if it goes on.
func (g gap) end(got []byte) int {
	if g.value {
		return bytes.IndexByte(got, '\r')
	}
	return slices.IndexFunc(got, func(c byte) bool { return c < '0' || c > '9' })
}

func (b *batch) reset() {
	b.requests, b.replies = b.requests[:0], b.replies[:0]
	b.keys, b.replyEnds, b.received = b.keys[:0], b.replyEnds[:0], 0
	b.gaps, b.nextGap, b.filling = b.gaps[:0], 0, b.filling[:0]
}

func (b *batch) add(c command, key uint64) {
	c(b, key)
	b.endCommand(key)
}

// endCommand is for a command that makes several requests to call between them.
func (b *batch) endCommand(key uint64) {
	b.keys = append(b.keys, key)
	b.replyEnds = append(b.replyEnds, len(b.replies))
}

func (b *batch) answered() bool { return b.received == len(b.replies) }

// check takes the next bytes from the server, which may end anywhere.
func (b *batch) check(got []byte) error {
	for b.nextGap < len(b.gaps) {
		g := b.gaps[b.nextGap]
		exact := g.at - b.received
		if len(got) <= exact {
			break
		}
		if err := b.checkExact(got[:exact]); err != nil {
			return err
		}
		got = got[exact:]
		end := g.end(got)
		if end < 0 {
			b.filling = append(b.filling, got...)
			return nil
		}
		b.filling, got = append(b.filling, got[:end]...), got[end:]
		if !b.fits(g) {
			return b.describeMisfit(g)
		}
		b.nextGap, b.filling = b.nextGap+1, b.filling[:0]
	}
	return b.checkExact(got)
}

func (b *batch) checkExact(got []byte) error {
	if !bytes.HasPrefix(b.replies[b.received:], got) {
		return b.describeMismatch(append(bytes.Clone(b.replies[:b.received]), got...))
	}
	b.received += len(got)
	return nil
}

func (b *batch) fits(g gap) bool {
	digits := b.filling
	if g.value {
		if len(digits) != b.data.valueSize {
			return false
		}
		digits = digits[len(b.data.opening):][:keyDigits]
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil || n < g.least || n > g.most {
		return false
	}
	if g.value {
		b.scratch = b.data.appendValue(b.scratch[:0], n)
		return bytes.Equal(b.filling, b.scratch)
	}
	return true
}

func (b *batch) describeMisfit(g gap) error {
	i, _ := slices.BinarySearch(b.replyEnds, g.at+1)
	want := "a number"
	if g.value {
		want = "the value of " + want
	}
	return fmt.Errorf("%w for %s: got %.160q, want %s from %d to %d",
		errWrongReply, keyName(b.keys[i]), b.filling, want, g.least, g.most)
}

// describeMismatch names the first command whose reply in stream is wrong.
func (b *batch) describeMismatch(stream []byte) error {
	start := 0
	for i, end := range b.replyEnds {
		if want := b.replies[start:end]; !bytes.HasPrefix(stream[start:], want) {
			return wrongReply(b.keys[i], stream[start:], want)
		}
		start = end
	}
	return fmt.Errorf("%w: %.160q answers no request", errWrongReply, stream[start:])
}

func wrongReply(key uint64, got, want []byte) error {
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	from := max(same-40, 0)
	return fmt.Errorf("%w for %s at byte %d: got %.160q, want %.160q",
		errWrongReply, keyName(key), same, got[from:], want[from:])
}
