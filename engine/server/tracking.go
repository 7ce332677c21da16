package server

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"

	"terrace/engine"
	"terrace/engine/command"
)

// trackingState is a connection's part in client-side caching.
type trackingState struct {
	// The connection changes its mode under tracker.mu, and others read it under that.
	trackingMode
	broken bool // the redirect was found gone; always under tracker.mu
	// gone is set before the connection's last reply, for those who redirect to it.
	gone atomic.Bool

	caching bool // CLIENT CACHING has been given for the next command
	// The keys that its transaction or script has changed, for the clients of BCAST.
	unsent      [][]byte
	unsentBytes int
}

type trackingMode struct {
	on, broadcast, optIn, optOut, noLoop bool
	redirect                             *conn
	prefixes                             []string // sorted
}

// redirectID is what CLIENT GETREDIR returns.
func (m *trackingMode) redirectID() int64 {
	switch {
	case !m.on:
		return -1
	case m.redirect == nil:
		return 0
	}
	return m.redirect.id
}

// trackingStatus gives any goroutine the flags and the redir of CLIENT LIST.
func (c *conn) trackingStatus() (flags string, redirect int64) {
	c.server.tracker.mu.Lock()
	defer c.server.tracker.mu.Unlock()
	t := &c.tracking
	if t.on {
		flags += "t"
	}
	if t.broken {
		flags += "R"
	}
	if t.broadcast {
		flags += "B"
	}
	return flags, t.redirectID()
}

// startTracking also changes the mode of a client that is tracking. It keeps its prefixes.
func (c *conn) startTracking(mode trackingMode) error {
	t := &c.server.tracker
	defer c.server.observe()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.prefixBytes+prefixCost(mode.prefixes) > t.maxBytes {
		return command.Error("OOM the prefixes of all tracking clients would pass 1/32 of 'maxmemory'; use fewer, or raise it.")
	}
	t.add(c, mode.prefixes)
	mode.prefixes = append(mode.prefixes, c.tracking.prefixes...)
	slices.Sort(mode.prefixes)
	c.tracking.trackingMode, c.tracking.broken, c.call.Tracking = mode, false, !mode.broadcast
	return nil
}

func (c *conn) stopTracking() {
	if !c.tracking.on {
		return
	}
	t := &c.server.tracker
	defer c.server.observe()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(c, c.tracking.prefixes)
	c.tracking.trackingMode, c.tracking.broken, c.tracking.caching, c.call.Tracking = trackingMode{}, false, false, false
}

// leaveTracking is for a connection that is ending.
func (c *conn) leaveTracking() {
	c.tracking.gone.Store(true)
	c.stopTracking()
	c.broadcastUnsent()
}

func (c *conn) trackReads(keys [][]byte) {
	if mode := &c.tracking; mode.optIn && !mode.caching || mode.optOut && mode.caching {
		return
	}
	t := &c.server.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		t.remember(c, key)
	}
}

// outdates reports whether a change of one key makes a cached reply wrong.
func outdates(change engine.Change) bool {
	return change.Kind != engine.Missed && change.Kind != engine.Amended
}

func (c *conn) invalidateChanges(call *command.Call, changes []engine.Change) {
	const maxUnsentBytes = 64 << 10
	t, own := &c.server.tracker, &c.tracking
	if t.clientCount.Load() == 0 || !slices.ContainsFunc(changes, outdates) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, change := range changes {
		if change.Kind == engine.Flushed || change.Kind == engine.Swapped {
			t.invalidateAll()
			return
		}
		if !outdates(change) {
			continue
		}
		key := change.Key
		if t.invalidate(key, c); len(t.prefixes) == 0 {
			continue
		}
		if !call.CanWait() {
			key = bytes.Clone(key)
		}
		own.unsent, own.unsentBytes = append(own.unsent, key), own.unsentBytes+len(key)+readerOverhead
		if own.unsentBytes > maxUnsentBytes {
			c.sendUnsent()
		}
	}
	if call.CanWait() {
		c.sendUnsent()
	}
}

// sendUnsent needs tracker.mu.
func (c *conn) sendUnsent() {
	const maxKeptKeys = 32
	own := &c.tracking
	if len(own.unsent) == 0 {
		return
	}
	slices.SortFunc(own.unsent, bytes.Compare)
	c.server.tracker.broadcast(slices.CompactFunc(own.unsent, bytes.Equal), c)
	clear(own.unsent)
	if own.unsent, own.unsentBytes = own.unsent[:0], 0; cap(own.unsent) > maxKeptKeys {
		own.unsent = nil
	}
}

func (c *conn) broadcastUnsent() {
	if len(c.tracking.unsent) > 0 {
		c.server.tracker.mu.Lock()
		defer c.server.tracker.mu.Unlock()
		c.sendUnsent()
	}
}

// finishTracked follows a command. For CLIENT CACHING a transaction or a script is one, and CLIENT is none.
func (c *conn) finishTracked(call *command.Call, cmd *command.Command) {
	if !call.CanWait() {
		return
	}
	c.broadcastUnsent()
	if !call.Transaction().Open && (cmd == nil || !strings.HasPrefix(cmd.Name, "client|")) {
		c.tracking.caching = false
	}
}

// hearsOf needs tracker.mu.
func (c *conn) hearsOf(writer *conn) bool { return c != writer || !c.tracking.noLoop }

// sendInvalidation names no keys if all are meant. It needs tracker.mu.
func (c *conn) sendInvalidation(keys ...[]byte) {
	to := c
	if redirect := c.tracking.redirect; redirect != nil {
		if to = redirect; to.tracking.gone.Load() || to.killed.Load() {
			c.reportBrokenRedirect()
			return
		}
	}
	resp3 := to.resp3()
	if !resp3 && (c.tracking.redirect == nil || !to.subscribed()) {
		return // it would be taken for a reply
	}
	m := c.server.courier.newMessage()
	if resp3 {
		m.Push(2)
		m.BulkString("invalidate")
	} else {
		m.Push(3)
		m.BulkString("message")
		m.BulkString("__redis__:invalidate")
	}
	if len(keys) > 0 {
		m.Array(len(keys))
	} else {
		m.RESP3 = resp3
		m.Null()
		m.RESP3 = true
	}
	for _, key := range keys {
		m.Bulk(key)
	}
	c.server.courier.post(m, to)
}

func (c *conn) reportBrokenRedirect() {
	if c.tracking.broken = true; c.resp3() {
		m := c.server.courier.newMessage()
		m.Push(2)
		m.BulkString("tracking-redir-broken")
		m.Int(c.tracking.redirect.id)
		c.server.courier.post(m, c)
	}
}
