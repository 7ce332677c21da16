package server

import (
	"sync/atomic"
	"time"

	"terrace/engine/acl"
	"terrace/engine/command"
)

// traffic counts a connection's work. Each connection counts for itself, so
// that requests share no counter.
type traffic struct {
	commands          int64
	reads, writes     int64
	bytesIn, bytesOut int64
}

func (t *traffic) add(u traffic) {
	t.commands += u.commands
	t.reads += u.reads
	t.writes += u.writes
	t.bytesIn += u.bytesIn
	t.bytesOut += u.bytesOut
}

func (t traffic) negated() traffic {
	return traffic{-t.commands, -t.reads, -t.writes, -t.bytesIn, -t.bytesOut}
}

// status is what other goroutines may know of a connection.
type status struct {
	traffic
	identity
	last                       *command.Command
	db                         int
	resp3                      bool
	input, inputCap, outputCap int
	parsed                     int // of input: the requests that are being run
	transaction                command.TransactionState
	tripwire                   *atomic.Bool // see engine.Session.Tripwire
	skippedRead                bool         // it waits without having heard EAGAIN
}

// identity is what a client has said about itself with CLIENT.
type identity struct {
	name, libName, libVersion string
	noTouch                   bool
}

// publish brings the status up to date. Only the connection's goroutine calls it.
func (c *conn) publish(skippedRead bool) {
	c.settleTally()
	if c.writing.Load() {
		c.writing.Store(false)
	}
	c.mu.Lock()
	s := &c.status
	s.traffic, s.skippedRead = c.traffic, skippedRead
	s.last, s.db, s.resp3 = c.call.Last, c.call.Session.DB(), c.call.Reply.RESP3
	s.input, s.inputCap, s.outputCap = len(c.leftover), cap(c.leftover), cap(c.call.Reply.Buf)
	s.parsed, s.transaction, s.tripwire = 0, c.call.Transaction(), c.call.Session.Tripwire()
	if c.work != nil {
		s.input, s.inputCap, s.parsed = len(c.work.in), cap(c.work.in), c.work.parsed
	}
	c.mu.Unlock()
}

func (c *conn) snapshot() status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

func (c *conn) setIdentity(change func(*identity)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.status.identity)
}

// serverStats holds what CONFIG RESETSTAT resets. Server.mu guards it.
type serverStats struct {
	accepted, rejected                  int64
	queryLimitCloses, outputLimitCloses int64
	spools                              int64
	denied                              [acl.DeniedAuth + 1]int64 // by reason
	evictedClients, failedHandshakes    int64
	peakMemory                          int64

	// offset turns the traffic of the open connections into the total: it holds
	// that of the closed ones, less all that came before the last reset.
	offset traffic
	recent []sample // oldest first
}

// A sample is the total traffic at one time.
type sample struct {
	at time.Time
	traffic
}

// count adds one to a field of s.stats.
func (s *Server) count(counter *int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter++
}

// clientTotals sums up the open connections.
type clientTotals struct {
	traffic
	watchers             int
	subscribers          int
	connected, blocked   int
	timed                int // of the blocked
	memory, backlog      int64
	maxInput, maxBacklog int64
}

// sumClients needs s.mu.
func (s *Server) sumClients() (sum clientTotals) {
	for _, c := range s.conns {
		status, backlog := c.snapshot(), c.backlog()
		sum.add(status.traffic)
		if c.killed.Load() {
			continue
		}
		sum.connected++
		if status.transaction.Watched > 0 {
			sum.watchers++
		}
		if c.subscribed() {
			sum.subscribers++
		}
		if c.blocked.Load() {
			if sum.blocked++; c.timed.Load() {
				sum.timed++
			}
		}
		sum.memory += int64(status.inputCap + status.outputCap)
		sum.backlog += backlog
		sum.maxInput = max(sum.maxInput, int64(status.inputCap))
		sum.maxBacklog = max(sum.maxBacklog, backlog)
	}
	return sum
}

func (s *Server) resetStats() {
	s.commands.reset()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats = serverStats{offset: s.sumClients().negated()}
}
