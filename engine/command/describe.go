package command

import (
	"cmp"

	"terrace/codec"
)

// writeInfo appends a command's entry of COMMAND INFO.
func (cmd *Command) writeInfo(r *codec.Reply) {
	r.Array(10)
	r.BulkString(cmd.Name)
	r.Int(int64(cmd.Arity))
	writeStatusSet(r, cmd.flagNames())
	keys := cmp.Or(cmd.shardChannels(), cmd.Keys)
	r.Int(int64(keys.First))
	r.Int(int64(keys.Last))
	r.Int(int64(keys.Step))
	categories, tips, specs := cmd.Categories(), cmd.tips(), cmd.keySpecs()
	r.Set(len(categories))
	for _, category := range categories {
		r.Status("@" + category)
	}
	r.Set(len(tips))
	for _, tip := range tips {
		r.BulkString(tip)
	}
	r.Set(len(specs))
	for _, spec := range specs {
		spec.write(r)
	}
	if len(cmd.Subcommands) == 0 {
		r.Set(0)
		return
	}
	r.Array(len(cmd.Subcommands))
	for i := range cmd.Subcommands {
		cmd.Subcommands[i].writeInfo(r)
	}
}

// flagNames has Redis's order.
func (cmd *Command) flagNames() (names []string) {
	for _, f := range []struct {
		flag Flags
		name string
	}{
		{Write, "write"}, {ReadOnly, "readonly"}, {DenyOOM, "denyoom"}, {Admin, "admin"}, {PubSub, "pubsub"},
		{NoScript, "noscript"}, {Blocking, "blocking"}, {Loading, "loading"}, {Stale, "stale"},
		{SkipMonitor, "skip_monitor"}, {SkipSlowlog, "skip_slowlog"}, {Fast, "fast"}, {NoAuth, "no_auth"},
		{Scripted, "no_mandatory_keys"}, {NoMulti, "no_multi"}, {AllowBusy, "allow_busy"},
	} {
		if cmd.Flags&f.flag != 0 {
			names = append(names, f.name)
		}
	}
	if cmd.hasMovableKeys() {
		names = append(names, "movablekeys")
	}
	return names
}

// writeDocs appends a command's name and entry of COMMAND DOCS.
func (cmd *Command) writeDocs(r *codec.Reply) {
	arguments := cmd.arguments()
	r.BulkString(cmd.Name)
	r.Map(2 + countTrue(len(arguments) > 0, len(cmd.Subcommands) > 0))
	writeField(r, "summary", cmd.Summary)
	writeField(r, "group", cmd.Group)
	writeArguments(r, arguments)
	if len(cmd.Subcommands) > 0 {
		r.BulkString("subcommands")
		r.Map(len(cmd.Subcommands))
		for i := range cmd.Subcommands {
			cmd.Subcommands[i].writeDocs(r)
		}
	}
}

// writeArguments appends the field "arguments", unless there are none.
func writeArguments(r *codec.Reply, arguments []argument) {
	if len(arguments) == 0 {
		return
	}
	r.BulkString("arguments")
	r.Array(len(arguments))
	for _, a := range arguments {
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
			r.Int(int64(a.spec))
		}
		if a.token != "" {
			writeField(r, "token", a.token)
		}
		if len(flags) > 0 {
			r.BulkString("flags")
			writeStatusSet(r, flags)
		}
		writeArguments(r, a.parts)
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
