package memtier

import (
	"encoding/binary"
	"math/bits"
)

// Record is a key with its head. Kind is the caller's, and below 32.
type Record struct {
	Key      []byte
	Value    []byte
	ExpireAt int64 // 0: never
	Kind     uint8
	// Timed counts a record as one with an expiry, though only a part of it has one.
	// It is not stored, and so is never read back.
	Timed bool
}

// stored is a record in a block, from its first byte on:
//
//	clock u32 | frequency u8 | flags and kind u8 | index number u16 |
//	key length uvarint | value length uvarint | [expiry i64] | key | value | padding
type stored []byte

const (
	frequencyAt = 4
	flagsAt     = 5
	numberAt    = 6
	lengthsAt   = 8
	recordAlign = 8

	flagExpires = 0x80
	flagDead    = 0x40
	flagFresh   = 0x20 // no older version exists, on disk or frozen
	kindMask    = 0x1f
)

func uvarintLen(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func alignRecord(n int) int { return (n + recordAlign - 1) &^ (recordAlign - 1) }

func (r *Record) headerSize() int {
	n := lengthsAt + uvarintLen(len(r.Key)) + uvarintLen(len(r.Value))
	if r.ExpireAt != 0 {
		n += 8
	}
	return n
}

func (r *Record) storedSize() int { return alignRecord(r.headerSize() + len(r.Key) + len(r.Value)) }

// decode fills r and returns the record's stored size.
func (b stored) decode(r *Record) int {
	keyLen, n := uint64(b[lengthsAt]), 1
	if keyLen >= 0x80 {
		keyLen, n = binary.Uvarint(b[lengthsAt:])
	}
	at := lengthsAt + n
	valueLen, n := uint64(b[at]), 1
	if valueLen >= 0x80 {
		valueLen, n = binary.Uvarint(b[at:])
	}
	at += n
	r.Kind, r.ExpireAt = b[flagsAt]&kindMask, 0
	if b[flagsAt]&flagExpires != 0 {
		r.ExpireAt = int64(binary.LittleEndian.Uint64(b[at:]))
		at += 8
	}
	keyEnd := at + int(keyLen)
	end := keyEnd + int(valueLen)
	r.Key, r.Value = b[at:keyEnd:keyEnd], b[keyEnd:end:end]
	return alignRecord(end)
}

// encode writes all but the clock and the frequency. The value goes first because
// it may lie inside b.
func (b stored) encode(r *Record, number uint16, flags uint8) {
	keyAt := r.headerSize()
	copy(b[keyAt+len(r.Key):], r.Value)
	copy(b[keyAt:], r.Key)
	binary.LittleEndian.PutUint16(b[numberAt:], number)
	at := lengthsAt + binary.PutUvarint(b[lengthsAt:], uint64(len(r.Key)))
	at += binary.PutUvarint(b[at:], uint64(len(r.Value)))
	if r.ExpireAt != 0 {
		flags |= flagExpires
		binary.LittleEndian.PutUint64(b[at:], uint64(r.ExpireAt))
	}
	b[flagsAt] = flags | r.Kind
}

func (b stored) number() uint16 { return binary.LittleEndian.Uint16(b[numberAt:]) }

func (b stored) clock() Clock { return Clock(binary.LittleEndian.Uint32(b)) }

func (b stored) setUse(now Clock, frequency uint8) {
	binary.LittleEndian.PutUint32(b, uint32(now))
	b[frequencyAt] = frequency
}
