// Package memtier holds the hot records, in memory that the garbage collector
// neither scans nor counts, and chooses which of them to demote.
//
// A Pool hands out blocks of mapped memory under one limit. A Shard owns a range
// of key hashes and packs its records into blocks. An Index orders one
// database's records in one shard by hash.
//
// A record is clean (the disk has the same), dirty (changed since the last
// Freeze) or frozen (dirty at the last Freeze, and not yet on disk). Only clean
// records are demoted. A frozen record that is changed stays behind as a shadow,
// seen by walks alone, until Clean.
//
// A Pool is safe for concurrent use. The caller serialises all use of a Shard
// and its indexes, except Index.PrefetchSlot. Bytes that an Entry shows belong to
// the shard. They stay valid until that key changes or the shard is trimmed,
// tidied, cleaned or emptied; the Entry itself only until the index changes.
package memtier
