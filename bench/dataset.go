//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	keyPrefix = "key:"
	keyDigits = 10
	keySize   = len(keyPrefix) + keyDigits

	// maxKeys keeps the product of two key numbers within 64 bits.
	maxKeys = 1 << 32

	// The pool is small enough for the CPU's cache, and so much larger than a
	// storage block that values in one block rarely share a stretch of it.
	poolSize = 512 << 10
)

// A dataset is the keys numbered from 0 and their values. A value is the key's
// digits followed by a stretch of a fixed pool that the key's number chooses.
type dataset struct {
	keys      uint64
	valueSize int
	collections

	opening, closing string // around the digits and the stretch
	pool             []byte
	starts           []uint32 // where a stretch may begin
	stretch          int
	bulkHeader       string
}

// textData has JSON-like values that compress about 2:1. Values too short for
// that are little more than the key's digits.
func textData(keys uint64, valueSize int) *dataset {
	const opening, closing = `{"id":"`, `"}`
	d := newDataset(keys, valueSize, opening, closing)
	random := rand.New(rand.NewPCG(1, 1))
	for len(d.pool) < poolSize+valueSize {
		if len(d.pool) < poolSize {
			d.starts = append(d.starts, uint32(len(d.pool)))
		}
		d.pool = fmt.Appendf(d.pool, `","session":"%s","amount":%d,"user":"%s","status":"%s","currency":"%s","trace":"%s`,
			token(random, 12), random.IntN(10000), token(random, 9),
			oneOf(random, "active", "pending", "closed"), oneOf(random, "EUR", "USD"), token(random, 14))
	}
	return d
}

// randomData has values that do not compress.
func randomData(keys uint64, valueSize int) *dataset {
	d := newDataset(keys, valueSize, "", "")
	d.pool = make([]byte, poolSize+valueSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(d.pool) // never fails
	for start := uint32(0); start < poolSize; start += 64 {
		d.starts = append(d.starts, start)
	}
	return d
}

func newDataset(keys uint64, valueSize int, opening, closing string) *dataset {
	if valueSize < len(opening)+keyDigits+len(closing) {
		opening, closing = "", ""
	}
	return &dataset{
		keys: keys, valueSize: valueSize, opening: opening, closing: closing,
		stretch:    valueSize - len(opening) - keyDigits - len(closing),
		bulkHeader: fmt.Sprintf("$%d\r\n", valueSize),
	}
}

func token(random *rand.Rand, length int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789"
	var b strings.Builder
	for range length {
		b.WriteByte(alphabet[random.IntN(len(alphabet))])
	}
	return b.String()
}

func oneOf(random *rand.Rand, words ...string) string { return words[random.IntN(len(words))] }

func (d *dataset) rawBytes() int64 { return int64(d.keys) * int64(keySize+d.valueSize) }

func (d *dataset) String() string {
	if d.elements > 0 {
		return d.describeCollections()
	}
	return fmt.Sprintf("%s x %d B", formatCount(float64(d.keys)), d.valueSize)
}

func (d *dataset) appendValue(dst []byte, key uint64) []byte {
	hash := key * 0x9e3779b97f4a7c15
	hash = (hash ^ hash>>32) * 0xbf58476d1ce4e5b9
	start := int(d.starts[(hash>>32)*uint64(len(d.starts))>>32])
	dst = append(dst, d.opening...)
	dst = appendDigits(dst, key)
	dst = append(dst, d.pool[start:start+d.stretch]...)
	return append(dst, d.closing...)
}

// appendBulk appends the key's value as a RESP bulk string.
func (d *dataset) appendBulk(dst []byte, key uint64) []byte {
	dst = append(dst, d.bulkHeader...)
	return append(d.appendValue(dst, key), "\r\n"...)
}

func keyName(key uint64) string { return string(appendDigits([]byte(keyPrefix), key)) }

func appendDigits(dst []byte, key uint64) []byte {
	// Two halves make two short chains of divisions, which the CPU overlaps.
	const half = keyDigits / 2
	var digits [keyDigits]byte
	high, low := uint32(key/1e5), uint32(key%1e5)
	for i := half - 1; i >= 0; i-- {
		digits[i], digits[half+i] = '0'+byte(high%10), '0'+byte(low%10)
		high, low = high/10, low/10
	}
	return append(dst, digits[:]...)
}
