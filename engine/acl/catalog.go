package acl

import (
	"slices"
	"strings"

	"terrace/engine/command"
)

// absentCommands are Redis's, and are missing here in whole or in part. A rule may name
// one, so that users can be brought over as they are.
const absentCommands = `asking bgrewriteaof bgsave cluster failover lastsave lolwut migrate module pfdebug pfselftest
	psync readonly readwrite replconf replicaof restore-asking role save slaveof sync`

// A catalog finds commands by the names that rules use. Those are the real ones,
// whatever rename-command does.
type catalog struct {
	byName     map[string]*command.Command
	byCategory map[string][]*command.Command
	channels   []command.ChannelUse // by Index
}

func newCatalog(rows []*command.Command) *catalog {
	c := &catalog{
		byName:     make(map[string]*command.Command),
		byCategory: make(map[string][]*command.Command),
		channels:   make([]command.ChannelUse, len(rows)),
	}
	for _, name := range command.Categories() {
		c.byCategory[name] = nil
	}
	for _, cmd := range rows {
		c.byName[cmd.Name], c.channels[cmd.Index] = cmd, cmd.ChannelUse()
		for _, name := range cmd.Categories() {
			c.byCategory[name] = append(c.byCategory[name], cmd)
		}
	}
	return c
}

// named returns the commands that a rule's name stands for: a category, a command
// or a subcommand.
func (c *catalog) named(name string) (commands []*command.Command, found bool) {
	if category, ok := strings.CutPrefix(name, "@"); ok {
		commands, found = c.byCategory[category]
		return commands, found
	}
	if cmd := c.byName[name]; cmd != nil {
		return []*command.Command{cmd}, true
	}
	word, _, _ := strings.Cut(name, "|")
	return nil, slices.Contains(strings.Fields(absentCommands), word)
}
