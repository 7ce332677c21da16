package acl

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// A problem is an error in Redis's words, which ignore Go's conventions.
type problem string

func (p problem) Error() string { return string(p) }

const (
	errSyntax          problem = "Syntax error"
	errUnknownName     problem = "Unknown command or category name in ACL"
	errArgOfSubcommand problem = "Allowing first-arg of a subcommand is not supported"
	errNoSuchPassword  problem = "The password you are trying to remove from the user does not exist"
	errBadHash         problem = "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters"
	errAfterAllKeys    problem = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not " +
		"have any effect. Try 'resetkeys' to start with an empty list of patterns"
	errAfterAllChannels problem = "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not " +
		"have any effect. Try 'resetchannels' to start with an empty list of channels"
	errSpaceInName   problem = "Usernames can't contain spaces or null characters"
	errEmptyName     problem = "Usernames can't be empty"
	errDuplicateUser problem = "Duplicate user found. A user can only be defined once in config files"
	errDefaultStays  problem = "The 'default' user cannot be removed"
)

// A ruleError tells which rule was refused.
type ruleError struct {
	rule string
	err  error
}

func (e *ruleError) Error() string {
	return fmt.Sprintf("Error in ACL SETUSER modifier '%s': %v", withoutPassword(e.rule), e.err)
}

// withoutPassword cuts a rule short at the first word that gives a password or a hash.
func withoutPassword(rule string) string {
	for i := range len(rule) {
		startsWord := i == 0 || rule[i-1] == '(' || isSpace(rune(rule[i-1]))
		if startsWord && strings.IndexByte("><#!", rule[i]) >= 0 {
			return rule[:i+1] + "(redacted)"
		}
	}
	return rule
}

// An editor makes users from rules.
type editor struct {
	catalog     *catalog
	allChannels bool // acl-pubsub-default
}

func (e editor) newUser(name string) *User {
	return &User{name: name, selectors: []*selector{newSelector(e.catalog, e.allChannels)}}
}

// edit returns what the rules make of a user, which itself stays as it is.
func (e editor) edit(old *User, words []string) (*User, error) {
	switch {
	case old.name == "":
		return nil, errEmptyName
	case hasSpace(old.name):
		return nil, errSpaceInName
	}
	rules, err := joinSelectors(words)
	if err != nil {
		return nil, err
	}
	u := *old
	// Rules change only the first selector, so the others can be shared.
	u.passwords, u.selectors = slices.Clone(u.passwords), slices.Clone(u.selectors)
	u.selectors[0] = u.selectors[0].clone()
	for _, rule := range rules {
		if err := e.apply(&u, rule); err != nil {
			return nil, &ruleError{rule, err}
		}
	}
	u.unrestricted = u.selectors[0].allowsEverything()
	return &u, nil
}

// joinSelectors makes one rule of the words from a "(" to the next ")".
func joinSelectors(words []string) (rules []string, err error) {
	for len(words) > 0 {
		last := 0
		if strings.HasPrefix(words[0], "(") {
			last = slices.IndexFunc(words, func(word string) bool { return strings.HasSuffix(word, ")") })
		}
		if last < 0 {
			return nil, problem("Unmatched parenthesis in acl selector starting at '" + withoutPassword(words[0]) + "'.")
		}
		rules, words = append(rules, strings.Join(words[:last+1], " ")), words[last+1:]
	}
	return rules, nil
}

func (e editor) apply(u *User, rule string) error {
	switch folded := lowerASCII(rule); {
	case rule == "":
	case folded == "on", folded == "off":
		u.enabled = folded == "on"
	case folded == "sanitize-payload", folded == "skip-sanitize-payload":
		u.skipSanitizing = folded != "sanitize-payload"
	case folded == "nopass", folded == "resetpass":
		u.noPassword, u.passwords = folded == "nopass", nil
	case folded == "clearselectors":
		u.selectors = u.selectors[:1]
	case folded == "reset":
		*u = *e.newUser(u.name)
	case rule[0] == '>', rule[0] == '<':
		return u.changePassword(sha256.Sum256([]byte(rule[1:])), rule[0] == '>')
	case rule[0] == '#', rule[0] == '!':
		hash, err := hex.DecodeString(rule[1:])
		if err != nil || len(hash) != sha256.Size || rule != folded {
			return errBadHash
		}
		return u.changePassword(passwordHash(hash), rule[0] == '#')
	case rule[0] == '(':
		return e.addSelector(u, rule[1:len(rule)-1])
	default:
		return u.selectors[0].apply(rule)
	}
	return nil
}

func (u *User) changePassword(hash passwordHash, add bool) error {
	switch i := slices.Index(u.passwords, hash); {
	case add && i < 0:
		u.noPassword, u.passwords = false, append(u.passwords, hash)
	case add:
	case i < 0:
		return errNoSuchPassword
	default:
		u.passwords = slices.Delete(u.passwords, i, i+1)
	}
	return nil
}

func (e editor) addSelector(u *User, rules string) error {
	s := newSelector(e.catalog, e.allChannels)
	for rule := range strings.FieldsFuncSeq(rules, isSpace) {
		if err := s.apply(rule); err != nil {
			return err
		}
		// Read back from a file, such a rule would end the selector.
		if strings.HasSuffix(rule, ")") {
			return errSyntax
		}
	}
	u.selectors = append(u.selectors, s)
	return nil
}

func isSpace(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' }

// hasSpace reports whether text could not be written to a file as one word.
func hasSpace(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r == 0 || isSpace(r) })
}

// lowerASCII leaves other bytes alone, which strings.ToLower does not.
func lowerASCII(text string) string {
	folded := []byte(text)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}
