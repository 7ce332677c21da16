//go:build !cgo

package disktier

// TuneAllocator has nothing to do: without cgo, Pebble's buffers are on the Go heap.
func TuneAllocator() {}

// ReturnFreedMemory has nothing to do either.
func ReturnFreedMemory() {}
