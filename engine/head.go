package engine

import (
	"terrace/disktier"
	"terrace/memtier"
)

// Kind is a value's type and encoding. Its numbers are stored on disk.
type Kind uint8

// All three kinds of string hold the string's plain text.
const (
	StringInt Kind = iota
	StringEmbedded
	StringRaw
)

var kinds = [...]struct{ typeName, encoding string }{
	StringInt:      {"string", "int"},
	StringEmbedded: {"string", "embstr"},
	StringRaw:      {"string", "raw"},
}

// Type returns the name that TYPE gives.
func (k Kind) Type() string { return kinds[k].typeName }

// Encoding returns the name that OBJECT ENCODING gives.
func (k Kind) Encoding() string { return kinds[k].encoding }

// Head is what a key holds.
type Head struct {
	Kind     Kind
	ExpireAt int64 // Unix milliseconds; 0: never
	Value    []byte
}

func (h *Head) expired(now int64) bool { return h.ExpireAt != 0 && now > h.ExpireAt }

func headOfRecord(r *memtier.Record) Head { return Head{Kind(r.Kind), r.ExpireAt, r.Value} }

func headOfDisk(h disktier.Head) Head { return Head{Kind(h.Kind), h.ExpireAt, h.Value} }

func (h *Head) record(key []byte) memtier.Record {
	return memtier.Record{Key: key, Value: h.Value, ExpireAt: h.ExpireAt, Kind: uint8(h.Kind)}
}

func (h *Head) onDisk() disktier.Head {
	return disktier.Head{Kind: uint8(h.Kind), ExpireAt: h.ExpireAt, Value: h.Value}
}
