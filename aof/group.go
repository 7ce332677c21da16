package aof

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// group lets one of the goroutines that need a piece of I/O do it for all.
type group struct {
	done atomic.Uint64 // the I/O has covered every ticket up to this one

	mu       sync.Mutex
	busy     bool
	finished sync.Cond
}

// unlockOnly makes Cond.Wait return without the mutex. Most waiters wake only
// to read done, and would otherwise queue for the mutex to do so.
type unlockOnly struct{ mu *sync.Mutex }

func (u unlockOnly) Lock()   {}
func (u unlockOnly) Unlock() { u.mu.Unlock() }

func (g *group) init() { g.finished.L = unlockOnly{&g.mu} }

// reach returns once done covers ticket, or with the error of its own attempt.
// A call of work that succeeds must cover the ticket.
func (g *group) reach(ticket uint64, work func() error) error {
	for g.done.Load() < ticket {
		g.mu.Lock()
		if g.busy {
			g.finished.Wait()
			continue
		}
		if g.done.Load() >= ticket {
			g.mu.Unlock()
			break
		}
		g.busy = true
		g.mu.Unlock()

		runtime.Gosched() // lets runnable connections add their commands first
		err := work()

		g.mu.Lock()
		g.busy = false
		g.mu.Unlock()
		g.finished.Broadcast()

		if g.done.Load() < ticket {
			if err == nil {
				panic("aof: Wait for a ticket that was never issued")
			}
			return err
		}
	}
	return nil
}
