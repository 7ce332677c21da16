package main

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// scheduleAsBatch stops the server's threads from preempting others when they wake.
// A client on the same machine wakes them with each request, and would lose its
// processor before it has sent the next. New threads inherit the policy. One that the
// operator chose stays, and so does the default if the system refuses.
func scheduleAsBatch() {
	threads, _ := procfs.AllThreads(unix.Getpid())
	for _, thread := range threads {
		if attr, err := unix.SchedGetAttr(thread.PID, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
			_ = unix.SchedSetAttr(thread.PID, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: attr.Nice}, 0)
		}
	}
}
