package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// UserLine defines a user. This package knows where such lines stand, and package
// acl what they mean.
type UserLine struct {
	Where string // the file and line
	Name  string
	Rules []string
}

// UserChanges is given a config file's user lines, and returns those to write so that
// it defines the present users. One without rules is to be removed.
type UserChanges func([]UserLine) ([]UserLine, error)

// AllChannels reports whether a new user may use every channel.
func (c *Config) AllChannels() bool { return c.ACLPubSubDefault == "allchannels" }

func (l *loader) addUser(d directive) error {
	if len(d.args) == 0 {
		return d.wrongArguments()
	}
	// A flag replaces a line, which CONFIG REWRITE may have made from that very flag.
	if d.where == commandLine {
		l.users = slices.DeleteFunc(l.users, func(u UserLine) bool { return u.Name == d.args[0] && u.Where != commandLine })
	}
	l.users = append(l.users, UserLine{d.where, d.args[0], d.args[1:]})
	return nil
}

func (l *loader) checkUserSource() error {
	if len(l.users) > 0 && l.values.of(byName["aclfile"]) != "" {
		return fmt.Errorf("%s: users cannot be defined both here and in an aclfile: remove this line, or move it there", l.users[0].Where)
	}
	return nil
}

// updateUsers edits the draft's user lines where they stand.
func (d *draft) updateUsers(loaded []UserLine, differences UserChanges) error {
	changes, err := differences(loaded)
	if err != nil || len(changes) == 0 {
		return err
	}
	pending := make(map[string]string)
	for _, u := range changes {
		if pending[u.Name] = ""; u.Rules != nil {
			pending[u.Name] = "user " + quote(u.Name) + " " + quoteAll(u.Rules) + d.newline
		}
	}
	for i, line := range d.lines {
		parsed, err := parseLine(d.path, line)
		if err != nil || parsed.name != "user" {
			continue
		}
		if text, changed := pending[parsed.args[0]]; changed {
			d.lines[i] = text
			delete(pending, parsed.args[0])
		}
	}
	d.lines = slices.DeleteFunc(d.lines, func(line string) bool { return line == "" })
	for _, u := range loaded {
		if _, unwritten := pending[u.Name]; unwritten {
			return fmt.Errorf("%s: the user %q has changed, and included files are never edited: move the line to %s", u.Where, u.Name, d.path)
		}
	}
	if len(pending) > 0 {
		d.prepareEnd()
	}
	for _, u := range changes {
		if text := pending[u.Name]; text != "" {
			d.lines = append(d.lines, text)
		}
	}
	return nil
}

// ReadUsers reads an ACL file. As in Redis, it has no quoting.
func ReadUsers(path string) (users []UserLine, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("can't read the ACL file: %w", err)
	}
	defer file.Close()
	lines, err := readLines(file)
	if err != nil {
		return nil, fmt.Errorf("can't read %s: %w", path, err)
	}
	for i, line := range lines {
		where := fmt.Sprintf("%s:%d", path, i+1)
		switch words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) }); {
		case len(words) == 0 || words[0][0] == '#':
		case len(words) < 2 || words[0] != "user":
			return nil, errors.New(where + " should start with user keyword followed by the username")
		default:
			users = append(users, UserLine{where, words[1], words[2:]})
		}
	}
	return users, nil
}

// WriteUsers replaces an ACL file by a private one that holds text.
func WriteUsers(path, text string) error {
	if len(text) > maxFileSize {
		return fmt.Errorf("%s would be larger than %d MiB, and could not be read", path, maxFileSize>>20)
	}
	path, info, err := locate(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return replaceFile(path, text, privateMode, info)
}
