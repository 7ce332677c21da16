//go:build linux

package main

import (
	"math"
	"math/bits"
)

const (
	streamField = "body"
	rangeLength = 10

	// maxInFlight bounds how far pushes can be ahead of their pops.
	maxInFlight = 10_000
)

// place picks one of a value's elements.
func (b *batch) place() uint64 { return b.random.Uint64N(b.data.elements) }

// rangeStart picks a place that begins rangeLength elements.
func (b *batch) rangeStart() uint64 { return b.random.Uint64N(b.data.elements - rangeLength + 1) }

// both is two commands on one key. They count as two.
func both(first, second command) command {
	return func(b *batch, key uint64) {
		b.add(first, key)
		second(b, key)
	}
}

// Lists

func fillList(b *batch, key, first, end uint64) {
	w := b.ask("RPUSH", key, end-first)
	for i := first; i < end; i++ {
		w.value(b.data.id(key, i))
	}
	b.want().integer(end)
}

func lindex(b *batch, key uint64) {
	i := b.place()
	b.ask("LINDEX", key, 1).number(i)
	b.want().value(b.data.id(key, i))
}

func lrange(b *batch, key uint64) {
	first := b.rangeStart()
	b.ask("LRANGE", key, 2).number(first).number(first + rangeLength - 1)
	w := b.want().array(rangeLength)
	for i := range uint64(rangeLength) {
		w.value(b.data.id(key, first+i))
	}
}

// sortList relies on values sorting as their IDs do.
func sortList(b *batch, key uint64) {
	b.ask("SORT", key, 1).word("ALPHA")
	w := b.want().array(b.data.elements)
	for i := range b.data.elements {
		w.value(b.data.firstID(key) + i)
	}
}

func rpush(b *batch, key uint64) {
	b.ask("RPUSH", key, 1).value(b.data.freshID())
	b.want().anyInteger(b.data.elements+1, b.data.elements+maxInFlight)
}

func lpop(b *batch, key uint64) {
	b.ask("LPOP", key, 0)
	b.want().anyValue()
}

// Hashes

func fillHash(b *batch, key, first, end uint64) {
	b.ask("HSET", key, 2*(end-first)).fields(key, first, end)
	b.want().integer(end - first)
}

func (w writer) fields(key, first, end uint64) {
	for i := first; i < end; i++ {
		id := w.b.data.id(key, i)
		w.member(id).value(id)
	}
}

func hget(b *batch, key uint64) {
	id := b.data.id(key, b.place())
	b.ask("HGET", key, 1).member(id)
	b.want().value(id)
}

// hgetall needs a small hash whose fields were added in sorted order, as servers
// keep one order or the other.
func hgetall(b *batch, key uint64) {
	b.ask("HGETALL", key, 0)
	b.want().array(2*b.data.elements).fields(key, 0, b.data.elements)
}

// hset changes the value, as a server may skip a write that does not.
func hset(b *batch, key uint64) {
	b.ask("HSET", key, 2).member(b.data.id(key, b.place())).value(b.data.freshID())
	b.want().integer(0)
}

// Sets

func (w writer) members(key, first, end uint64) {
	for i := first; i < end; i++ {
		w.member(w.b.data.id(key, i))
	}
}

func fillSet(b *batch, key, first, end uint64) {
	b.ask("SADD", key, end-first).members(key, first, end)
	b.want().integer(end - first)
}

// hasMember is a command that must find one of the key's members.
func hasMember(name string) command {
	return func(b *batch, key uint64) {
		b.ask(name, key, 1).member(b.data.id(key, b.place()))
		b.want().integer(1)
	}
}

func saddAndSrem(b *batch, key uint64) {
	id := b.data.freshID()
	b.ask("SADD", key, 1).member(id)
	b.want().integer(1)
	b.endCommand(key)
	b.ask("SREM", key, 1).member(id)
	b.want().integer(1)
}

// Sorted sets

func fillZset(b *batch, key, first, end uint64) { addScored(b, key, key, first, end) }

// addScored adds some of a key's members to a key.
func addScored(b *batch, to, key, first, end uint64) {
	w := b.ask("ZADD", to, 2*(end-first))
	for i := first; i < end; i++ {
		w.number(i).member(b.data.id(key, i))
	}
	b.want().integer(end - first)
}

// fillZsetInParts unites sets that each fit in memory, which is far quicker than adding
// to one that does not.
func fillZsetInParts(b *batch, key, first, end uint64) {
	const partLength, firstPart = 200_000, 1000
	last := first / partLength
	if addScored(b, firstPart+last, key, first, end); end < b.data.elements {
		return
	}
	w := b.ask("ZUNIONSTORE", key, last+2).number(last + 1)
	for part := range last + 1 {
		w.key(firstPart + part)
	}
	b.want().integer(end)
	w = b.ask("DEL", firstPart, last)
	for part := range last {
		w.key(firstPart + part + 1)
	}
	b.want().integer(last + 1)
}

func zscore(b *batch, key uint64) {
	i := b.place()
	b.ask("ZSCORE", key, 1).member(b.data.id(key, i))
	b.want().number(i)
}

func zrank(b *batch, key uint64) {
	i := b.place()
	b.ask("ZRANK", key, 1).member(b.data.id(key, i))
	b.want().integer(i)
}

func zrange(b *batch, key uint64) { zrangeFrom(b, key, b.rangeStart()) }

func zrangeFrom(b *batch, key, first uint64) {
	b.ask("ZRANGE", key, 2).number(first).number(first + rangeLength - 1)
	b.want().array(rangeLength).members(key, first, first+rangeLength)
}

// zadd moves a member to a random rank.
func zadd(b *batch, key uint64) {
	b.ask("ZADD", key, 2).number(b.place()).member(b.data.id(key, b.place()))
	b.want().integer(0)
}

// zaddLast adds a member with the highest score yet, as a job queue does.
func zaddLast(b *batch, key uint64) {
	id := b.data.freshID()
	b.ask("ZADD", key, 2).number(id).member(id)
	b.want().integer(1)
}

func zpopmin(b *batch, key uint64) {
	b.ask("ZPOPMIN", key, 0)
	b.want().array(2).raw(memberHeader).anyNumber(b.data.firstID(key), maxID).raw("\r\n").
		anyLength().anyNumber(0, maxID).raw("\r\n")
}

// Streams

func fillStream(b *batch, key, first, end uint64) {
	for i := first; i < end; i++ {
		b.ask("XADD", key, 3).entryID(i).word(streamField).value(b.data.id(key, i))
		b.want().entryID(i)
	}
}

func xrange(count uint64) command {
	return func(b *batch, key uint64) {
		first := b.random.Uint64N(b.data.elements - count + 1)
		b.ask("XRANGE", key, 2).entryID(first).entryID(first + count - 1)
		w := b.want().array(count)
		for i := range count {
			w.entry(key, first+i)
		}
	}
}

// xadd keeps the stream's length: exactly with "=", and roughly with "~".
func xadd(precision string) command {
	return func(b *batch, key uint64) {
		b.ask("XADD", key, 6).word("MAXLEN").word(precision).number(b.data.elements).newEntry()
	}
}

// newEntry is the last three arguments of an XADD, and its reply.
func (w writer) newEntry() {
	w.word("*").word(streamField).value(w.b.data.freshID())
	w.b.want().anyLength().anyNumber(1, math.MaxUint64).raw("-").anyNumber(0, maxID).raw("\r\n")
}

// A groupReader is a connection's own consumer group. Being alone in it, the
// connection knows which entry it will get, and can acknowledge that at once.
type groupReader struct{ key, group, next uint64 }

func xreadgroupAndXack(b *batch, key uint64) {
	r := &b.reader
	if r.group == 0 || r.next == b.data.elements {
		*r = groupReader{key: key, group: b.data.freshID()}
		b.request().array(5).word("XGROUP").word("CREATE").key(key).number(r.group).word("0")
		b.want().raw("+OK\r\n")
	}
	b.request().array(9).word("XREADGROUP").word("GROUP").number(r.group).word("worker").
		word("COUNT").word("1").word("STREAMS").key(r.key).word(">")
	b.want().array(1).array(2).key(r.key).array(1).entry(r.key, r.next)
	b.endCommand(r.key)
	b.ask("XACK", r.key, 2).number(r.group).entryID(r.next)
	b.want().integer(1)
	r.next++
}

// Strings and bitmaps

func fillString(b *batch, key, first, end uint64) {
	size := uint64(b.data.valueSize)
	b.ask("APPEND", key, 1).header('$', (end-first)*size).text(key, first, end).raw("\r\n")
	b.want().integer(end * size)
}

// text is a stretch of a string, without any framing.
func (w writer) text(key, first, end uint64) writer {
	for i := first; i < end; i++ {
		*w.buf = w.b.data.appendValue(*w.buf, w.b.data.id(key, i))
	}
	return w
}

func getrange(b *batch, key uint64) {
	i, size := b.place(), uint64(b.data.valueSize)
	b.ask("GETRANGE", key, 2).number(i * size).number((i+1)*size - 1)
	b.want().value(b.data.id(key, i))
}

func getbit(b *batch, key uint64) {
	i, bits := b.place(), 8*uint64(b.data.valueSize)
	bit := b.random.Uint64N(bits)
	b.ask("GETBIT", key, 1).number(i*bits + bit)
	b.scratch = b.data.appendValue(b.scratch[:0], b.data.id(key, i))
	b.want().integer(uint64(b.scratch[bit/8] >> (7 - bit%8) & 1))
}

func bitcount(b *batch, key uint64) {
	b.ask("BITCOUNT", key, 0)
	b.want().integer(b.data.bitCount(key))
}

// bitcountRange leaves out the first byte, so that no server can answer from a running count.
func bitcountRange(b *batch, key uint64) {
	b.ask("BITCOUNT", key, 2).number(1).word("-1")
	b.scratch = b.data.appendValue(b.scratch[:0], b.data.id(key, 0))
	b.want().integer(b.data.bitCount(key) - uint64(bits.OnesCount8(b.scratch[0])))
}

func setrange(b *batch, key uint64) {
	b.ask("SETRANGE", key, 2).number(b.place() * uint64(b.data.valueSize)).value(b.data.freshID())
	b.want().integer(b.data.stringSize())
}

func setbit(b *batch, key uint64) {
	b.ask("SETBIT", key, 2).number(b.random.Uint64N(8 * b.data.stringSize())).number(b.random.Uint64N(2))
	b.want().anyInteger(0, 1)
}

// HyperLogLogs and Bloom filters

func fillHLL(b *batch, key, first, end uint64) {
	b.ask("PFADD", key, end-first).members(key, first, end)
	b.want().anyInteger(0, 1)
}

// pfcount allows five standard errors, and a few collisions in a small count.
func pfcount(b *batch, key uint64) {
	n := b.data.elements
	b.ask("PFCOUNT", key, 0)
	b.want().anyInteger(n-n/25-3, n+n/25+3)
}

// addToSketch is a command that adds a new member, and may take it for an old one.
func addToSketch(name string) command {
	return func(b *batch, key uint64) {
		b.ask(name, key, 1).member(b.data.freshID())
		b.want().anyInteger(0, 1)
	}
}

func fillBloom(b *batch, key, first, end uint64) {
	b.ask("BF.INSERT", key, 3+end-first).word("CAPACITY").number(4*b.data.elements).word("ITEMS").members(key, first, end)
	w := b.want().array(end - first)
	for range end - first {
		w.anyInteger(0, 1)
	}
}

// Geo

// Places lie in columns along meridians, far enough apart that a search sees one.
const (
	geoColumn  = 1000
	geoSpacing = 0.0005 // degrees of latitude
	geoMeters  = 55.6   // the same
)

// position is that of a place, moved north by a share of the spacing.
func (w writer) position(place uint64, north float64) writer {
	return w.decimal(float64(place/geoColumn) / 10).decimal((float64(place%geoColumn) + north) * geoSpacing)
}

func fillGeo(b *batch, key, first, end uint64) {
	w := b.ask("GEOADD", key, 3*(end-first))
	for i := first; i < end; i++ {
		w.position(i, 0).member(b.data.id(key, i))
	}
	b.want().integer(end - first)
}

// geosearch finds ten places. Its center is a little north of the fifth, so that
// no two are equally far.
func geosearch(b *batch, key uint64) {
	first := b.rangeStart()
	if first%geoColumn > geoColumn-rangeLength {
		first -= rangeLength
	}
	b.ask("GEOSEARCH", key, 7).word("FROMLONLAT").position(first+4, 0.25).
		word("BYRADIUS").number(5 * geoMeters).word("m").word("ASC")
	w := b.want().array(rangeLength)
	for _, i := range [rangeLength]uint64{4, 5, 3, 6, 2, 7, 1, 8, 0, 9} {
		w.member(b.data.id(key, first+i))
	}
}

func geoadd(b *batch, key uint64) {
	b.ask("GEOADD", key, 3).position(b.place(), b.random.Float64()).member(b.data.id(key, b.place()))
	b.want().integer(0)
}
