package command

import (
	"bytes"
	"slices"
	"strings"

	"terrace/codec"
)

func (t *Table) introspectionCommands() []Command {
	const flags = Loading | Stale
	return []Command{{
		Name: "command", Arity: -1, Flags: flags, Run: t.commandInfo,
		Group: "server", Summary: "Describe every command.",
		Subcommands: []Command{
			{Name: "count", Arity: 2, Flags: flags, Run: t.commandCount,
				Summary: "Count the commands."},
			{Name: "list", Arity: -2, Flags: flags, Run: t.commandList,
				Syntax: "[FILTERBY <MODULE name|ACLCAT category|PATTERN pattern>]", Summary: "Name the commands and subcommands."},
			{Name: "info", Arity: -2, Flags: flags, Run: t.commandInfo,
				Syntax: "[name [name ...]]", Summary: "Give the arity, flags and keys of the named commands, or of all."},
			{Name: "docs", Arity: -2, Flags: flags, Run: t.commandDocs,
				Syntax: "[name [name ...]]", Summary: "Give the summary and arguments of the named commands, or of all."},
			{Name: "getkeys", Arity: -3, Flags: flags, Run: t.commandGetKeys,
				Syntax: "command [arg [arg ...]]", Summary: "Pick out the keys of a command line."},
			{Name: "getkeysandflags", Arity: -3, Flags: flags, Run: t.commandGetKeysAndFlags,
				Syntax: "command [arg [arg ...]]", Summary: "Pick out the keys of a command line, and tell how each is used."},
		},
	}}
}

// named returns the commands that COMMAND INFO or DOCS asks about, with nil
// for each unknown one.
func (t *Table) named(args [][]byte) []*Command {
	if len(args) <= 2 {
		return slices.Clone(t.commands)
	}
	var commands []*Command
	for _, name := range args[2:] {
		word, subword, isSubcommand := bytes.Cut(name, []byte("|"))
		cmd := t.find(word)
		if cmd != nil && isSubcommand {
			cmd = cmd.findSubcommand(subword)
		}
		commands = append(commands, cmd)
	}
	return commands
}

func (t *Table) commandCount(c *Call) error { return c.replyCount(len(t.commands), nil) }

func (t *Table) commandList(c *Call) error {
	wanted, err := parseListFilter(c.Args[2:])
	if err != nil {
		return err
	}
	var names []string
	for _, cmd := range t.commands {
		for _, row := range append([]Command{*cmd}, cmd.Subcommands...) {
			if wanted(&row) {
				names = append(names, row.Name)
			}
		}
	}
	c.Reply.Array(len(names))
	for _, name := range names {
		c.Reply.BulkString(name)
	}
	return nil
}

func parseListFilter(args [][]byte) (func(*Command) bool, error) {
	switch {
	case len(args) == 0:
		return func(*Command) bool { return true }, nil
	case len(args) != 3 || !is(args[0], "filterby"):
		return nil, ErrSyntax
	case is(args[1], "module"):
		return func(*Command) bool { return false }, nil
	case is(args[1], "pattern"):
		return func(cmd *Command) bool { return codec.Match(args[2], []byte(cmd.Name), true) }, nil
	case is(args[1], "aclcat"):
		return func(cmd *Command) bool {
			return slices.ContainsFunc(cmd.Categories(), func(category string) bool { return is(args[2], category) })
		}, nil
	}
	return nil, ErrSyntax
}

func (t *Table) commandInfo(c *Call) error {
	commands := t.named(c.Args)
	c.Reply.Array(len(commands))
	for _, cmd := range commands {
		if cmd == nil {
			c.Reply.Null()
		} else {
			cmd.writeInfo(&c.Reply)
		}
		if err := c.stream(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) commandDocs(c *Call) error {
	commands := slices.DeleteFunc(t.named(c.Args), func(cmd *Command) bool { return cmd == nil })
	c.Reply.Map(len(commands))
	for _, cmd := range commands {
		cmd.writeDocs(&c.Reply)
		if err := c.stream(); err != nil {
			return err
		}
	}
	return nil
}

// keysOf returns the keys of a command line, and their uses as in Command.KeyUse.
func (t *Table) keysOf(line [][]byte) (keys [][]byte, use string, err error) {
	cmd, err := t.resolve(line)
	switch {
	case cmd == nil:
		return nil, "", Error("ERR Invalid command specified")
	case !cmd.hasKeys():
		return nil, "", Error("ERR The command has no key arguments")
	case err != nil:
		return nil, "", Error("ERR Invalid number of arguments specified for command")
	}
	if keys, use = cmd.KeysOf(line, &keys); len(keys) == 0 && cmd.Flags&Scripted == 0 {
		return nil, "", Error("ERR Invalid arguments specified for command")
	}
	return keys, use, nil
}

func (t *Table) commandGetKeys(c *Call) error {
	keys, _, err := t.keysOf(c.Args[2:])
	c.Reply.Array(len(keys))
	for _, key := range keys {
		c.Reply.Bulk(key)
	}
	return err
}

func (t *Table) commandGetKeysAndFlags(c *Call) error {
	keys, use, err := t.keysOf(c.Args[2:])
	uses := strings.Split(use, ",")
	c.Reply.Array(len(keys))
	for i, key := range keys {
		c.Reply.Array(2)
		c.Reply.Bulk(key)
		writeStatusSet(&c.Reply, strings.Fields(uses[min(i, len(uses)-1)]))
	}
	return err
}
