package codec

import (
	"bytes"
	"errors"
	"math"
)

// DefaultMaxBulk is Redis's default for proto-max-bulk-len.
const DefaultMaxBulk = 512 << 20

const (
	maxLine = 64 << 10 // an inline request, or the line that holds a length

	maxUnauthenticatedArgs = 10
	maxUnauthenticatedBulk = 16 << 10
)

func protocolError(cause string) error { return errors.New("Protocol error: " + cause) }

// Parser splits a stream of requests into arguments. The zero value is ready
// for use. A claimed length is only ever compared, never allocated.
type Parser struct {
	MaxBulk         int64 // the longest argument; 0 means DefaultMaxBulk
	Unauthenticated bool  // apply Redis's small limits for clients that have yet to log in

	resume progress
}

// progress remembers how much of an incomplete request was found sound. It
// holds offsets rather than slices because the caller may move its buffer.
type progress struct {
	next     int // where the first incomplete argument starts; 0 while the count is incomplete
	missing  int // the arguments from next on
	searched int // no unfinished line ends before this offset
	want     int // the least buffer length that can change the answer
}

// Parse reads the request at the start of buf, RESP or inline, appends its
// arguments to args, and returns the number of bytes used. The arguments are
// slices of buf with their capacity clipped; only quoted inline ones are copies.
//
// If n is 0 and err is nil the request is incomplete: call again with the same
// bytes and more. The total time stays linear. An empty request gives n > 0
// and no arguments. After an error the stream cannot be read any further.
func (p *Parser) Parse(buf []byte, args [][]byte) (out [][]byte, n int, err error) {
	if len(buf) == 0 || len(buf) < p.resume.want {
		return args, 0, nil
	}
	if buf[0] == '*' {
		out, n, err = p.multibulk(buf, args)
	} else {
		out, n, err = p.inline(buf, args)
	}
	if n > 0 || err != nil {
		p.resume = progress{}
	}
	if n == 0 {
		return args, 0, err
	}
	return out, n, nil
}

// Want returns, after an incomplete parse, the least length of buf that is
// known to be needed, or 0. The client chose it, so it is no size to allocate.
func (p *Parser) Want() int { return p.resume.want }

func (p *Parser) inline(buf []byte, args [][]byte) ([][]byte, int, error) {
	end, tooLong := p.findLineEnd(buf, 0, '\n')
	if tooLong {
		return nil, 0, protocolError("too big inline request")
	}
	if end < 0 {
		return nil, 0, nil
	}
	args, ok := appendSplit(args, buf[:end])
	if !ok {
		return nil, 0, protocolError("unbalanced quotes in request")
	}
	return args, end + 1, nil
}

func (p *Parser) multibulk(buf []byte, args [][]byte) ([][]byte, int, error) {
	if p.resume.next > 0 {
		// Check only the new bytes. The arguments are collected in a second
		// pass, once the request is whole and the buffer has stopped moving.
		if _, n, err := p.bulks(buf, p.resume.next, p.resume.missing, nil, false); n == 0 {
			return nil, 0, err
		}
		p.resume = progress{}
	}
	count, pos := shortLength(buf, 0, '*')
	if pos == 0 {
		var err error
		if count, pos, err = p.length(buf, 0, '*', "mbulk", "multibulk"); pos == 0 {
			return nil, 0, err
		}
	}
	switch {
	case count > math.MaxInt32:
		return nil, 0, protocolError("invalid multibulk length")
	case count > maxUnauthenticatedArgs && p.Unauthenticated:
		return nil, 0, protocolError("unauthenticated multibulk length")
	case count <= 0:
		return args, pos, nil
	}
	return p.bulks(buf, pos, int(count), args, true)
}

// bulks walks count arguments from pos on, and returns the offset after them.
func (p *Parser) bulks(buf []byte, pos, count int, args [][]byte, collect bool) ([][]byte, int, error) {
	maxBulk := p.MaxBulk
	if maxBulk == 0 {
		maxBulk = DefaultMaxBulk
	}
	for ; count > 0; count-- {
		size, start := shortLength(buf, pos, '$')
		if start == 0 {
			var err error
			if size, start, err = p.length(buf, pos, '$', "bulk", "bulk"); start == 0 {
				p.resume.next, p.resume.missing, p.resume.want = pos, count, 0
				return nil, 0, err
			}
		}
		switch {
		case size < 0 || size > maxBulk:
			return nil, 0, protocolError("invalid bulk length")
		case size > maxUnauthenticatedBulk && p.Unauthenticated:
			return nil, 0, protocolError("unauthenticated bulk length")
		case size > int64(len(buf)-start-2):
			want := start + 2 + int(min(size, int64(math.MaxInt-start-2)))
			p.resume = progress{next: pos, missing: count, want: want}
			return nil, 0, nil
		}
		end := start + int(size)
		if buf[end] != '\r' || buf[end+1] != '\n' {
			return nil, 0, protocolError("invalid CRLF in request")
		}
		if collect {
			args = append(args, buf[start:end:end])
		}
		pos = end + 2
	}
	return args, pos, nil
}

// shortLength reads the usual length line, complete and of at most nine
// digits, and returns the offset after it. For anything else that offset is 0.
func shortLength(buf []byte, pos int, prefix byte) (length int64, next int) {
	line := buf[pos:]
	if len(line) < 4 || line[0] != prefix || line[1]-'1' > 8 {
		return 0, 0
	}
	length = int64(line[1] - '0')
	for i := 2; i+1 < len(line) && i <= 10; i++ {
		digit := line[i] - '0'
		if digit > 9 {
			if line[i] == '\r' && line[i+1] == '\n' {
				return length, pos + i + 2
			}
			break
		}
		length = length*10 + int64(digit)
	}
	return 0, 0
}

// length reads any length line. next is 0 if the line is incomplete or wrong.
// Redis calls the same line by two names in its errors.
func (p *Parser) length(buf []byte, pos int, prefix byte, tooBigName, invalidName string) (length int64, next int, err error) {
	end, tooLong := p.findLineEnd(buf, pos, '\r')
	if tooLong {
		return 0, 0, protocolError("too big " + tooBigName + " count string")
	}
	if end < 0 || end+1 == len(buf) {
		return 0, 0, nil
	}
	if got := buf[pos]; got != prefix {
		if got == '\r' || got == '\n' {
			got = ' '
		}
		return 0, 0, protocolError("expected '$', got '" + string([]byte{got}) + "'")
	}
	length, ok := ParseInt(buf[pos+1 : end])
	if !ok {
		return 0, 0, protocolError("invalid " + invalidName + " length")
	}
	if buf[end+1] != '\n' {
		return 0, 0, protocolError("invalid CRLF in request")
	}
	return length, end + 2, nil
}

// findLineEnd returns the offset of the terminator of the line at start, or -1.
// The verdict on a long line does not depend on how the bytes were split up.
func (p *Parser) findLineEnd(buf []byte, start int, terminator byte) (end int, tooLong bool) {
	from, limit := max(start, p.resume.searched), min(len(buf), start+maxLine+1)
	if i := bytes.IndexByte(buf[from:limit], terminator); i >= 0 {
		p.resume.searched = from + i
		return from + i, false
	}
	p.resume.searched = limit
	return -1, limit-start > maxLine
}
