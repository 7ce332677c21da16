package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"terrace/codec"
)

const (
	bufferSize  = 64 << 10
	longElement = 1 << 20
	// DefaultMaxElement is Redis's limit for a string.
	DefaultMaxElement = 512 << 20
)

// FormatError says that the input is damaged.
type FormatError struct {
	Offset int64 // how far the Reader had come
	Cause  string
}

func (e *FormatError) Error() string { return fmt.Sprintf("offset %d: %s", e.Offset, e.Cause) }

// Reader decodes values. Its first error, which may be a visitor's, is final.
type Reader struct {
	// MaxElement bounds what is held whole: an element, a name, or one listpack or the
	// like. Whatever it says, the bound is under 2 GiB.
	MaxElement int64
	// Lend, unless nil, gives the empty buffers in which a payload's long compressed elements are
	// expanded. The Reader uses them to its end.
	Lend func(capacity int) []byte

	version Version
	source  io.Reader // nil if unread is all that there is
	buffer  []byte
	unread  []byte
	offset  int64
	err     error

	first, second []byte // hold the strings of one element
	converted     codec.Listpack
	digits        [2][20]byte
	element       Element
	previous      []byte // the last member of a packed sorted set
}

// NewReader returns a Reader of what that version wrote. It reads ahead.
func NewReader(source io.Reader, v Version) *Reader {
	return &Reader{MaxElement: DefaultMaxElement, version: v, source: source, buffer: make([]byte, bufferSize)}
}

// Version returns the version whose encodings the Reader expects.
func (r *Reader) Version() Version { return r.version }

// Offset returns how many bytes have been decoded.
func (r *Reader) Offset() int64 { return r.offset }

// stop keeps the first error. From then on all reads give zeros.
func (r *Reader) stop(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *Reader) fail(cause string) { r.stop(&FormatError{r.offset, cause}) }

// peek returns the unread bytes: at least n, up to bufferSize, unless the input ends.
func (r *Reader) peek(n int) []byte {
	if len(r.unread) < n && r.source != nil && r.err == nil {
		kept := copy(r.buffer, r.unread)
		got, err := io.ReadAtLeast(r.source, r.buffer[kept:], n-kept)
		if r.unread = r.buffer[:kept+got]; !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			r.stop(err)
		}
	}
	return r.unread
}

// need is peek for bytes that must be there. It returns nil if the Reader has stopped.
func (r *Reader) need(n int) []byte {
	if len(r.peek(n)) < n {
		r.fail("the data ends early")
	}
	if r.err != nil {
		return nil
	}
	return r.unread
}

func (r *Reader) advance(n int) { r.unread, r.offset = r.unread[n:], r.offset+int64(n) }

// fixed reads a few bytes into the start of an array.
func (r *Reader) fixed(n int) (b [8]byte) {
	r.advance(copy(b[:n], r.need(n)))
	return b
}

func (r *Reader) byte() byte { return r.fixed(1)[0] }

func (r *Reader) littleEndian(size int) uint64 {
	b := r.fixed(size)
	return binary.LittleEndian.Uint64(b[:])
}

func (r *Reader) bigEndian(size int) uint64 {
	b := r.fixed(size)
	return binary.BigEndian.Uint64(b[:]) >> (64 - 8*size)
}

// number reads anything that is written as a length.
func (r *Reader) number() uint64 { return r.numberAfter(r.byte()) }

func (r *Reader) numberAfter(first byte) uint64 {
	switch {
	case first < length14:
		return uint64(first)
	case first < length32:
		return uint64(first&^lengthTopBits)<<8 | uint64(r.byte())
	case first == length32:
		return r.bigEndian(4)
	case first == length64:
		return r.bigEndian(8)
	}
	r.fail("a length has an unknown encoding")
	return 0
}

func (r *Reader) count() int64 { return r.signed(r.number()) }

func (r *Reader) signed(n uint64) int64 {
	if n > math.MaxInt64 {
		r.fail("a length is out of range")
		return 0
	}
	return int64(n)
}

// repeat reads a count, and calls read that many times or until the Reader stops.
func (r *Reader) repeat(read func()) {
	for left := r.count(); left > 0 && r.err == nil; left-- {
		read()
	}
}

// stringHeader is what comes before a string's bytes.
type stringHeader struct {
	form         byte // stringLZF, stringInt8 for any integer, or 0
	size, stored int64
	integer      int64
}

func (r *Reader) stringHeader() (h stringHeader) {
	switch first := r.byte(); first {
	case stringInt8, stringInt16, stringInt32:
		size := 1 << (first - stringInt8)
		h.form, h.integer = stringInt8, int64(r.littleEndian(size))<<(64-8*size)>>(64-8*size)
	case stringLZF:
		h.form, h.stored, h.size = stringLZF, r.count(), r.count()
		if h.size/codec.MaxLZFRatio > h.stored {
			r.fail(codec.ErrBadLZF.Error())
		}
	default:
		h.size = r.signed(r.numberAfter(first))
	}
	return h
}

// text reads a whole string, into buffer if it needs one. That grows only as bytes arrive.
func (r *Reader) text(buffer *[]byte) []byte {
	h, b, limit := r.stringHeader(), (*buffer)[:0], min(r.MaxElement, math.MaxInt32)
	switch {
	case r.err != nil:
	case h.size > limit:
		r.stop(&UnsupportedError{fmt.Sprintf("an element of more than %d bytes", limit)})
	case h.form == stringInt8:
		b = strconv.AppendInt(b, h.integer, 10)
	case h.form == stringLZF:
		// Damaged data can expand a little past its size before that is noticed.
		if r.Lend != nil && h.size > max(longElement, int64(cap(b))) && h.stored <= int64(len(r.unread)) {
			b = r.Lend(int(h.size) + 2*bufferSize)
		}
		b = r.expand(b, h, nil)
	case r.source == nil && h.size <= int64(len(r.unread)):
		whole := r.unread[:h.size:h.size]
		r.advance(len(whole))
		return whole
	default:
		r.parts(h.size, func(part []byte) error {
			b = append(b, part...)
			return nil
		})
	}
	*buffer = b
	return b
}

// parts visits the next bytes.
func (r *Reader) parts(size int64, visit func(part []byte) error) {
	for size > 0 && r.need(1) != nil {
		part := r.unread[:min(size, int64(len(r.unread)))]
		r.advance(len(part))
		size -= int64(len(part))
		r.stop(visit(part))
	}
}

// expand appends a compressed string to an empty slice. With a visitor, it hands over the
// bytes as they come and keeps only the latest.
func (r *Reader) expand(b []byte, h stringHeader, visit func(part []byte) error) []byte {
	for h.stored > 0 && r.need(int(min(h.stored, codec.MaxLZFToken))) != nil {
		tokens, kept := r.unread[:min(h.stored, int64(len(r.unread)))], len(b)
		expanded, rest, err := codec.AppendLZF(b, tokens, kept+bufferSize)
		used := len(tokens) - len(rest)
		r.advance(used)
		b, h.stored, h.size = expanded, h.stored-int64(used), h.size-int64(len(expanded)-kept)
		if err != nil || used == 0 || h.size < 0 {
			break
		}
		if visit != nil {
			r.stop(visit(b[kept:]))
			b = codec.LZFWindow(b)
		}
	}
	if h.stored != 0 || h.size != 0 {
		r.fail(codec.ErrBadLZF.Error())
	}
	return b
}

// streamText visits a string of any length in parts.
func (r *Reader) streamText(visit func(part []byte) error) {
	switch h := r.stringHeader(); {
	case r.err != nil:
	case h.form == stringInt8:
		r.second = strconv.AppendInt(r.second[:0], h.integer, 10)
		r.stop(visit(r.second))
	case h.form == stringLZF:
		r.second = r.expand(r.second[:0], h, visit)
	default:
		r.parts(h.size, visit)
	}
}

// Encoding reads the byte that starts a value, and tells which method reads the rest.
func (r *Reader) Encoding() (Encoding, Type, error) {
	e := Encoding(r.byte())
	t, err := e.Type(r.version)
	r.stop(err)
	return e, t, r.err
}

// String reads a string value of any length, and visits its bytes in parts.
func (r *Reader) String(visit func(part []byte) error) error {
	r.streamText(visit)
	return r.err
}

// End returns an error unless the input has been read to its end.
func (r *Reader) End() error {
	if len(r.peek(1)) > 0 {
		r.fail("bytes follow the value")
	}
	return r.err
}
