package script

import (
	"sync"
	"time"

	"terrace/engine/command"
	"terrace/engine/sandbox"
)

const (
	errBusyScript   = command.Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")
	errBusyFunction = command.Error("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.")
	errStopping     = command.Error("ERR The server is stopping")
	errKilled       = command.Error("ERR Script killed by user with SCRIPT KILL...")
	errUnkillable   = command.Error("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
		"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
)

// running is what other goroutines know of the script that holds the gate.
type running struct {
	mu     sync.Mutex
	closed bool
	run
}

type run struct {
	vm   *sandbox.VM // nil if nothing runs
	busy command.Error
	name string
	// For functions alone.
	request [][]byte
	started time.Time

	wrote, killed bool
}

// begin returns false once the server is stopping.
func (r *running) begin(next run) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.run = next
	}
	return !r.closed
}

func (r *running) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.vm.ClearStop()
	r.run = run{}
}

// setWrote fails if a kill came first: a script is either killed or writes, never both.
func (r *running) setWrote(wrote bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wrote = wrote && !r.killed
	return !r.killed
}

// busyError returns what other clients are being told, if anything. It needs r.running.mu.
func (r *Runner) busyError() command.Error {
	if r.running.vm == nil || !r.options.Busy() {
		return ""
	}
	return r.running.busy
}

// BusyError returns the reply that clients get while a script runs too long, or nil.
func (r *Runner) BusyError() error {
	r.running.mu.Lock()
	defer r.running.mu.Unlock()
	if busy := r.busyError(); busy != "" {
		return busy
	}
	return nil
}

// Close stops the running script, and lets no other start. If that one has written, the
// engine logs nothing more, so that the next start has none of its effects.
func (r *Runner) Close() {
	r.running.mu.Lock()
	defer r.running.mu.Unlock()
	r.running.closed = true
	if r.running.vm != nil {
		r.running.vm.Stop(errStopping)
	}
}

// kill is SCRIPT KILL or FUNCTION KILL: the one that the given error recommends.
func (r *Runner) kill(c *command.Call, kind command.Error) error {
	r.running.mu.Lock()
	defer r.running.mu.Unlock()
	switch busy := r.busyError(); {
	case busy == "":
		return command.Error("NOTBUSY No scripts in execution right now.")
	case r.running.wrote:
		return errUnkillable
	case busy != kind:
		return busy
	}
	r.options.Logger.Warn("Killing a script", "script", r.running.name)
	r.running.killed = true
	r.running.vm.Stop(errKilled)
	c.Reply.OK()
	return nil
}

func (r *Runner) functionStats(c *command.Call) error {
	r.running.mu.Lock()
	defer r.running.mu.Unlock()
	busy, reply := r.busyError(), &c.Reply
	if busy == errBusyScript {
		return busy
	}
	reply.Map(2)
	reply.BulkString("running_script")
	if busy == "" {
		reply.Null()
	} else {
		reply.Map(3)
		reply.BulkString("name")
		reply.BulkString(r.running.name)
		reply.BulkString("command")
		reply.Array(len(r.running.request))
		for _, arg := range r.running.request {
			reply.Bulk(arg)
		}
		reply.BulkString("duration_ms")
		reply.Int(time.Since(r.running.started).Milliseconds())
	}
	stored := r.catalog.Load()
	reply.BulkString("engines")
	reply.Map(1)
	reply.BulkString(engineName)
	reply.Map(2)
	reply.BulkString("libraries_count")
	reply.Int(int64(len(stored.libraries)))
	reply.BulkString("functions_count")
	reply.Int(int64(len(stored.functions)))
	return nil
}
