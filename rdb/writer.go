package rdb

import (
	"encoding/binary"
	"io"
	"math"

	"terrace/codec"
)

// Writer encodes values. After a failure it writes nothing more, so only the error of the
// last call must be checked; the others are for stopping early.
type Writer struct {
	sink     io.Writer
	buffer   []byte
	checksum uint64
	err      error

	version  Version  // the lowest, from Common on, that has all that was written
	encoding Encoding // of the current value
	earliest int64    // the current hash's first deadline
}

// NewWriter returns a Writer that sends its bytes in parts of moderate size.
func NewWriter(sink io.Writer) *Writer { return &Writer{sink: sink, version: Common} }

// Flush sends what is buffered.
func (w *Writer) Flush() error {
	if w.err == nil && len(w.buffer) > 0 {
		w.checksum = Checksum(w.checksum, w.buffer)
		_, w.err = w.sink.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
	return w.err
}

// Part writes bytes of the string that was begun.
func (w *Writer) Part(b []byte) error {
	for w.err == nil && len(w.buffer)+len(b) >= bufferSize {
		n := max(bufferSize-len(w.buffer), 0)
		w.buffer, b = append(w.buffer, b[:n]...), b[n:]
		w.err = w.Flush()
	}
	if w.err == nil {
		w.buffer = append(w.buffer, b...)
	}
	return w.err
}

// done ends a call that may have only appended to the buffer.
func (w *Writer) done() error { return w.Part(nil) }

func (w *Writer) begin(e Encoding) { w.encoding, w.buffer = e, append(w.buffer, byte(e)) }

func (w *Writer) littleEndian(n uint64) { w.buffer = binary.LittleEndian.AppendUint64(w.buffer, n) }

func (w *Writer) number(n uint64) { w.buffer = appendNumber(w.buffer, n) }

func appendNumber(dst []byte, n uint64) []byte {
	switch {
	case n < 1<<6:
		return append(dst, byte(n))
	case n < 1<<14:
		return append(dst, length14|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, length32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, length64), n)
}

func (w *Writer) text(b []byte) {
	switch n, ok := codec.ParseInt(b); {
	case !ok || n != int64(int32(n)):
		w.number(uint64(len(b)))
		w.err = w.Part(b)
	case n == int64(int8(n)):
		w.buffer = append(w.buffer, stringInt8, byte(n))
	case n == int64(int16(n)):
		w.buffer = binary.LittleEndian.AppendUint16(append(w.buffer, stringInt16), uint16(n))
	default:
		w.buffer = binary.LittleEndian.AppendUint32(append(w.buffer, stringInt32), uint32(n))
	}
}

// String writes a string value.
func (w *Writer) String(b []byte) error {
	w.begin(StringPlain)
	w.text(b)
	return w.done()
}

// BeginString starts a string value, whose bytes must follow through Part.
func (w *Writer) BeginString(size int64) {
	w.begin(StringPlain)
	w.number(uint64(size))
}
