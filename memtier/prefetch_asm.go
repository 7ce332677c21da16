//go:build amd64 || arm64

package memtier

// prefetch asks the processor for the cache line at addr. It never faults.
func prefetch(addr uintptr)
