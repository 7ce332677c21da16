// Package codec reads and writes Redis's byte formats: requests, replies,
// quoted argument lines, numbers, glob patterns, listpacks, intsets,
// HyperLogLogs and geohashes. It only reads ziplists, zipmaps and LZF.
//
// Nothing here locks, does I/O or keeps a caller's bytes. Parsed arguments are
// slices of the input, which is never modified; they live as long as it does.
// The packed types are views of the caller's bytes, and edit them in place.
package codec
