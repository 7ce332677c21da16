package server

import (
	"terrace/engine/command"
	"terrace/engine/script"
)

func (s *Server) newScriptRunner() *script.Runner {
	return script.New(script.Options{
		Config: s.config, Logger: s.logger, Version: Version, RedisVersion: redisVersion,
		Busy: func() bool { return s.table.Busy() },
		Permitted: func(call *command.Call, cmd *command.Command, args [][]byte) bool {
			return connOf(call).permitted(cmd, args) == nil
		},
	})
}

// scriptMemory is a part of INFO's memory section.
func (r *report) scriptMemory() {
	s := r.server.scripts.Stats()
	r.size("used_memory_lua", s.ScriptVMBytes)
	r.field("used_memory_vm_eval", s.ScriptVMBytes)
	r.field("used_memory_scripts_eval", s.ScriptBytes)
	r.field("number_of_cached_scripts", s.Scripts)
	r.field("number_of_functions", s.Functions)
	r.field("number_of_libraries", s.Libraries)
	r.field("used_memory_vm_functions", s.LibraryVMBytes)
	r.size("used_memory_vm_total", s.ScriptVMBytes+s.LibraryVMBytes)
	r.field("used_memory_functions", s.LibraryBytes)
	r.size("used_memory_scripts", s.ScriptBytes+s.LibraryBytes)
}
