package acl

import (
	"fmt"
	"slices"
	"strings"

	"terrace/engine/command"
)

// Reason is why something was refused. If several selectors refuse a command, the
// greatest reason is reported.
type Reason uint8

// The zero Reason means that nothing was refused.
const (
	Allowed Reason = iota
	DeniedCommand
	DeniedKey
	DeniedChannel
	DeniedAuth
)

// String returns the reason's name in ACL LOG.
func (r Reason) String() string {
	return [...]string{"allowed", "command", "key", "channel", "auth"}[r]
}

// Verdict is the result of a check.
type Verdict struct {
	Reason Reason
	Object []byte // the key or channel, one of the arguments

	position int // of that among the keys or channels
}

// Check tells whether the user may run a request, which has the row's arity. It uses
// scratch for keys that are not adjacent.
func (u *User) Check(cmd *command.Command, args [][]byte, scratch *[][]byte) (worst Verdict) {
	for _, s := range u.selectors {
		v := s.check(cmd, args, scratch)
		if v.Reason == Allowed {
			return v
		}
		if v.Reason > worst.Reason || v.Reason == worst.Reason && v.position > worst.position {
			worst = v
		}
	}
	return worst
}

func (s *selector) check(cmd *command.Command, args [][]byte, scratch *[][]byte) Verdict {
	if !s.allowed[cmd.Index] && cmd.Flags&command.NoAuth == 0 && !s.allowsFirstArg(cmd, args) {
		return Verdict{Reason: DeniedCommand}
	}
	if !s.keys.all {
		keys, uses := cmd.KeysOf(args, scratch)
		var needed rights
		for i, key := range keys {
			// The last use stands for all the remaining keys.
			if uses != "" {
				var use string
				use, uses, _ = strings.Cut(uses, ",")
				needed = rightsFor(use)
			}
			if !s.keys.matches(key, needed) {
				return Verdict{DeniedKey, key, i}
			}
		}
	}
	use := s.catalog.channels[cmd.Index]
	for i, channel := range use.Of(args) {
		if !s.allowsChannel(channel, use == command.SubscribesToPatterns) {
			return Verdict{DeniedChannel, channel, i}
		}
	}
	return Verdict{}
}

func (s *selector) allowsFirstArg(cmd *command.Command, args [][]byte) bool {
	allowed := s.firstArgs[cmd.Index]
	return allowed != nil && len(args) > 1 && allowed[lowerASCII(string(args[1]))]
}

func (s *selector) allowsChannel(channel []byte, isPattern bool) bool {
	if isPattern {
		return s.channels.holds(channel, read)
	}
	return s.channels.matches(channel, read)
}

// ReadsAnyKey reports whether one selector allows both the request and the reading of
// every key, as SORT needs for keys that it does not name.
func (u *User) ReadsAnyKey(cmd *command.Command, args [][]byte, scratch *[][]byte) bool {
	return slices.ContainsFunc(u.selectors, func(s *selector) bool {
		return s.keys.holds([]byte("*"), read) && s.check(cmd, args, scratch).Reason == Allowed
	})
}

// MayHear reports whether the user may stay subscribed to a channel or a pattern.
func (u *User) MayHear(channel []byte, isPattern bool) bool {
	return slices.ContainsFunc(u.selectors, func(s *selector) bool { return s.allowsChannel(channel, isPattern) })
}

// Explain words a refusal. The key or channel is named only if verbose is set.
func (v Verdict) Explain(u *User, cmd *command.Command, verbose bool) string {
	switch {
	case v.Reason == DeniedCommand:
		return fmt.Sprintf("User %s has no permissions to run the '%s' command", u.name, cmd.Name)
	case verbose:
		return fmt.Sprintf("User %s has no permissions to access the '%s' %v", u.name, v.Object, v.Reason)
	}
	return "No permissions to access a " + v.Reason.String()
}
