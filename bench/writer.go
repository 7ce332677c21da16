//go:build linux

package main

import "strconv"

// A writer appends RESP to a batch's requests or to its replies.
type writer struct {
	b   *batch
	buf *[]byte
}

// ask begins a request on a key; more arguments must follow.
func (b *batch) ask(name string, key, more uint64) writer {
	return b.request().array(2 + more).word(name).key(key)
}

func (b *batch) request() writer { return writer{b, &b.requests} }

func (b *batch) want() writer { return writer{b, &b.replies} }

func (w writer) raw(text string) writer {
	*w.buf = append(*w.buf, text...)
	return w
}

func (w writer) header(kind byte, n uint64) writer {
	buf := append(*w.buf, kind)
	if n < 10 {
		buf = append(buf, '0'+byte(n))
	} else {
		buf = strconv.AppendUint(buf, n, 10)
	}
	*w.buf = append(buf, "\r\n"...)
	return w
}

func (w writer) array(n uint64) writer { return w.header('*', n) }

func (w writer) integer(n uint64) writer { return w.header(':', n) }

func (w writer) word(text string) writer {
	return w.header('$', uint64(len(text))).raw(text).raw("\r\n")
}

func (w writer) bulk(text []byte) writer {
	w.header('$', uint64(len(text)))
	*w.buf = append(append(*w.buf, text...), "\r\n"...)
	return w
}

func (w writer) number(n uint64) writer {
	var digits [20]byte
	return w.bulk(strconv.AppendUint(digits[:0], n, 10))
}

func (w writer) decimal(x float64) writer {
	var digits [24]byte
	return w.bulk(strconv.AppendFloat(digits[:0], x, 'f', 6, 64))
}

func (w writer) key(key uint64) writer {
	*w.buf = appendKey(*w.buf, key)
	return w
}

func (w writer) value(id uint64) writer {
	*w.buf = w.b.data.appendBulk(*w.buf, id)
	return w
}

const (
	memberPrefix = "m:"
	memberHeader = "$12\r\n" + memberPrefix
)

// member is a hash's field, or a member of any kind of set.
func (w writer) member(id uint64) writer {
	switch w.b.data.members {
	case integerMembers:
		return w.number(id)
	case textMembers:
		return w.value(id)
	}
	*w.buf = append(appendDigits(append(*w.buf, memberHeader...), id), "\r\n"...)
	return w
}

// entryID is that of a stream's element i.
func (w writer) entryID(i uint64) writer {
	var id [24]byte
	return w.bulk(append(strconv.AppendUint(id[:0], i+1, 10), "-0"...))
}

// entry is a stream's element i as a reply has it.
func (w writer) entry(key, i uint64) {
	w.array(2).entryID(i).array(2).word(streamField).value(w.b.data.id(key, i))
}

// The rest are for replies alone.

func (w writer) anyNumber(least, most uint64) writer {
	w.b.gaps = append(w.b.gaps, gap{at: len(*w.buf), least: least, most: most})
	return w
}

func (w writer) anyInteger(least, most uint64) {
	w.raw(":").anyNumber(least, most).raw("\r\n")
}

func (w writer) anyLength() writer { return w.raw("$").anyNumber(1, 41).raw("\r\n") }

// anyValue is any value that has been written.
func (w writer) anyValue() {
	w.raw(w.b.data.bulkHeader)
	w.b.gaps = append(w.b.gaps, gap{at: len(*w.buf), most: maxID, value: true})
	w.raw("\r\n")
}
