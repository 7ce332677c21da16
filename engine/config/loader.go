package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A loader gathers directives from files and flags. The last value given wins.
type loader struct {
	workDir string
	values  values
	renames [][2]string
	given   []directive // the last directive for each setting
	users   []UserLine
	reading []os.FileInfo // the chain of includes being read
}

func newLoader(workDir string) *loader {
	return &loader{workDir: workDir, values: values{}}
}

func (l *loader) loadFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("can't read the config file: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(l.reading, func(outer os.FileInfo) bool { return os.SameFile(outer, info) }) {
		return fmt.Errorf("%s includes itself", path)
	}
	l.reading = append(l.reading, info)
	defer func() { l.reading = l.reading[:len(l.reading)-1] }()
	return l.loadStream(path, file)
}

func (l *loader) loadStream(source string, r io.Reader) error {
	lines, err := readLines(r)
	if err != nil {
		return fmt.Errorf("can't read %s: %w", source, err)
	}
	return l.loadLines(source, lines)
}

func (l *loader) loadLines(source string, lines []string) error {
	for i, line := range lines {
		d, err := parseLine(fmt.Sprintf("%s:%d", source, i+1), line)
		if err != nil {
			return err
		}
		if err := l.apply(d); err != nil {
			return d.fail(err)
		}
	}
	return nil
}

func (l *loader) apply(d directive) error {
	switch d.name {
	case "":
	case "include":
		if len(d.args) != 1 || d.args[0] == "" {
			return d.wrongArguments()
		}
		return l.include(d.args[0])
	case "rename-command":
		if len(d.args) != 2 {
			return d.wrongArguments()
		}
		l.renames = append(l.renames, [2]string(d.args))
	case "user":
		return l.addUser(d)
	case "loadmodule":
		return errors.New(noModules)
	case "sentinel":
		return errors.New(noSentinel)
	default:
		return l.set(d)
	}
	return nil
}

func (l *loader) set(d directive) error {
	s := byName[d.name]
	switch {
	case s == nil:
		return unknownName(d.name)
	case len(d.args) == 0 && s.name != "save", len(d.args) > 1 && !s.kind.list:
		return d.wrongArguments()
	}
	value, err := s.kind.update(l.values.of(s), strings.Join(d.args, " "))
	if err != nil {
		return d.withCommentHint(err)
	}
	if s.name == "dir" {
		value = absolute(l.workDir, value)
	}
	l.values[s] = value
	l.given = append(slices.DeleteFunc(l.given, func(earlier directive) bool { return byName[earlier.name] == s }), d)
	return nil
}

func (d directive) wrongArguments() error { return d.withCommentHint(errArguments) }

func (d directive) withCommentHint(err error) error {
	if slices.ContainsFunc(d.args, func(arg string) bool { return strings.HasPrefix(arg, "#") }) {
		return fmt.Errorf("%w (a comment needs a line of its own)", err)
	}
	return err
}

// include reads a file, or in order those that match a glob, of which there may be none.
func (l *loader) include(pattern string) error {
	if !strings.ContainsAny(pattern, "*?[") {
		return l.loadFile(l.values.path(l.workDir, pattern))
	}
	base := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(l.values.path(l.workDir, "."))
	paths, err := filepath.Glob(absolute(base, strings.ReplaceAll(pattern, "[!", "[^")))
	if err != nil {
		return err
	}
	for _, path := range paths {
		// As in a shell, a wildcard skips hidden files, such as an editor's backups.
		if filepath.Base(path)[0] == '.' && filepath.Base(pattern)[0] != '.' {
			continue
		}
		if err := l.loadFile(path); err != nil {
			return err
		}
	}
	return nil
}

// checkEnforced refuses what must not be ignored. It runs last, so that a flag
// can turn off what a file turns on.
func (l *loader) checkEnforced() error {
	for _, d := range l.given {
		if s := byName[d.name]; s.is(vital) && s.lacks(l.values[s]) {
			return d.fail(errors.New(s.missing))
		}
	}
	return l.checkUserSource()
}

// inert returns the names, as they were spelled, of the given settings that have no effect.
func (l *loader) inert() []string {
	var names []string
	for _, d := range l.given {
		if s := byName[d.name]; s.field == nil && !s.is(vital) {
			names = append(names, d.name)
		}
	}
	return names
}
