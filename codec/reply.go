package codec

import (
	"strconv"

	"github.com/tidwall/redcon"
)

// AppendCommand appends a request in its RESP form.
func AppendCommand(dst []byte, args ...[]byte) []byte {
	dst = redcon.AppendArray(dst, len(args))
	for _, arg := range args {
		dst = redcon.AppendBulk(dst, arg)
	}
	return dst
}

// Reply collects replies in Buf, in the protocol version that the client chose.
type Reply struct {
	Buf   []byte
	RESP3 bool
}

// OK appends the status OK.
func (r *Reply) OK() { r.Buf = redcon.AppendOK(r.Buf) }

// Status appends a simple string. Line breaks become spaces.
func (r *Reply) Status(s string) { r.Buf = redcon.AppendString(r.Buf, s) }

// Error appends an error, whose text starts with its code, such as "ERR".
// Line breaks become spaces.
func (r *Reply) Error(text string) { r.Buf = redcon.AppendError(r.Buf, text) }

// Int appends an integer.
func (r *Reply) Int(n int64) { r.Buf = redcon.AppendInt(r.Buf, n) }

// Bulk appends a binary string; nil is the empty string.
func (r *Reply) Bulk(b []byte) { r.Buf = redcon.AppendBulk(r.Buf, b) }

// BulkString is Bulk for a string.
func (r *Reply) BulkString(s string) { r.Buf = redcon.AppendBulkString(r.Buf, s) }

// BulkInt appends n as a string.
func (r *Reply) BulkInt(n int64) {
	var digits [20]byte
	r.Bulk(strconv.AppendInt(digits[:0], n, 10))
}

// BulkHeader starts a string; n bytes appended to Buf, and BulkEnd, must follow.
func (r *Reply) BulkHeader(n int) { r.header('$', n) }

// BulkEnd ends the string that BulkHeader started.
func (r *Reply) BulkEnd() { r.Buf = append(r.Buf, '\r', '\n') }

// Double appends a floating-point number; in RESP2 a bulk string.
func (r *Reply) Double(f float64) {
	if r.RESP3 {
		r.Buf = append(AppendDouble(append(r.Buf, ','), f), '\r', '\n')
		return
	}
	var text [MaxDoubleLen]byte
	r.Bulk(AppendDouble(text[:0], f))
}

// Bool appends a boolean; in RESP2 the integer 1 or 0.
func (r *Reply) Bool(b bool) {
	switch {
	case r.RESP3 && b:
		r.Buf = append(r.Buf, "#t\r\n"...)
	case r.RESP3:
		r.Buf = append(r.Buf, "#f\r\n"...)
	case b:
		r.Int(1)
	default:
		r.Int(0)
	}
}

// Null appends the reply for a missing string.
func (r *Reply) Null() {
	if r.RESP3 {
		r.Buf = append(r.Buf, "_\r\n"...)
		return
	}
	r.Buf = redcon.AppendNull(r.Buf)
}

// NullArray appends the reply for a missing array.
func (r *Reply) NullArray() {
	if r.RESP3 {
		r.Null()
		return
	}
	r.Array(-1)
}

// Array starts an array; n elements must follow.
func (r *Reply) Array(n int) { r.Buf = redcon.AppendArray(r.Buf, n) }

// Map starts a map, in RESP2 a flat array; n keys and n values must follow in turn.
func (r *Reply) Map(n int) {
	if r.RESP3 {
		r.header('%', n)
		return
	}
	r.Array(2 * n)
}

// Set starts a set, in RESP2 an array; n elements must follow.
func (r *Reply) Set(n int) {
	if r.RESP3 {
		r.header('~', n)
		return
	}
	r.Array(n)
}

// Push starts a message that answers no request, in RESP2 an array; n elements must follow.
func (r *Reply) Push(n int) {
	if r.RESP3 {
		r.header('>', n)
		return
	}
	r.Array(n)
}

// Verbatim appends text that a client should show as it is; in RESP2 a bulk string.
func (r *Reply) Verbatim(text string) { r.VerbatimAs("txt", text) }

// VerbatimAs is Verbatim with a format, which is cut or padded to three bytes.
func (r *Reply) VerbatimAs(format, text string) {
	if !r.RESP3 {
		r.BulkString(text)
		return
	}
	prefix := [4]byte{' ', ' ', ' ', ':'}
	copy(prefix[:3], format)
	r.header('=', len(prefix)+len(text))
	r.Buf = append(append(append(r.Buf, prefix[:]...), text...), '\r', '\n')
}

// BigNumber appends digits, which must hold no line break; in RESP2 a bulk string.
func (r *Reply) BigNumber(digits string) {
	if !r.RESP3 {
		r.BulkString(digits)
		return
	}
	r.Buf = append(append(append(r.Buf, '('), digits...), '\r', '\n')
}

// header writes the headers that redcon lacks.
func (r *Reply) header(prefix byte, n int) {
	r.Buf = append(strconv.AppendInt(append(r.Buf, prefix), int64(n), 10), '\r', '\n')
}
