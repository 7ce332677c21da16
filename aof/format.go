package aof

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"strconv"
	"strings"
)

const (
	formatVersion = 1

	identityPrefix  = "#terrace-log "
	framePrefix     = "#F "
	timestampPrefix = "#TS:"

	maxSegmentHeader = 160
	maxFrameHeader   = 96
	maxTimestamp     = 32

	checksumDigits = 8
	// sectorSize is the smallest unit in which a disk loses writes.
	sectorSize = 512
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// errMalformed marks a line that is not what the format has at its place.
var errMalformed = errors.New("malformed line")

// identity is how the manifest and every segment begin.
func identity(id ID) string {
	return fmt.Sprintf("%s%d store %x", identityPrefix, formatVersion, id[:])
}

// parseIdentity returns the store that a line names, and the rest of the line.
func parseIdentity(line string) (id ID, rest string, err error) {
	text, ok := strings.CutPrefix(line, identityPrefix)
	number, text, _ := strings.Cut(text, " store ")
	if version, err := strconv.ParseUint(number, 10, 32); ok && err == nil && version > formatVersion {
		return id, "", fmt.Errorf("it has format version %d, and this terrace reads version %d: run a newer terrace", version, formatVersion)
	}
	raw, _ := hex.DecodeString(text[:min(len(text), hex.EncodedLen(len(id)))])
	copy(id[:], raw)
	if rest, ok = strings.CutPrefix(line, identity(id)); !ok {
		return id, "", errMalformed
	}
	return id, rest, nil
}

// segmentHeader is a segment's first line.
type segmentHeader struct {
	id       ID
	number   uint64
	previous int64 // the length of the segment before; 0 if there is none
}

const segmentFields = " segment %d previous %d "

func (h segmentHeader) encode() []byte {
	return appendChecksum(fmt.Appendf([]byte(identity(h.id)), segmentFields, h.number, h.previous), 0)
}

// parseSegmentHeader reads the header at the start of buf, and returns its length.
func parseSegmentHeader(buf []byte) (h segmentHeader, n int, err error) {
	text, n := checkedLine(buf, 0)
	if n == 0 {
		return h, 0, errMalformed
	}
	var fields string
	if h.id, fields, err = parseIdentity(string(text)); err != nil {
		return h, 0, err
	}
	if _, err := fmt.Sscanf(fields, segmentFields, &h.number, &h.previous); err != nil || h.previous < 0 {
		return h, 0, errMalformed
	}
	return h, n, nil
}

// frameHeader is the line before each frame's payload.
type frameHeader struct {
	length   int64
	blanks   uint64   // blankSectors of the payload
	synced   Position // how far the log was synced when the frame was written
	checksum uint32   // of the payload
}

// binding ties frame headers to one segment of one store, and to their offset
// in it, so that a copy of one inside a value does not check out.
type binding struct {
	number uint64
	salt   uint32
}

func bind(id ID, number uint64) binding {
	return binding{number, crc32.Checksum(binary.BigEndian.AppendUint64(id[:], number), castagnoli)}
}

func (b binding) seed(offset int64) uint32 { return b.salt ^ uint32(offset) ^ uint32(offset>>32) }

// appendFrameHeader builds, in an empty dst, the header of a frame at offset.
func (b binding) appendFrameHeader(dst, payload []byte, offset int64, synced Position, buffers Buffers) []byte {
	length := uint64(len(payload))
	dst = append(dst, framePrefix...)
	for _, field := range [...]uint64{length, b.number - synced.Segment, uint64(synced.Offset)} {
		dst = appendField(dst, field, hexDigits(field))
	}
	// The count of blanks depends on where the payload starts, so its width is fixed first.
	width := hexDigits(length/sectorSize + 2)
	start := offset + int64(len(dst)+width+2*(checksumDigits+len(" "))+len("\r\n"))
	sum, blanks := survey(payload, start, buffers)
	dst = appendField(appendField(dst, uint64(sum), checksumDigits), blanks, width)
	return appendChecksum(dst, b.seed(offset))
}

// survey returns the checksum and the blank sectors of a payload that lies at offset.
func survey(payload []byte, offset int64, buffers Buffers) (sum uint32, blanks uint64) {
	_ = inPieces(payload, offset, buffers, func(piece []byte, at int64) error {
		sum, blanks = crc32.Update(sum, castagnoli, piece), blanks+blankSectors(piece, at)
		return nil
	})
	return sum, blanks
}

// inPieces goes through what lies at an offset of a file, in pieces that end with a sector, so
// that a huge buffer need not be resident.
func inPieces(b []byte, offset int64, buffers Buffers, use func(piece []byte, at int64) error) error {
	for len(b) > 0 {
		n := min(pieceSize-int(offset%sectorSize), len(b))
		if err := use(b[:n], offset); err != nil {
			return err
		}
		if b, offset = b[n:], offset+int64(n); len(b) > 0 {
			buffers.Pause()
		}
	}
	return nil
}

// parseFrameHeader reads the header at the start of buf, which lies at offset,
// and returns its length: 0 if there is no valid one.
func (b binding) parseFrameHeader(buf []byte, offset int64) (h frameHeader, n int) {
	text, n := checkedLine(buf[:min(len(buf), maxFrameHeader)], b.seed(offset))
	text, ok := bytes.CutPrefix(text, []byte(framePrefix))
	var fields [5]uint64
	for i := 0; ok && i < len(fields); i++ {
		var digits []byte
		digits, text, _ = bytes.Cut(text, []byte(" "))
		fields[i], ok = parseHex(digits)
	}
	if !ok || len(text) > 0 || fields[1] > b.number {
		return h, 0
	}
	return frameHeader{
		length:   int64(fields[0]),
		synced:   Position{Segment: b.number - fields[1], Offset: int64(fields[2])},
		checksum: uint32(fields[3]),
		blanks:   fields[4],
	}, n
}

// blankSectors counts the sectors in which data, lying at offset, has only
// zeros. A lost write raises the count; zeros that are part of a value do not.
func blankSectors(data []byte, offset int64) (count uint64) {
	n := sectorSize - int(offset%sectorSize)
	for ; len(data) > 0; n = sectorSize {
		n = min(n, len(data))
		if data[0] == 0 && allZero(data[:n]) {
			count++
		}
		data = data[n:]
	}
	return count
}

func allZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

func appendTimestamp(dst []byte, unix int64) []byte {
	return append(strconv.AppendInt(append(dst, timestampPrefix...), unix, 10), "\r\n"...)
}

// appendChecksum ends a line with the checksum of its text.
func appendChecksum(text []byte, seed uint32) []byte {
	sum := crc32.Update(seed, castagnoli, text)
	return append(appendHex(text, uint64(sum), checksumDigits), "\r\n"...)
}

// checkedLine returns the text and the whole length of a line that
// appendChecksum made, or nil and 0 if buf does not start with one.
func checkedLine(buf []byte, seed uint32) (text []byte, n int) {
	n = bytes.IndexByte(buf, '\n') + 1
	end := n - checksumDigits - len("\r\n")
	if end < 0 || buf[n-2] != '\r' {
		return nil, 0
	}
	if sum, ok := parseHex(buf[end : n-2]); !ok || uint32(sum) != crc32.Update(seed, castagnoli, buf[:end]) {
		return nil, 0
	}
	return buf[:end], n
}

func hexDigits(v uint64) int { return (bits.Len64(v|1) + 3) / 4 }

func appendField(dst []byte, v uint64, width int) []byte {
	return append(appendHex(dst, v, width), ' ')
}

func appendHex(dst []byte, v uint64, width int) []byte {
	for shift := 4 * (width - 1); shift >= 0; shift -= 4 {
		dst = append(dst, "0123456789abcdef"[v>>shift&15])
	}
	return dst
}

// parseHex takes lower case only, unlike strconv: a checksum cannot cover its
// own digits, and one flipped bit turns "a" into "A". The result fits an int64.
func parseHex(digits []byte) (v uint64, ok bool) {
	for _, c := range digits {
		switch {
		case '0' <= c && c <= '9':
			v = v<<4 | uint64(c-'0')
		case 'a' <= c && c <= 'f':
			v = v<<4 | uint64(c-'a'+10)
		default:
			return 0, false
		}
	}
	return v, len(digits) > 0 && len(digits) < 16
}
