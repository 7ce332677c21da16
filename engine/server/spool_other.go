//go:build !linux

package server

// discardPrefix has no portable form; the space comes back when the file is closed.
func discardPrefix(uintptr, int64) {}
