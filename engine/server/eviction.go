package server

import (
	"cmp"
	"slices"

	"terrace/engine/command"
	"terrace/engine/config"
)

const (
	// connOverhead is about what an idle connection takes.
	connOverhead = 3 << 10
	// minClientMemory keeps a tiny maxmemory-clients from locking everyone out.
	minClientMemory = 128 << 10
)

// memory is what maxmemory-clients counts against the connection. Like the output
// limits, it takes in the unsent output that waits on disk. Any goroutine may call it.
func (c *conn) memory() int64 {
	c.mu.Lock()
	buffers := c.status.inputCap + c.status.outputCap
	c.mu.Unlock()
	return connOverhead + int64(buffers) + c.backlog() + c.transactionMemory.Load() + c.topics.memory.Load()
}

// evictClients closes the largest clients until the rest fit maxmemory-clients.
func (s *Server) evictClients(conns []*conn, cfg *config.Config) {
	limit := cfg.MaxMemoryClients.Of(cfg.MaxMemory)
	if limit == 0 {
		return
	}
	type user struct {
		*conn
		bytes int64
	}
	excess := -max(limit, minClientMemory)
	for _, c := range conns {
		excess += c.evictableMemory()
	}
	if excess <= 0 {
		return
	}
	users := make([]user, len(conns))
	for i, c := range conns {
		users[i] = user{c, c.evictableMemory()}
	}
	slices.SortFunc(users, func(a, b user) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, u := range users {
		if excess <= 0 || u.bytes == 0 {
			return
		}
		excess -= u.bytes
		s.logger.Warn("Evicting a client to keep within maxmemory-clients", "client", u.addr(), "memory", u.bytes)
		s.count(&s.stats.evictedClients)
		u.kill()
	}
}

func (c *conn) evictableMemory() int64 {
	if c.noEvict.Load() || c.killed.Load() {
		return 0
	}
	return c.memory()
}

// CLIENT NO-EVICT <ON|OFF>
func clientNoEvict(call *command.Call) error {
	mode := keyword(call.Args[2])
	if mode != "on" && mode != "off" {
		return command.ErrSyntax
	}
	connOf(call).noEvict.Store(mode == "on")
	call.Reply.OK()
	return nil
}
