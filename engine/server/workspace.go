package server

import (
	"slices"

	"terrace/engine/bulk"
)

const (
	minInput       = 16 << 10
	streamingInput = 64 << 10  // what the input buffer grows to when reads keep filling it
	maxKeptBuffer  = 256 << 10 // a larger buffer is dropped after use
	maxKeptArgs    = 4096
)

// A workspace is the memory that a connection needs only while it has input in
// hand. Passing it on through a pool keeps idle connections small, and the
// buffers of busy ones in the processor's cache.
type workspace struct {
	buffers  *bulk.Pool // for input beyond maxKeptBuffer
	in       []byte     // read and not yet run; starts at a request
	parsed   int        // how much of in has been taken as requests
	out      []byte     // lent to the connection's Reply
	args     [][]byte   // the arguments of requests, end to end
	requests [][][]byte // parsed and not yet run
}

func newWorkspace(buffers *bulk.Pool) *workspace {
	return &workspace{buffers: buffers, in: make([]byte, 0, minInput)}
}

// room returns the free end of the input buffer, which is never empty. want is
// the length that the unfinished request claims; it can only slow the growth,
// so a client gets no more memory than twice what it has sent.
func (w *workspace) room(want int) []byte {
	if used := len(w.in); used == cap(w.in) {
		size := 2 * used
		// Fitting the buffer to each of many small arguments would take quadratic time.
		if want > used+used/4 {
			size = min(size, want+minInput)
		}
		w.moveInput(w.in, size)
	}
	return w.in[len(w.in):cap(w.in)]
}

// consume drops the first n bytes of the input, which have been run.
func (w *workspace) consume(n, want int) {
	if w.parsed = 0; n == 0 {
		return
	}
	rest, size := w.in[n:], cap(w.in)
	switch {
	case size > maxKeptBuffer && max(len(rest), want) < size/4:
		w.moveInput(rest, len(rest)+minInput)
	case size < streamingInput && len(w.in) == size:
		w.moveInput(rest, 2*size)
	default:
		w.in = w.in[:copy(w.in, rest)]
	}
	if cap(w.args) > maxKeptArgs {
		w.args, w.requests = nil, nil
	}
}

func (w *workspace) moveInput(pending []byte, size int) {
	old := w.in
	if size > maxKeptBuffer {
		w.in = w.buffers.Get(size)
	} else {
		w.in = make([]byte, 0, size)
	}
	for piece := range slices.Chunk(pending, maxKeptBuffer) {
		if w.in = append(w.in, piece...); len(piece) == maxKeptBuffer {
			w.buffers.Pause()
		}
	}
	if cap(old) > maxKeptBuffer {
		w.buffers.Put(old)
	}
	// Old arguments would keep the old buffer alive.
	clear(w.args[:cap(w.args)])
	clear(w.requests[:cap(w.requests)])
}
