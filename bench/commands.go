//go:build linux

package main

import (
	"fmt"
	"strconv"
	"time"
)

// A command appends a request to b.requests and its reply to b.replies.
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
