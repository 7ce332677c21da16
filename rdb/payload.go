package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"sync"
)

// A payload is what DUMP gives: a value, a version u16, and the checksum u64 of both.
const footerSize = 2 + 8

// shortestLibrary is what any source counts for, which bounds their number.
const shortestLibrary = len("#!lua name=a\n")

// ErrPayload has Redis's words for a payload with a bad footer.
var ErrPayload = errors.New("DUMP payload version or checksum are wrong")

var jones = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(0x95ac9329ac4bc9b5) })

// Checksum continues Redis's CRC-64, which starts at 0.
func Checksum(sum uint64, b []byte) uint64 {
	return ^crc64.Update(^sum, jones(), b) // the library inverts before and after, and Redis does not
}

// OpenPayload checks a payload's footer, and returns a Reader of the rest or ErrPayload.
// The Reader shows slices of the payload where it can.
func OpenPayload(payload []byte) (*Reader, error) {
	end := len(payload) - footerSize
	if end < 0 {
		return nil, ErrPayload
	}
	v := Version(binary.LittleEndian.Uint16(payload[end:]))
	if !v.Known() || Checksum(0, payload[:end+2]) != binary.LittleEndian.Uint64(payload[end+2:]) {
		return nil, ErrPayload
	}
	return &Reader{MaxElement: DefaultMaxElement, version: v, unread: payload[:end]}, nil
}

// EndPayload writes the footer, and flushes. The version is Common unless the value needs a newer one.
func (w *Writer) EndPayload() error {
	w.buffer = binary.LittleEndian.AppendUint16(w.buffer, uint16(w.version))
	w.littleEndian(Checksum(w.checksum, w.buffer))
	return w.Flush()
}

// Relabel changes the version in the footer of a sound payload, in place.
func Relabel(payload []byte, v Version) {
	labelled := binary.LittleEndian.AppendUint16(payload[:len(payload)-footerSize], uint16(v))
	binary.LittleEndian.PutUint64(payload[len(labelled):], Checksum(0, labelled))
}

// StringPayloadSize returns the length of a payload that is written with BeginString.
func StringPayloadSize(size int64) int64 {
	var length [9]byte
	return 1 + int64(len(appendNumber(length[:0], uint64(size)))) + size + footerSize
}

// DumpFunctions returns the payload of FUNCTION DUMP for libraries with these sources.
func DumpFunctions(sources [][]byte) []byte {
	var payload bytes.Buffer
	w := NewWriter(&payload)
	for _, source := range sources {
		w.begin(opFunction)
		w.text(source)
	}
	_ = w.EndPayload() // a bytes.Buffer cannot fail
	return payload.Bytes()
}

// RestoreFunctions returns copies of the sources in such a payload, which may take limit bytes
// together once expanded. Its errors are worded as FUNCTION RESTORE replies.
func RestoreFunctions(payload []byte, limit int64) (sources [][]byte, err error) {
	r, err := OpenPayload(payload)
	if err != nil {
		return nil, err
	}
	for r.MaxElement = limit; len(r.unread) > 0; {
		switch r.byte() {
		case opFunction:
		case opFunctionPreGA:
			return nil, errors.New("Pre-GA function format not supported") //nolint:staticcheck // Redis's words
		default:
			return nil, errors.New("given type is not a function")
		}
		source := bytes.Clone(r.text(&r.first))
		if _, long := errors.AsType[*UnsupportedError](r.err); long {
			return nil, fmt.Errorf("the libraries pass %d bytes together", limit)
		} else if r.err != nil {
			return nil, errors.New("Failed loading library payload") //nolint:staticcheck // Redis's words
		}
		sources, r.MaxElement = append(sources, source), r.MaxElement-int64(max(len(source), shortestLibrary))
	}
	return sources, nil
}
