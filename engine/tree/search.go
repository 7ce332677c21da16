package tree

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"runtime"
)

// A page is seldom in the processor's cache, so each step of a bisection would wait for
// memory. Most keys start with a hash or a number that is spread evenly, and a search
// starts where that puts the key.

// Prefix returns a number that orders keys, except those that start alike.
func Prefix(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// target is a key on its way down, and the prefixes between which its page lies.
type target struct {
	key               []byte
	prefix, low, high uint64
}

func targetOf(key []byte) target { return target{key, Prefix(key), 0, math.MaxUint64} }

// share guesses how far into the page the key is, from 0 to 1.
func (t *target) share() float32 {
	return min(float32(int64((t.prefix-t.low)>>1))/(float32(int64((t.high-t.low)>>1))+1), 1)
}

// bracket closes in on an index: from a guess in growing strides, and then by halves.
type bracket struct{ low, high, at, stride int }

func bracketOf(low, high int, share float32) bracket {
	return bracket{low, high, max(min(int(share*float32(high)), high-1), low), high/32 + 1}
}

func (b *bracket) narrow(isBefore bool) {
	if isBefore {
		b.low = b.at + 1
		b.at = min(b.at+b.stride, (b.low+b.high)/2)
	} else {
		b.high = b.at
		b.at = max(b.at-b.stride, (b.low+b.high)/2)
	}
	b.stride *= 2
}

// descend returns the child of a branch that the key belongs under.
func (t *target) descend(p *Page) int {
	b := bracketOf(1, len(p.children), t.share())
	for b.low < b.high {
		c := &p.children[b.at]
		b.narrow(c.prefix < t.prefix || c.prefix == t.prefix && (c.long == nil || *c.long <= string(t.key)))
	}
	if b.low > 1 {
		t.low = p.children[b.low-1].prefix
	}
	if b.low < len(p.children) {
		t.high = p.children[b.low].prefix
	}
	return b.low - 1
}

// search returns the index of the leaf's first item that is not before the key.
func (t *target) search(l leaf) (i int, found bool) {
	// These reads fetch the likely part of the leaf together with its slots.
	const line, reach = 64, 6 * 64
	var touched byte
	share := t.share()
	guess := int(share * float32(len(l)))
	for at := max(guess-reach, 0); at < min(guess+reach, len(l)); at += line {
		touched += l[at]
	}
	slots, b := l[l.slotsAt():], bracketOf(0, l.count(), share)
	runtime.KeepAlive(touched)
	for b.low < b.high {
		other, _ := splitItem(l[slots.slot(slotSize*b.at):])
		order := cmp.Compare(Prefix(other), t.prefix)
		if order == 0 {
			order = bytes.Compare(other, t.key)
		}
		if order == 0 {
			return b.at, true
		}
		b.narrow(order < 0)
	}
	return b.low, false
}
