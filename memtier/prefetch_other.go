//go:build !amd64 && !arm64

package memtier

func prefetch(uintptr) {}
