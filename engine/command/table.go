package command

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Table finds commands by the names that clients call them.
type Table struct {
	commands []*Command
	rows     []*Command
	buckets  [256][]binding
	made     time.Time

	script  Script                    // under the gate
	run     *scriptRun                // likewise
	running atomic.Pointer[scriptRun] // that one, or one that is about to take the gate
	monitor atomic.Pointer[Monitor]
}

// A binding's name differs from its command's only after Rename.
type binding struct {
	name string
	cmd  *Command
}

// NewTable returns the commands of this package together with the extra rows.
func NewTable(extra ...[]Command) *Table {
	t := &Table{made: time.Now()}
	own := [][]Command{
		// The keyspace and the server.
		keyCommands(), expireCommands(), scanCommands(), objectCommands(), databaseCommands(), dumpCommands(),
		connectionCommands(), clusterCommands(), tierCommands(), transactionCommands(), t.introspectionCommands(),

		// Strings, and what is kept in them.
		stringCommands(), counterCommands(), lcsCommands(), bitmapCommands(), hyperLogLogCommands(), bloomCommands(),

		// Lists.
		listCommands(), listPopCommands(), sortCommands(),

		// Hashes.
		hashCommands(), hashExpireCommands(), hashOptionCommands(),

		// Sets.
		setCommands(), algebraCommands(),

		// Sorted sets.
		zsetCommands(), zsetRangeCommands(), zsetPopCommands(), geoCommands(),

		// Streams.
		streamCommands(),
	}
	for _, cmd := range joined(slices.Concat(append(own, extra...)...)) {
		cmd.complete()
		if t.find([]byte(cmd.Name)) != nil {
			panic("command: two rows are named " + cmd.Name)
		}
		t.commands = append(t.commands, &cmd)
		t.bind(cmd.Name, &cmd)
		t.number(&cmd)
	}
	return t
}

// joined gives the subcommands of a row that has nothing else to the earlier row of its name.
func joined(rows []Command) (kept []Command) {
	for _, row := range rows {
		if row.Arity != 0 {
			kept = append(kept, row)
			continue
		}
		parent := &kept[slices.IndexFunc(kept, func(other Command) bool { return other.Name == row.Name })]
		parent.Subcommands = slices.Concat(parent.Subcommands, row.Subcommands)
	}
	return kept
}

func (t *Table) number(cmd *Command) {
	cmd.Index, t.rows = len(t.rows), append(t.rows, cmd)
	for i := range cmd.Subcommands {
		t.number(&cmd.Subcommands[i])
	}
}

// Rows returns every command and subcommand, each at its Index.
func (t *Table) Rows() []*Command { return t.rows }

// Row finds a command or "command|subcommand" by its real name, or returns nil.
func (t *Table) Row(name string) *Command {
	if i := slices.IndexFunc(t.rows, func(cmd *Command) bool { return cmd.Name == name }); i >= 0 {
		return t.rows[i]
	}
	return nil
}

// Resolve finds a request's row, which is nil if there is none, and checks its arity.
func (t *Table) Resolve(args [][]byte) (*Command, error) { return t.resolve(args) }

// complete fills in what follows from a row.
func (cmd *Command) complete() {
	cmd.access = cmd.Flags.access()
	oneKey := cmd.Keys.First > 0 && cmd.Keys.First == cmd.Keys.Last && !cmd.hasMovableKeys() && cmd.needsGate == nil
	cmd.detaches = oneKey && cmd.Flags&ReadOnly != 0
	cmd.logName = []byte(strings.ToUpper(cmd.parentWord()))
	cmd.events = eventRuleOf(cmd)
	if len(cmd.Subcommands) == 0 {
		return
	}
	cmd.Subcommands = append(slices.Clip(cmd.Subcommands), Command{
		Name: "help", Arity: 2, Flags: Loading | Stale, Run: cmd.help, Summary: "Show this text.",
	})
	for i := range cmd.Subcommands {
		sub := &cmd.Subcommands[i]
		sub.Name, sub.Group = cmd.Name+"|"+sub.Name, cmd.Group
		sub.complete()
	}
}

// parentWord and ownWord split a subcommand's name. Both give a plain command's whole name.
func (cmd *Command) parentWord() string {
	word, _, _ := strings.Cut(cmd.Name, "|")
	return word
}

func (cmd *Command) ownWord() string { return cmd.Name[strings.IndexByte(cmd.Name, '|')+1:] }

func (cmd *Command) help(c *Call) error {
	c.Reply.Array(1 + 2*len(cmd.Subcommands))
	c.Reply.Status(strings.ToUpper(cmd.Name) + " <subcommand> [<arg> ...]. Subcommands are:")
	for _, sub := range cmd.Subcommands {
		c.Reply.Status(strings.TrimSpace(strings.ToUpper(sub.ownWord()) + " " + sub.Syntax))
		c.Reply.Status("    " + sub.Summary)
	}
	return nil
}

// Rename makes a command answer only to another name, or to none if that is
// empty. The log, errors and COMMAND keep the real name. It must be called
// before the table serves.
func (t *Table) Rename(from, to string) error {
	cmd := t.find([]byte(from))
	if cmd == nil {
		return fmt.Errorf("no such command in rename-command: %q", from)
	}
	if other := t.find([]byte(to)); other != nil && other != cmd {
		return fmt.Errorf("target command name already exists: %q", to)
	}
	bucket := t.bucket([]byte(from))
	*bucket = slices.DeleteFunc(*bucket, func(b binding) bool { return b.cmd == cmd })
	if to == "" {
		t.commands = slices.DeleteFunc(t.commands, func(other *Command) bool { return other == cmd })
		return nil
	}
	t.bind(to, cmd)
	return nil
}

func (t *Table) bind(name string, cmd *Command) {
	folded := []byte(name)
	for i, c := range folded {
		folded[i] = lower(c)
	}
	bucket := t.bucket(folded)
	*bucket = append(*bucket, binding{string(folded), cmd})
}

// bucket hashes three bytes and the length, without regard to case. That
// spreads command names well, and is cheaper than folding a copy for a map.
func (t *Table) bucket(name []byte) *[]binding {
	const caseBit = 'a' - 'A'
	first, middle, last := name[0]|caseBit, name[len(name)/2]|caseBit, name[len(name)-1]|caseBit
	return &t.buckets[first*37+middle*11+last*3+byte(len(name))]
}

func (t *Table) find(name []byte) *Command {
	if len(name) == 0 {
		return nil
	}
	for _, b := range *t.bucket(name) {
		if is(name, b.name) {
			return b.cmd
		}
	}
	return nil
}

func (cmd *Command) findSubcommand(word []byte) *Command {
	for i := range cmd.Subcommands {
		if sub := &cmd.Subcommands[i]; is(word, sub.ownWord()) {
			return sub
		}
	}
	return nil
}

// takePasswords names the commands whose arguments no error may repeat, even when the
// command is renamed or missing.
var takePasswords = []string{"auth", "hello", "acl", "config", "migrate"}

// resolve finds the row for a request and checks its arity. The row is nil if
// there is none.
func (t *Table) resolve(args [][]byte) (*Command, error) {
	cmd := t.find(args[0])
	if cmd == nil {
		if slices.ContainsFunc(takePasswords, func(name string) bool { return is(args[0], name) }) {
			args = args[:1]
		}
		return nil, unknownCommand(args)
	}
	if len(cmd.Subcommands) > 0 && len(args) > 1 {
		sub := cmd.findSubcommand(args[1])
		if sub == nil {
			return nil, unknownSubcommand(cmd, args[1])
		}
		cmd = sub
	}
	if !cmd.accepts(len(args)) || cmd.Run == nil {
		return cmd, cmd.WrongArity()
	}
	return cmd, nil
}

// inGroup puts a family's rows into one group.
func inGroup(group string, rows []Command) []Command {
	for i := range rows {
		rows[i].Group = group
	}
	return rows
}
