package acl

import (
	"maps"
	"slices"
	"strings"

	"terrace/codec"
)

// rights are what a pattern grants, or what a use of a key needs. A command that
// only tells whether a key exists, or its size, needs a pattern but no right.
type rights uint8

const (
	read rights = 1 << iota
	write
	readWrite = read | write
)

// rightsFor returns what one entry of Command.KeyUse needs.
func rightsFor(use string) (needed rights) {
	if strings.Contains(use, "access") {
		needed |= read
	}
	if strings.Contains(use, "update") || strings.Contains(use, "insert") || strings.Contains(use, "delete") {
		needed |= write
	}
	return needed
}

type pattern struct {
	glob   []byte
	grants rights
}

// A patternList holds distinct globs, in the order in which they were added.
type patternList struct {
	all      bool
	patterns []pattern
	position map[string]int
}

func (l patternList) clone() patternList {
	return patternList{l.all, slices.Clone(l.patterns), maps.Clone(l.position)}
}

func (l *patternList) add(glob string, grants rights) error {
	if hasSpace(glob) {
		return errSyntax
	}
	if i, found := l.position[glob]; found {
		l.patterns[i].grants |= grants
		return nil
	}
	if l.position == nil {
		l.position = make(map[string]int)
	}
	l.position[glob] = len(l.patterns)
	l.patterns = append(l.patterns, pattern{[]byte(glob), grants})
	return nil
}

// matches reports whether one pattern grants all that is needed for name.
func (l *patternList) matches(name []byte, needed rights) bool {
	return l.all || slices.ContainsFunc(l.patterns, func(p pattern) bool {
		return p.grants&needed == needed && codec.Match(p.glob, name, false)
	})
}

// holds is matches for a glob, which must be in the list letter for letter.
func (l *patternList) holds(glob []byte, needed rights) bool {
	i, found := l.position[string(glob)]
	return l.all || found && l.patterns[i].grants&needed == needed
}

func (l *patternList) describe(sign string) (rules []string) {
	if l.all {
		return []string{sign + "*"}
	}
	for _, p := range l.patterns {
		prefix := [...]string{read: "%R", write: "%W", readWrite: ""}[p.grants]
		// Read back, a plain "~*" would refuse the patterns after it.
		if prefix == "" && string(p.glob) == "*" {
			prefix = "%RW"
		}
		rules = append(rules, prefix+sign+string(p.glob))
	}
	return rules
}
