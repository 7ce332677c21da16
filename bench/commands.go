//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

var errWrongReply = errors.New("wrong reply")

// A command appends one request to b.requests and its exact reply to b.replies.
type command func(b *batch, key uint64)

func get(b *batch, key uint64) {
	b.requests = appendKey(append(b.requests, "*2\r\n$3\r\nGET\r\n"...), key)
	b.replies = b.data.appendBulk(b.replies, key)
}

func set(b *batch, key uint64) { setWith(b, key, "*3\r\n$3\r\nSET\r\n", "") }

// setUntil is SET with a deadline.
func setUntil(deadline time.Time) command {
	ms := strconv.FormatInt(deadline.UnixMilli(), 10)
	options := fmt.Sprintf("$4\r\nPXAT\r\n$%d\r\n%s\r\n", len(ms), ms)
	return func(b *batch, key uint64) { setWith(b, key, "*5\r\n$3\r\nSET\r\n", options) }
}

func setWith(b *batch, key uint64, header, options string) {
	b.requests = appendKey(append(b.requests, header...), key)
	b.requests = append(b.data.appendBulk(b.requests, key), options...)
	b.replies = append(b.replies, "+OK\r\n"...)
}

// mix is the first command in percent of all cases, and otherwise the second.
func mix(percent int, first, second command) command {
	return func(b *batch, key uint64) {
		if b.random.IntN(100) < percent {
			first(b, key)
		} else {
			second(b, key)
		}
	}
}

func appendKey(dst []byte, key uint64) []byte {
	dst = append(dst, "$14\r\n"+keyPrefix...)
	return append(appendDigits(dst, key), "\r\n"...)
}

// A batch is one pipeline and the bytes that must come back. Its buffers are
// reused from one pipeline to the next.
type batch struct {
	data   *dataset
	random *rand.Rand

	requests, replies []byte
	keys              []uint64
	replyEnds         []int // by command, as offsets in replies
	received          int   // how much of replies has arrived
}

func (b *batch) reset() {
	b.requests, b.replies = b.requests[:0], b.replies[:0]
	b.keys, b.replyEnds, b.received = b.keys[:0], b.replyEnds[:0], 0
}

func (b *batch) add(c command, key uint64) {
	c(b, key)
	b.keys = append(b.keys, key)
	b.replyEnds = append(b.replyEnds, len(b.replies))
}

func (b *batch) answered() bool { return b.received == len(b.replies) }

// check takes the next bytes from the server, which may end anywhere.
func (b *batch) check(got []byte) error {
	if !bytes.HasPrefix(b.replies[b.received:], got) {
		return b.describeMismatch(append(bytes.Clone(b.replies[:b.received]), got...))
	}
	b.received += len(got)
	return nil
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
