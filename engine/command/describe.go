package command

import (
	"strings"

	"terrace/codec"
)

// writeInfo appends a command's entry of COMMAND INFO.
func (cmd *Command) writeInfo(r *codec.Reply) {
	r.Array(10)
	r.BulkString(cmd.Name)
	r.Int(int64(cmd.Arity))
	flags := cmd.Flags.names()
	if cmd.hasMovableKeys() {
		flags = append(flags, "movablekeys")
	}
	writeStatusSet(r, flags)
	r.Int(int64(cmd.Keys.First))
	r.Int(int64(cmd.Keys.Last))
	r.Int(int64(cmd.Keys.Step))
	writeStatusSet(r, cmd.categories())
	r.Set(0) // tips for cluster clients
	cmd.writeKeySpecs(r)
	if len(cmd.Subcommands) == 0 {
		r.Set(0)
		return
	}
	r.Array(len(cmd.Subcommands))
	for i := range cmd.Subcommands {
		cmd.Subcommands[i].writeInfo(r)
	}
}

func (f Flags) names() (names []string) {
	for bit, name := range []string{"write", "readonly", "denyoom", "admin", "noscript", "blocking", "loading", "stale", "fast", "no_auth",
		"no_multi", "allow_busy", "pubsub", "skip_monitor", "skip_slowlog"} {
		if f&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// categories derives the ACL categories, in Redis's order.
func (cmd *Command) categories() (names []string) {
	has := func(f Flags) bool { return cmd.Flags&f != 0 }
	sorts := strings.HasPrefix(cmd.Name, "sort")
	for _, category := range []struct {
		name    string
		applies bool
	}{
		{"@keyspace", cmd.Group == "generic" && cmd.Run != nil && !sorts || cmd.Group == "server" && has(Write|ReadOnly)},
		{"@read", has(ReadOnly)},
		{"@write", has(Write)},
		{"@set", cmd.Group == "set" || sorts},
		{"@sortedset", cmd.Group == "sorted-set" || sorts},
		{"@list", cmd.Group == "list" || sorts},
		{"@hash", cmd.Group == "hash"},
		{"@string", cmd.Group == "string"},
		{"@bitmap", cmd.Group == "bitmap"},
		{"@hyperloglog", cmd.Group == "hyperloglog"},
		{"@geo", cmd.Group == "geo"},
		{"@stream", cmd.Group == "stream" && cmd.Run != nil},
		{"@bloom", cmd.Group == "bf"},
		{"@admin", has(Admin)},
		{"@fast", has(Fast)},
		{"@slow", !has(Fast)},
		{"@blocking", has(Blocking)},
		{"@dangerous", has(Admin | Dangerous)},
		{"@connection", cmd.Group == "connection" && cmd.Run != nil || cmd.parentWord() == "command"},
	} {
		if category.applies {
			names = append(names, category.name)
		}
	}
	return names
}

func (cmd *Command) writeKeySpecs(r *codec.Reply) {
	if !cmd.hasKeys() {
		r.Set(0)
		return
	}
	uses := strings.Split(cmd.KeyUse, ",")
	r.Set(len(uses))
	for i, use := range uses {
		r.Map(3)
		r.BulkString("flags")
		writeStatusSet(r, strings.Fields(use))
		// In a spec, the last key is counted from the first, or from the end.
		first, last := cmd.Keys.First+i*cmd.Keys.Step, cmd.Keys.Last
		if i < len(uses)-1 {
			last = 0
		} else if last > 0 {
			last -= first
		}
		switch movable := cmd.hasMovableKeys() && (cmd.Keys.First == 0 || first > cmd.Keys.Last); {
		case !movable:
			writeSpec(r, "begin_search", "index", []string{"index"}, first)
			writeSpec(r, "find_keys", "range", []string{"lastkey", "keystep", "limit"}, last, cmd.Keys.Step, 0)
		case cmd.KeyCountAt > 0:
			writeSpec(r, "begin_search", "index", []string{"index"}, cmd.KeyCountAt)
			writeSpec(r, "find_keys", "keynum", []string{"keynumidx", "firstkey", "keystep"}, 0, 1, 1)
		default: // clients then ask COMMAND GETKEYS
			writeSpec(r, "begin_search", "unknown", nil)
			writeSpec(r, "find_keys", "unknown", nil)
		}
	}
}

func writeSpec(r *codec.Reply, name, kind string, fields []string, values ...int) {
	r.BulkString(name)
	r.Map(2)
	writeField(r, "type", kind)
	r.BulkString("spec")
	r.Map(len(fields))
	for i, field := range fields {
		r.BulkString(field)
		r.Int(int64(values[i]))
	}
}

// writeDocs appends a command's name and entry of COMMAND DOCS.
func (cmd *Command) writeDocs(r *codec.Reply) {
	arguments := parseSyntax(cmd.Syntax)
	r.BulkString(cmd.Name)
	r.Map(2 + countTrue(len(arguments) > 0, len(cmd.Subcommands) > 0))
	writeField(r, "summary", cmd.Summary)
	writeField(r, "group", cmd.Group)
	cmd.writeArguments(r, arguments)
	if len(cmd.Subcommands) > 0 {
		r.BulkString("subcommands")
		r.Map(len(cmd.Subcommands))
		for i := range cmd.Subcommands {
			cmd.Subcommands[i].writeDocs(r)
		}
	}
}

// writeArguments appends the field "arguments", unless there are none.
func (cmd *Command) writeArguments(r *codec.Reply, arguments []argument) {
	if len(arguments) == 0 {
		return
	}
	r.BulkString("arguments")
	r.Array(len(arguments))
	for i, a := range arguments {
		var flags []string
		if a.optional {
			flags = append(flags, "optional")
		}
		if a.multiple {
			flags = append(flags, "multiple")
		}
		isKey := a.kind == "key"
		r.Map(2 + countTrue(isKey, a.token != "", len(flags) > 0, len(a.parts) > 0))
		writeField(r, "name", a.name)
		writeField(r, "type", a.kind)
		if isKey {
			r.BulkString("key_spec_index")
			r.Int(int64(min(i, strings.Count(cmd.KeyUse, ","))))
		}
		if a.token != "" {
			writeField(r, "token", a.token)
		}
		if len(flags) > 0 {
			r.BulkString("flags")
			writeStatusSet(r, flags)
		}
		cmd.writeArguments(r, a.parts)
	}
}

func writeField(r *codec.Reply, name, value string) {
	r.BulkString(name)
	r.BulkString(value)
}

func writeStatusSet(r *codec.Reply, words []string) {
	r.Set(len(words))
	for _, word := range words {
		r.Status(word)
	}
}

func countTrue(conditions ...bool) (n int) {
	for _, condition := range conditions {
		if condition {
			n++
		}
	}
	return n
}
