package rdb

import "fmt"

// Version is the number in a file's magic or in a payload's footer. The families share the
// numbers up to 11. Redis then went on with 12, and Valkey with 80.
type Version uint16

// The versions that matter to a writer.
const (
	Common  Version = 11 // the newest that both families read
	Redis74 Version = 12 // Redis's first with field deadlines
	Redis88 Version = 14 // Redis's newest
	Valkey9 Version = 80 // Valkey's first with field deadlines, and its newest
)

// Known reports whether a Reader understands the version.
func (v Version) Known() bool { return 1 <= v && v <= Redis88 || v == Valkey9 }

// Type is what a value is, whatever its encoding.
type Type uint8

// The types.
const (
	String Type = iota + 1
	List
	Set
	ZSet
	Hash
	Stream
	Module
)

// Encoding is the byte that says how a value is laid out.
type Encoding uint8

// The encodings.
const (
	StringPlain Encoding = iota
	ListLinked
	SetTable
	ZSetTextScores
	HashTable
	ZSetBinaryScores
	modulePreGA
	ModuleValue
	_
	HashZipmap
	ListZiplist
	SetIntset
	ZSetZiplist
	HashZiplist
	ListQuicklist
	StreamListpacks
	HashListpack
	ZSetListpack
	ListQuicklist2
	StreamListpacks2 // adds what groups need to know their lag
	SetListpack
	StreamListpacks3 // adds consumers' active times

	// These are Redis's.
	HashTimedTablePreGA
	HashTimedListpackPreGA
	HashTimedTable
	HashTimedListpack
	StreamListpacks4 // adds idempotent producers
	StreamListpacks5 // adds pending entries that no consumer has
	array

	// HashTimedValkey is Valkey's meaning of 22.
	HashTimedValkey = HashTimedTablePreGA
)

// These share their byte with the encodings.
const (
	opFunction      = 245
	opFunctionPreGA = 246
)

// UnsupportedError is for a value that may be sound, but is of a type that we lack.
type UnsupportedError struct{ What string }

func (e *UnsupportedError) Error() string { return e.What + " is not supported" }

// Common reports whether version Common has the encoding.
func (e Encoding) Common() bool { return e <= StreamListpacks3 }

// Type returns what an encoding holds in that version, or an UnsupportedError.
func (e Encoding) Type(v Version) (Type, error) {
	if v <= Common && !e.Common() || v == Valkey9 && e > HashTimedValkey {
		return 0, &UnsupportedError{fmt.Sprintf("value type %d of RDB version %d", e, v)}
	}
	switch e {
	case StringPlain:
		return String, nil
	case ListLinked, ListZiplist, ListQuicklist, ListQuicklist2:
		return List, nil
	case SetTable, SetIntset, SetListpack:
		return Set, nil
	case ZSetTextScores, ZSetBinaryScores, ZSetZiplist, ZSetListpack:
		return ZSet, nil
	case HashTable, HashZipmap, HashZiplist, HashListpack,
		HashTimedTablePreGA, HashTimedListpackPreGA, HashTimedTable, HashTimedListpack:
		return Hash, nil
	case StreamListpacks, StreamListpacks2, StreamListpacks3, StreamListpacks4, StreamListpacks5:
		return Stream, nil
	case ModuleValue:
		return Module, nil
	case modulePreGA:
		return 0, &UnsupportedError{"a module value from before Redis 4.0"}
	case array:
		return 0, &UnsupportedError{"Redis's array type"}
	}
	return 0, &UnsupportedError{fmt.Sprintf("value type %d", e)}
}

// The first byte of a length. Its top two bits choose among these forms.
const (
	length14      = 0x40
	length32      = 0x80
	length64      = 0x81
	stringInt8    = 0xc0
	stringInt16   = 0xc1
	stringInt32   = 0xc2
	stringLZF     = 0xc3
	lengthTopBits = 0xc0
)
