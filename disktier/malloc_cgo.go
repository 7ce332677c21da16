//go:build cgo

package disktier

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void tune(void) {
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 256 << 10);
}
static void trim(void) { malloc_trim(0); }
#else
static void tune(void) {}
static void trim(void) {}
#endif
*/
import "C"

// TuneAllocator sets up the process's C allocator, which holds Pebble's buffers.
// Goroutines move between threads, and by default each thread's arena would keep
// the most that it ever held.
func TuneAllocator() { C.tune() }

// ReturnFreedMemory gives the system back what Pebble no longer uses.
func ReturnFreedMemory() { C.trim() }
