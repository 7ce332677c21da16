// Package rdb reads and writes values as Redis and Valkey store them in snapshots and in the
// payloads of DUMP. It reads every version up to Redis 8.8's and Valkey 9's, and writes
// version 11, which both load, unless a hash has field deadlines.
//
// Both directions stream. A Reader holds one element, or one listpack or the like, and hands
// over a string value in parts; what a visitor is shown is valid during its visit. The input
// is not trusted: memory is taken only for bytes that have arrived, and damage is a
// FormatError. What cannot be checked in constant memory is left to the caller: that members,
// fields and names are distinct, and that each pending entry has exactly one owner.
//
// A Reader or a Writer is for one goroutine.
package rdb
