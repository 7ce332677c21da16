package server

import (
	"slices"

	"terrace/engine/command"
	"terrace/engine/config"
)

func adminCommands() []command.Command {
	const (
		always = command.Loading | command.Stale
		admin  = always | command.Admin | command.NoScript
	)
	return []command.Command{
		{Name: "info", Arity: -1, Flags: always | command.Dangerous | command.Barrier, Group: "server", Run: info,
			Syntax: "[section [section ...]]", Summary: "Report the server's state and statistics."},
		{Name: "shutdown", Arity: -1, Flags: admin | command.Barrier | command.NoMulti | command.AllowBusy, Group: "server", Run: shutdown,
			Syntax: "[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]", Summary: "Stop the server. The data is always kept."},
		{Name: "config", Arity: -2, Group: "server", Summary: "Read and change settings.",
			Subcommands: []command.Command{
				{Name: "get", Arity: -3, Flags: admin, Run: configGet,
					Syntax: "pattern [pattern ...]", Summary: "Return the settings whose names match."},
				{Name: "set", Arity: -4, Flags: admin | command.Barrier, Run: configSet,
					Syntax: "name value [name value ...]", Summary: "Change all of the settings, or none."},
				{Name: "rewrite", Arity: 2, Flags: admin | command.Barrier, Run: configRewrite,
					Summary: "Write the current settings to the config file."},
				{Name: "resetstat", Arity: 2, Flags: admin | command.Barrier, Run: configResetStat,
					Summary: "Set INFO's counters to zero."},
			}},
	}
}

func monitoringCommands() []command.Command {
	return slices.Concat(slowlogCommands(), latencyCommands(), monitorCommands(), memoryCommands())
}

// SHUTDOWN [NOSAVE|SAVE] [NOW] [FORCE] [ABORT]
//
// Every write is in the log already, so the options have nothing to choose,
// except that only NOSAVE cuts a long script short.
// Success has no reply: the connection closes when the server has stopped.
func shutdown(call *command.Call) error {
	given := make(map[string]bool)
	for _, arg := range call.Args[1:] {
		switch option := keyword(arg); option {
		case "nosave", "save", "now", "force", "abort":
			given[option] = true
		default:
			return command.ErrSyntax
		}
	}
	if given["abort"] && len(given) > 1 || given["save"] && given["nosave"] {
		return command.ErrSyntax
	}
	if given["abort"] {
		return command.Error("ERR No shutdown in progress.")
	}
	c := connOf(call)
	if err := c.server.scripts.BusyError(); err != nil && !given["nosave"] {
		return err
	}
	c.server.logger.Info("Received SHUTDOWN", "client", c.addr())
	c.askedToStop, call.Closing = true, true
	c.server.doneOnce.Do(func() { close(c.server.done) })
	return nil
}

func asStrings(args [][]byte) []string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = string(arg)
	}
	return texts
}

func configGet(call *command.Call) error {
	settings := connOf(call).server.config.Get(asStrings(call.Args[2:])...)
	call.Reply.Map(len(settings))
	for _, setting := range settings {
		call.Reply.BulkString(setting[0])
		call.Reply.BulkString(setting[1])
	}
	return nil
}

func configSet(call *command.Call) error {
	if len(call.Args)%2 != 0 {
		return command.ErrSyntax
	}
	var pairs [][2]string
	for rest := asStrings(call.Args[2:]); len(rest) > 0; rest = rest[2:] {
		pairs = append(pairs, [2]string(rest))
	}
	// The server's own settings need no applying: it reads them at each use.
	c := connOf(call)
	maxClients := c.server.config.Current().MaxClients
	err := c.setSettings(pairs, func(cfg *config.Config) {
		c.server.engine.Configure(engineSettings(cfg))
		if cfg.MaxClients > maxClients {
			c.server.makeRoomForClients(cfg.MaxClients)
		}
		c.server.configureEvents(cfg)
	})
	if err != nil {
		return err
	}
	c.applySettings()
	c.server.shrinkTrackingTable(call.CanWait())
	call.Reply.OK()
	return nil
}

func configRewrite(call *command.Call) error {
	s := connOf(call).server
	if err := s.config.Rewrite(s.userChanges()); err != nil {
		return err
	}
	call.Reply.OK()
	return nil
}

func configResetStat(call *command.Call) error {
	c := connOf(call)
	c.publish(false)
	call.Session.ResetStats()
	c.server.resetStats()
	c.server.scripts.ResetStats()
	call.Reply.OK()
	return nil
}
