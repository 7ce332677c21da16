package disktier

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// The key families, all big-endian:
//
//	'f' number u64                         a record of freed pages
//	'h' database u32, hash u64, key        kind and flag u8, [expiry i64], value
//	'm'                                    the checkpoint's description
//	'x' database u32, expiry i64, hash u64 (empty)
//	'z' number u64                         a page
//
// Pages come last, or a compaction of the families around them would rewrite them all.
const (
	familyFreed    = 'f'
	familyHead     = 'h'
	familyMeta     = 'm'
	familyDeadline = 'x'
	familyPage     = 'z'

	databasePrefixLen = 1 + 4
	hashPrefixLen     = databasePrefixLen + 8
	deadlineKeyLen    = databasePrefixLen + 16
	numberedKeyLen    = 1 + 8

	flagExpires = 0x80
)

var (
	metaKey = []byte{familyMeta}

	errBadRecord = errors.New("malformed record in the disk tier")
)

// DatabaseID names a database's contents for as long as they last. A flush takes a new one.
type DatabaseID uint32

// Head is what is stored under a key. Kind is the caller's, and below 128.
type Head struct {
	Kind     uint8
	ExpireAt int64 // 0: never
	Value    []byte
}

// Deadline is an entry of the expiry index.
type Deadline struct {
	At   int64
	Hash uint64
}

// comparer orders keys bytewise. Filters cover a head's hash and not its key, so
// that the expiry index and the hot list can name a record by hash alone.
var comparer = func() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "terrace.v1"
	c.Split = func(key []byte) int {
		if len(key) > hashPrefixLen && key[0] == familyHead {
			return hashPrefixLen
		}
		return len(key)
	}
	c.ImmediateSuccessor = func(dst, prefix []byte) []byte {
		if len(prefix) != hashPrefixLen || prefix[0] != familyHead {
			return append(append(dst, prefix...), 0)
		}
		for prefix[len(prefix)-1] == 0xff {
			prefix = prefix[:len(prefix)-1]
		}
		dst = append(dst, prefix...)
		dst[len(dst)-1]++
		return dst
	}
	return &c
}()

func appendDatabase(dst []byte, family byte, db DatabaseID) []byte {
	return binary.BigEndian.AppendUint32(append(dst, family), uint32(db))
}

func appendNumbered(dst []byte, family byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, family), number)
}

func appendHeadKey(dst []byte, db DatabaseID, hash uint64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(appendDatabase(dst, familyHead, db), hash), key...)
}

func appendDeadlineKey(dst []byte, db DatabaseID, d Deadline) []byte {
	dst = binary.BigEndian.AppendUint64(appendDatabase(dst, familyDeadline, db), uint64(d.At))
	return binary.BigEndian.AppendUint64(dst, d.Hash)
}

func appendHead(dst []byte, h Head) []byte {
	if h.ExpireAt == 0 {
		return append(append(dst, h.Kind), h.Value...)
	}
	dst = binary.BigEndian.AppendUint64(append(dst, h.Kind|flagExpires), uint64(h.ExpireAt))
	return append(dst, h.Value...)
}

func decodeHead(value []byte) (h Head, err error) {
	if len(value) == 0 {
		return h, errBadRecord
	}
	h.Kind, h.Value = value[0]&^flagExpires, value[1:]
	if value[0]&flagExpires != 0 {
		if len(h.Value) < 8 {
			return h, errBadRecord
		}
		h.ExpireAt, h.Value = int64(binary.BigEndian.Uint64(h.Value)), h.Value[8:]
	}
	return h, nil
}

// rank is the start of a key as a number: a page's own, or a head's database and half
// of its hash. Keys of one family and different ranks sort as their ranks do.
type rank uint64

const maxRank = ^rank(0)

func rankOf(db DatabaseID, hash uint64) rank { return rank(db)<<32 | rank(hash>>32) }

// rankOfKey also takes the shortened keys of an index block.
func rankOfKey(key []byte) rank {
	if key[0] != familyHead && key[0] != familyPage {
		return maxRank
	}
	var start [8]byte
	copy(start[:], key[1:])
	return rank(binary.BigEndian.Uint64(start[:]))
}

// StoredSize returns the bytes that a key takes before compression, with its entry
// in the expiry index. Their sum over all keys compares with Shape.RawBytes.
func StoredSize(keyLen, valueLen int, expires, indexed bool) int64 {
	const trailer = 8 // Pebble's sequence number and kind
	n := hashPrefixLen + keyLen + trailer + 1 + valueLen
	if expires {
		n += 8
	}
	if indexed {
		n += deadlineKeyLen + trailer
	}
	return int64(n)
}

// familyEnd makes compactions end a table where a family ends. Otherwise the small
// tables of the description and the index would drag heads into their compactions.
func familyEnd(start []byte) (pebble.SpanPolicy, []byte, error) {
	policy := pebble.SpanPolicy{DisableValueSeparationBySuffix: true}
	if len(start) == 0 || start[0] >= familyPage {
		return policy, nil, nil
	}
	return policy, []byte{max(start[0], familyFreed) + 1}, nil
}
