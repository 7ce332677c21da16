package server

import (
	"runtime"
	"syscall"
	"time"
)

// A goroutine's stack and the dispatcher's scratch are most of what a connection costs. So
// a connection that waits for input keeps them only while it has one of a limited number of
// seats, and for a short time. The others wait in the lobby, which has one goroutine for all.
const seatTime = time.Second

func seatsFor(maxMemory int64) int64 { return max(maxMemory>>18, 128) }

// takeSeat reports whether the connection may wait for input on its own goroutine.
func (c *conn) takeSeat() bool {
	if c.seated.Load() {
		return true
	}
	s := c.server
	if s.seated.Add(1) > seatsFor(s.config.Current().MaxMemory) {
		s.seated.Add(-1)
		return !hasLobby
	}
	c.seated.Store(true)
	return true
}

// leaveSeat reports whether the connection had one. Any goroutine may call it.
func (c *conn) leaveSeat() bool {
	had := c.seated.Load() && c.seated.Swap(false)
	if had {
		c.server.seated.Add(-1)
	}
	return had
}

// park reports whether the lobby has taken the connection. If so, the goroutine must leave it alone.
func (c *conn) park() bool {
	c.call.Shrink()
	c.publish(false)
	return c.server.lobby.enter(c)
}

// paceLobby keeps a burst from giving every connection a stack at once. It only slows the
// lobby, so that a short request still gets through while the others wait for turns.
func (s *Server) paceLobby() {
	const manyWaiting, pause = 128, 10 * time.Millisecond
	runtime.Gosched()
	for waited := time.Duration(0); waited < pause && s.awaitingTurn.Load() > manyWaiting; waited += time.Millisecond {
		time.Sleep(time.Millisecond)
	}
}

// reservedDescriptors are kept from clients, for the log, the disk tier and spools.
const reservedDescriptors = 256

// makeRoomForClients raises the limit on descriptors as far as maxclients needs and the system
// allows, and notes how many clients fit. Go has raised the soft limit to the hard one already.
func (s *Server) makeRoomForClients(maxClients int) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		s.clientRoom.Store(int64(maxClients))
		return
	}
	has, needs := min(uint64(limit.Cur), 1<<40), uint64(maxClients)+reservedDescriptors //nolint:unconvert // signed on some systems
	if has < needs && syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: needs, Max: max(needs, limit.Max)}) == nil {
		has = needs
	}
	room := int64(has - min(has/2, reservedDescriptors))
	if s.clientRoom.Store(room); room < int64(maxClients) {
		s.logger.Warn("Too few file descriptors for maxclients; raise ulimit -n", "clients", room, "descriptors_needed", needs)
	}
}
