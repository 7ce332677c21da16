// Package codec reads and writes Redis's byte formats: requests, replies,
// quoted argument lines, integers and glob patterns.
//
// Nothing here locks, does I/O or keeps a caller's bytes. Parsed arguments are
// slices of the input, which is never modified; they live as long as it does.
package codec
