// Package acl decides who may run what, by Redis's rules: it holds the users,
// parses and prints their rules, checks commands, and remembers the refusals.
//
// A User is an immutable snapshot. A connection holds an Account, which points at
// its user's latest snapshot, so a check takes no lock and a change of rules
// applies from the next command on. Registry and Log are safe for concurrent use,
// and call nothing while they hold their locks.
package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"slices"
	"strings"
)

// DefaultName is the user that a connection starts as.
const DefaultName = "default"

type passwordHash = [sha256.Size]byte

// User is a name with its passwords and permissions at one moment.
type User struct {
	unrestricted bool // the first selector allows everything
	deleted      bool

	name           string
	enabled        bool
	noPassword     bool
	skipSanitizing bool // only reported: every payload is checked
	passwords      []passwordHash
	// selectors has the user's own permissions first. Any one may allow a command.
	selectors []*selector
}

// Name returns the user's name.
func (u *User) Name() string { return u.name }

// Unrestricted reports that no command needs a Check.
func (u *User) Unrestricted() bool { return u.unrestricted }

// Deleted reports that the user no longer exists. It then has no permissions.
func (u *User) Deleted() bool { return u.deleted }

// NoPassword reports whether any password will do.
func (u *User) NoPassword() bool { return u.noPassword }

// Enabled reports whether the user may log in.
func (u *User) Enabled() bool { return u.enabled }

// Open reports whether the user can be used without logging in.
func (u *User) Open() bool { return u.noPassword && u.enabled }

// HasPassword reports whether password is one of the user's own.
func (u *User) HasPassword(password []byte) bool {
	given, matches := sha256.Sum256(password), 0
	for _, hash := range u.passwords {
		matches |= subtle.ConstantTimeCompare(given[:], hash[:])
	}
	return matches == 1
}

// Flags returns the rules that stand for the user's switches.
func (u *User) Flags() []string {
	flags := []string{either(u.enabled, "on", "off")}
	if u.noPassword {
		flags = append(flags, "nopass")
	}
	return append(flags, either(u.skipSanitizing, "skip-sanitize-payload", "sanitize-payload"))
}

// Hashes returns the SHA-256 of each password, in hexadecimal.
func (u *User) Hashes() []string {
	hashes := make([]string, len(u.passwords))
	for i, hash := range u.passwords {
		hashes[i] = hex.EncodeToString(hash[:])
	}
	return hashes
}

// Permissions describes the user's own permissions, and then each further selector.
func (u *User) Permissions() []Permissions {
	all := make([]Permissions, len(u.selectors))
	for i, s := range u.selectors {
		all[i] = s.describe()
	}
	return all
}

// Rules returns the rules that make a new user into this one.
func (u *User) Rules() []string {
	rules := u.Flags()
	for _, hash := range u.Hashes() {
		rules = append(rules, "#"+hash)
	}
	permissions := u.Permissions()
	rules = append(rules, permissions[0].rules()...)
	for _, p := range permissions[1:] {
		rules = append(rules, "("+strings.Join(p.rules(), " ")+")")
	}
	return rules
}

// String returns the user's line in ACL LIST and in an ACL file.
func (u *User) String() string { return "user " + u.name + " " + strings.Join(u.Rules(), " ") }

// Permissions are the rules of one selector.
type Permissions struct{ Commands, Keys, Channels []string }

func (p Permissions) rules() []string {
	// Without this word, the rules would depend on acl-pubsub-default.
	reset := []string{"resetchannels"}
	if slices.Contains(p.Channels, "&*") {
		reset = nil
	}
	return slices.Concat(p.Keys, reset, p.Channels, p.Commands)
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
