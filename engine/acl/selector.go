package acl

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"terrace/engine/command"
)

// A selector is a set of commands, with the keys and channels that they may use.
type selector struct {
	catalog *catalog

	allowed   []bool                  // by Command.Index
	firstArgs map[int]map[string]bool // with which a command that is not allowed may still run
	// The rules that made those two: +@all or -@all, and then the others by their
	// first word and what follows its "|".
	fromAll   bool
	rules     map[string]map[string]commandRule
	ruleCount int

	keys, channels patternList
}

type commandRule struct {
	order int
	text  string
}

func newSelector(c *catalog, allChannels bool) *selector {
	s := &selector{catalog: c, channels: patternList{all: allChannels}}
	s.resetCommands(false)
	return s
}

func (s *selector) clone() *selector {
	c := *s
	c.allowed, c.firstArgs, c.rules = slices.Clone(s.allowed), cloneNested(s.firstArgs), cloneNested(s.rules)
	c.keys, c.channels = s.keys.clone(), s.channels.clone()
	return &c
}

func cloneNested[K comparable, V any](outer map[K]map[string]V) map[K]map[string]V {
	c := make(map[K]map[string]V, len(outer))
	for key, inner := range outer {
		c[key] = maps.Clone(inner)
	}
	return c
}

func (s *selector) allowsEverything() bool {
	return s.keys.all && s.channels.all && !slices.Contains(s.allowed, false)
}

func (s *selector) apply(rule string) error {
	switch folded := lowerASCII(rule); {
	case folded == "allkeys", rule == "~*":
		s.keys = patternList{all: true}
	case folded == "resetkeys":
		s.keys = patternList{}
	case folded == "allchannels", rule == "&*":
		s.channels = patternList{all: true}
	case folded == "resetchannels":
		s.channels = patternList{}
	case folded == "allcommands", folded == "+@all":
		s.resetCommands(true)
	case folded == "nocommands", folded == "-@all":
		s.resetCommands(false)
	case folded == "alldbs": // Valkey writes this, and it is always so
	case rule[0] == '~', rule[0] == '%':
		return s.addKeys(rule)
	case rule[0] == '&':
		if s.channels.all {
			return errAfterAllChannels
		}
		return s.channels.add(rule[1:], readWrite)
	case rule[0] == '+', rule[0] == '-':
		return s.changeCommands(folded)
	default:
		return errSyntax
	}
	return nil
}

// addKeys takes "~pattern", or "%R~pattern" with R, W or both.
func (s *selector) addKeys(rule string) error {
	if s.keys.all {
		return errAfterAllKeys
	}
	switch prefix, glob, _ := strings.Cut(rule, "~"); lowerASCII(prefix) {
	case "", "%rw", "%wr":
		return s.keys.add(glob, readWrite)
	case "%r":
		return s.keys.add(glob, read)
	case "%w":
		return s.keys.add(glob, write)
	}
	return errSyntax
}

func (s *selector) resetCommands(allow bool) {
	s.fromAll, s.allowed = allow, slices.Repeat([]bool{allow}, len(s.catalog.channels))
	s.firstArgs, s.rules = make(map[int]map[string]bool), make(map[string]map[string]commandRule)
}

// changeCommands takes "+" or "-" and a name, in lower case.
func (s *selector) changeCommands(rule string) error {
	allow, name := rule[0] == '+', rule[1:]
	commands, found := s.catalog.named(name)
	switch {
	case found && hasSpace(name):
		return errSyntax
	case found:
	case !allow:
		return errUnknownName
	default:
		if err := s.allowFirstArg(name); err != nil {
			return err
		}
	}
	for _, cmd := range commands {
		s.set(cmd, allow)
	}

	// A rule replaces those that it makes pointless.
	word, rest, hasRest := strings.Cut(name, "|")
	if !hasRest || s.rules[word] == nil {
		s.rules[word] = make(map[string]commandRule)
	}
	s.ruleCount++
	s.rules[word][either(hasRest, "|"+rest, "")] = commandRule{s.ruleCount, rule}
	return nil
}

func (s *selector) set(cmd *command.Command, allow bool) {
	s.allowed[cmd.Index] = allow
	delete(s.firstArgs, cmd.Index)
	for i := range cmd.Subcommands {
		s.allowed[cmd.Subcommands[i].Index] = allow
	}
}

// allowFirstArg takes "command|argument", for a command without subcommands.
func (s *selector) allowFirstArg(name string) error {
	bar := strings.LastIndexByte(name, '|')
	cmd, arg := s.catalog.byName[name[:max(bar, 0)]], name[bar+1:]
	switch {
	case cmd == nil:
		return errUnknownName
	case strings.Contains(cmd.Name, "|"):
		return errArgOfSubcommand
	case arg == "" || hasSpace(arg):
		return errSyntax
	case len(cmd.Subcommands) > 0:
		return errUnknownName
	}
	if s.firstArgs[cmd.Index] == nil {
		s.firstArgs[cmd.Index] = make(map[string]bool)
	}
	s.firstArgs[cmd.Index][arg] = true
	return nil
}

func (s *selector) describe() Permissions {
	var rules []commandRule
	for _, group := range s.rules {
		rules = slices.AppendSeq(rules, maps.Values(group))
	}
	slices.SortFunc(rules, func(a, b commandRule) int { return cmp.Compare(a.order, b.order) })
	commands := []string{either(s.fromAll, "+@all", "-@all")}
	for _, rule := range rules {
		commands = append(commands, rule.text)
	}
	return Permissions{Commands: commands, Keys: s.keys.describe("~"), Channels: s.channels.describe("&")}
}
