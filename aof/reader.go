package aof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// windowSize is how much of a segment is read at once.
const windowSize = 2 * chunkSize

// flaw says why a segment has no valid header or frame at some offset.
type flaw struct {
	what string
	lost bool // it looks like writes that never reached the disk
}

func (f *flaw) Error() string { return f.what }

// reader reads a segment through a window, which grows only to hold one large frame.
type reader struct {
	binding
	file io.ReaderAt
	size int64

	buffers Buffers
	window  []byte
	start   int64 // the window's offset
	// beforeMove, if set, is called before slices of the window become invalid.
	beforeMove func() error
}

func (l *Log) newReader(s *segment) *reader {
	return &reader{binding: s.binding, file: s.file, size: s.size.Load(), buffers: l.buffers}
}

// close is needed once frame has been called.
func (r *reader) close() { r.buffers.Put(r.window) }

// peek returns the n bytes at offset, or fewer at the end of the file.
func (r *reader) peek(offset, n int64) ([]byte, error) {
	n = min(n, r.size-offset)
	if offset < r.start || offset+n > r.start+int64(len(r.window)) {
		if err := r.move(offset, min(max(n, windowSize), r.size-offset)); err != nil {
			return nil, err
		}
	}
	return r.window[offset-r.start:][:n], nil
}

func (r *reader) move(offset, n int64) error {
	if r.beforeMove != nil {
		if err := r.beforeMove(); err != nil {
			return err
		}
	}
	if have := int64(cap(r.window)); have < n || have > 2*max(n, windowSize) {
		if r.close(); n > windowSize {
			r.window = r.buffers.Get(int(n))
		} else {
			r.window = make([]byte, n)
		}
	}
	r.window, r.start = r.window[:n], offset
	return inPieces(r.window, offset, r.buffers, func(piece []byte, at int64) error {
		if read, err := r.file.ReadAt(piece, at); read < len(piece) {
			return fmt.Errorf("reading log segment %d at offset %d: %w", r.number, at+int64(read), err)
		}
		return nil
	})
}

// header returns the segment's header and its length. The error may be a *flaw.
func (r *reader) header() (segmentHeader, int64, error) {
	if err := r.move(0, min(r.size, 2*sectorSize)); err != nil {
		return segmentHeader{}, 0, err
	}
	h, n, err := parseSegmentHeader(r.window)
	if errors.Is(err, errMalformed) {
		err = r.badLine(0, "the segment header")
	}
	return h, int64(n), err
}

// frame returns the payload of the frame at offset, and where the frame ends.
// The error may be a *flaw.
func (r *reader) frame(offset int64) (payload []byte, end int64, err error) {
	line, err := r.peek(offset, maxFrameHeader)
	if err != nil {
		return nil, 0, err
	}
	h, n := r.parseFrameHeader(line, offset)
	if n == 0 {
		return nil, 0, r.badLine(offset, "a frame header")
	}
	start := offset + int64(n)
	if h.length > r.size-start {
		return nil, 0, &flaw{"a frame is cut short", true}
	}
	// One byte more shows whether zeros run on past the frame.
	data, err := r.peek(start, h.length+1)
	if err != nil {
		return nil, 0, err
	}
	payload = data[:h.length]
	sum, blanks := survey(payload, start, r.buffers)
	if sum == h.checksum {
		return payload, start + h.length, nil
	}
	// A payload ends in CRLF, so one changed byte cannot leave two zeros there.
	endsInZeros := bytes.Contains(data[max(h.length-2, 0):], []byte{0, 0})
	return nil, 0, &flaw{"a frame fails its checksum", endsInZeros || blanks > h.blanks}
}

// badLine judges a header line that does not check out. It looks lost if the
// end of the file cuts it short, or zeros that run to the end of their sector.
func (r *reader) badLine(offset int64, name string) error {
	data, err := r.peek(offset, maxSegmentHeader+sectorSize+1)
	if err != nil {
		return err
	}
	text, _, zeroed := bytes.Cut(data, []byte{0})
	lost := len(text) == 0 || text[0] == '#' && len(text) < maxSegmentHeader && !bytes.Contains(text, []byte("\n"))
	if lost && zeroed {
		run := sectorSize - (offset+int64(len(text)))%sectorSize
		if len(text) > 0 {
			run = max(run, 2) // a lone zero inside a line is a changed byte
		}
		zeros := data[len(text):]
		lost = allZero(zeros[:min(run, int64(len(zeros)))])
	}
	if lost {
		return &flaw{name + " is cut short or zeroed", true}
	}
	return &flaw{name + " fails its checksum", false}
}

// attested searches the segment from offset on for valid frame headers, and
// returns the furthest position that one of them says was synced.
func (r *reader) attested(offset int64) (furthest Position, err error) {
	for ; offset < r.size; offset += chunkSize {
		data, err := r.peek(offset, chunkSize+maxFrameHeader)
		if err != nil {
			return furthest, err
		}
		for at := 0; ; at++ {
			i := bytes.Index(data[at:], []byte(framePrefix))
			if i < 0 {
				break
			}
			at += i
			// Offset 0 vouches for no byte of its segment, and does not say
			// how long the one before was.
			if h, _ := r.parseFrameHeader(data[at:], offset+int64(at)); h.synced.Offset > 0 && furthest.before(h.synced) {
				furthest = h.synced
			}
		}
	}
	return furthest, nil
}
