package command

// A Monitor hears once of each command that runs, but for the Admin and SkipMonitor ones. It is
// called under the command's locks, so commands on one key come in their true order. A script
// comes before its commands, and EXEC after its own.
type Monitor func(c *Call, cmd *Command, args [][]byte)

// SetMonitor may be called at any time, and with nil.
func (t *Table) SetMonitor(m Monitor) {
	if m == nil {
		t.monitor.Store(nil)
	} else {
		t.monitor.Store(&m)
	}
}

func (c *Call) show(s *step) {
	if m := c.table.monitor.Load(); m != nil {
		c.showTo(*m, s)
	}
}

func (c *Call) showTo(m Monitor, s *step) {
	flags := s.cmd.Flags
	// A script has SkipMonitor only because Redis shows it by another way.
	if hidden := flags&Admin != 0 || flags&(SkipMonitor|Scripted) == SkipMonitor; !hidden && !s.shown && !c.Session.Probing() {
		s.shown = true
		m(c, s.cmd, s.args)
	}
}
