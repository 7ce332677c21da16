package server

import (
	"fmt"
	"slices"
	"sync"

	"terrace/codec"
	"terrace/engine/command"
)

// monitors are the connections that have sent MONITOR. Lines are made and posted under
// the lock, so all see one order, with rising times. It is taken under the engine's locks.
type monitors struct {
	mu    sync.Mutex
	conns []*conn
}

func monitorCommands() []command.Command {
	return []command.Command{{
		Name: "monitor", Arity: 1, Flags: command.Admin | command.NoScript | command.Loading | command.Stale, Group: "server", Run: monitor,
		Summary: "Receive a line for each command that the server runs, until RESET.",
	}}
}

func monitor(call *command.Call) error {
	if !call.CanWait() {
		return command.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	// As in Redis, a second MONITOR gets no reply.
	if c := connOf(call); !c.monitoring.Load() {
		c.setMonitoring(true)
		call.Reply.OK()
	}
	return nil
}

func (c *conn) setMonitoring(on bool) {
	if c.monitoring.Swap(on) == on {
		return
	}
	s, m := c.server, &c.server.monitors
	m.mu.Lock()
	defer m.mu.Unlock()
	if on {
		m.conns = append(m.conns, c)
	} else {
		m.conns = slices.DeleteFunc(m.conns, func(other *conn) bool { return other == c })
	}
	if len(m.conns) > 0 {
		s.table.SetMonitor(s.showCommand)
	} else {
		s.table.SetMonitor(nil)
	}
}

func permitMonitor(cmd *command.Command) error {
	if cmd.Flags&(command.ReadOnly|command.Write|command.MayReplicate) != 0 {
		return command.Error("ERR Replica can't interact with the keyspace")
	}
	return nil
}

// showCommand sends a line to every monitor. It waits for none.
func (s *Server) showCommand(call *command.Call, cmd *command.Command, args [][]byte) {
	var source string
	switch c := connOf(call); {
	case call.Origin() == command.FromScript:
		source = "lua"
	case c.overUnixSocket():
		source = "unix:" + c.socket.LocalAddr().String()
	default:
		source = c.addr()
	}
	s.monitors.mu.Lock()
	defer s.monitors.mu.Unlock()
	now, m := s.now(), s.courier.newMessage()
	m.Buf = fmt.Appendf(m.Buf, "+%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, call.Session.DB(), source)
	for _, arg := range redacted(cmd, args) {
		m.Buf = codec.AppendQuoted(append(m.Buf, ' '), arg)
	}
	m.Buf = append(m.Buf, '\r', '\n')
	s.courier.post(m, s.monitors.conns...)
}
