package server

import (
	"slices"
	"time"

	"terrace/engine"
	"terrace/engine/config"
)

const (
	housekeepingInterval = 100 * time.Millisecond
	rateSamples          = 16 // the span of INFO's instantaneous figures, in intervals

	roundsPerMemorySample = 10
)

// watch is what housekeeping remembers of a connection. conn.mu guards it.
// Deriving the times here spares every request a look at the clock.
type watch struct {
	progress      int64 // the bytes moved, as of the last round
	lastActive    time.Time
	overSoftSince time.Time // zero while under the soft output limit
}

func (s *Server) keepHouse() {
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	var conns []*conn
	for round := 1; ; round++ {
		select {
		case <-s.stopping:
			return
		case <-ticker.C:
		}
		now, cfg := s.now(), s.config.Current()
		conns = s.sample(now, conns[:0])
		for _, c := range conns {
			c.inspect(now, cfg)
		}
		s.evictClients(conns, cfg)
		clear(conns)
		if round%roundsPerMemorySample == 0 {
			s.notePeak(s.engine.Stats())
		}
	}
}

func (s *Server) notePeak(e engine.Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.peakMemory = max(s.stats.peakMemory, usedMemory(e))
}

// sample notes the figures that INFO reports over time, and appends the
// connections to conns.
func (s *Server) sample(now time.Time, conns []*conn) []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := s.sumClients().traffic
	total.add(s.stats.offset)
	if len(s.stats.recent) > rateSamples {
		s.stats.recent = slices.Delete(s.stats.recent, 0, 1)
	}
	s.stats.recent = append(s.stats.recent, sample{now, total})
	for _, c := range s.conns {
		conns = append(conns, c)
	}
	return conns
}

// inspect enforces the limits that depend on time.
func (c *conn) inspect(now time.Time, cfg *config.Config) {
	limit := c.outputLimit(cfg)
	idle, overSoft := c.observe(now, limit.Soft)
	switch {
	case c.killed.Load():
	case overSoft > time.Duration(limit.SoftSeconds)*time.Second:
		c.killOverOutputLimit(limit)
	case c.blocked.Load():
		c.killIfGone()
	case cfg.Timeout > 0 && !c.subscribed() && !c.monitoring.Load() && idle > time.Duration(cfg.Timeout)*time.Second:
		c.server.logger.Debug("Closing an idle client", "client", c.addr())
		c.kill()
	case c.inHandshake() && now.Sub(c.created) > handshakeTime:
		c.server.logger.Debug("Closing a client that does not finish its TLS handshake", "client", c.addr())
		c.kill()
	case hasLobby && idle > seatTime && c.leaveSeat():
		c.wake()
	}
}

// observe returns how long the connection has been idle, and how long over the
// soft output limit. If it has just gone quiet without having read to the end
// of its input, it is woken to do so: a close may be waiting there.
func (c *conn) observe(now time.Time, softLimit int64) (idle, overSoft time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &c.watch
	if progress := c.progress(); progress != w.progress || c.running.Load() {
		w.progress, w.lastActive = progress, now
	} else if c.status.skippedRead {
		c.status.skippedRead = false
		c.wake()
	}
	if softLimit == 0 || c.backlog() < softLimit {
		w.overSoftSince = time.Time{}
	} else if w.overSoftSince.IsZero() {
		w.overSoftSince = now
	} else {
		overSoft = now.Sub(w.overSoftSince)
	}
	return now.Sub(w.lastActive), overSoft
}

// progress grows whenever bytes move. It needs c.mu.
func (c *conn) progress() int64 { return c.status.bytesIn + c.status.bytesOut + c.sent.Load() }
