package engine

import "time"

// reclaimLoop compacts the whole disk tier when that is worth its cost. Pebble alone
// compacts only as new data arrives, so deleted data would stay on a quiet server.
func (e *Engine) reclaimLoop() {
	const tick, retryAfter = 200 * time.Millisecond, 10 * time.Second
	var at []byte // where an unfinished pass goes on
	for e.sleep(tick) {
		for e.running.Err() == nil && e.reclaimDue(at != nil) {
			var err error
			if at, err = e.disk.Compact(e.running, at); err != nil {
				e.sleep(retryAfter) // the disk tier has logged it
			}
			if at == nil {
				break
			}
		}
	}
}

func (e *Engine) reclaimDue(unfinished bool) bool {
	// A pass rewrites everything, so it must win, or merge, one part in this many.
	const worthwhileShare, minBytes = 8, 1 << 20
	shape, live := e.disk.Shape(), e.checkpoints.liveBytes.Load()
	if shape.UpperBytes == 0 || shape.Bytes < minBytes {
		return false
	}
	age := e.checkpoints.age()
	if e.checkpoints.frozenBytes.Load() == 0 && (e.pressure.quiet() || age > 30*time.Second) {
		return unfinished || (shape.RawBytes-live)*worthwhileShare > shape.RawBytes || shape.UpperBytes*worthwhileShare > shape.Bytes
	}
	// Under load only data that has shrunk is worth it.
	lastLevel := float64(shape.RawBytes) * float64(shape.Bytes-shape.UpperBytes) / float64(shape.Bytes)
	return lastLevel > 2*float64(live)+minBytes
}
