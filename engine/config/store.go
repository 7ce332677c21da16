package config

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"terrace/codec"
)

// Store holds one server's settings.
type Store struct {
	workDir    string
	file       string
	renames    [][2]string
	users      []UserLine
	inert      []string
	autoMemory int64

	mu      sync.Mutex // orders Set and Rewrite
	current atomic.Pointer[snapshot]
	loadTLS func(*Config) error
}

type snapshot struct {
	values values
	config Config
}

// Load reads a command line as redis-server takes it: [config-file] [--name
// value ...]. A "-" first or last reads standard input after the file. Flags
// have the last word.
func Load(args []string) (*Store, error) {
	workDir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("can't find the working directory: %w", err)
	}
	return load(workDir, os.Stdin, args)
}

func load(workDir string, stdin io.Reader, args []string) (*Store, error) {
	parsed, err := parseArguments(args)
	if err != nil {
		return nil, err
	}
	l := newLoader(workDir)
	file := absolute(workDir, parsed.file)
	if file != "" {
		if err := l.loadFile(file); err != nil {
			return nil, err
		}
	}
	if parsed.stdin {
		if err := l.loadStream("standard input", stdin); err != nil {
			return nil, err
		}
	}
	for _, flag := range parsed.flags {
		if err := l.apply(flag); err != nil {
			return nil, flag.fail(err)
		}
	}
	if err := l.checkEnforced(); err != nil {
		return nil, err
	}
	s := &Store{workDir: workDir, file: file, renames: l.renames, users: l.users, inert: l.inert(), autoMemory: automaticMemory()}
	s.current.Store(s.snapshotOf(l.values))
	return s, nil
}

func (s *Store) snapshotOf(v values) *snapshot {
	next := &snapshot{values: v, config: Config{File: s.file, Renames: s.renames, Users: s.users}}
	c := &next.config
	for _, row := range effective {
		assign(row.field(c), v.of(row))
	}
	c.Dir = absolute(s.workDir, c.Dir)
	for _, path := range []*string{&c.UnixSocket, &c.PidFile, &c.LogFile, &c.ACLFile,
		&c.TLS.CertFile, &c.TLS.KeyFile, &c.TLS.CACertFile, &c.TLS.CACertDir} {
		*path = v.path(s.workDir, *path)
	}
	if c.MaxMemory == 0 {
		c.MaxMemory = s.autoMemory
	}
	return next
}

// Current returns the settings in force.
func (s *Store) Current() *Config { return &s.current.Load().config }

// Inert returns the names of the settings that Load was given and that have no effect.
func (s *Store) Inert() []string { return slices.Clone(s.inert) }

// Get answers CONFIG GET with names and values. As in Redis, an alias matches
// in its own right, and a name given in full is returned as it was spelled.
func (s *Store) Get(patterns ...string) [][2]string {
	now := s.current.Load()
	var found [][2]string
	seen := make(map[string]bool)
	add := func(name string) {
		key := strings.ToLower(name)
		row := byName[key]
		if row == nil || seen[key] {
			return
		}
		seen[key] = true
		value := now.values.of(row)
		if row.resolved != nil {
			value = row.resolved(&now.config)
		}
		found = append(found, [2]string{name, value})
	}
	for _, pattern := range patterns {
		if !strings.ContainsAny(pattern, "*?[") {
			add(pattern)
			continue
		}
		glob := []byte(pattern)
		for _, row := range settings {
			for _, name := range row.names() {
				if !row.is(hidden) && codec.Match(glob, []byte(name), true) {
					add(name)
				}
			}
		}
	}
	return found
}

// Set answers CONFIG SET: it changes every setting named in pairs, or none. Its
// errors are Redis's, without "ERR ". On success it passes the new settings to
// apply, if that is not nil, before any other change can happen; apply must
// not call Set or Rewrite.
func (s *Store) Set(pairs [][2]string, apply func(*Config)) error { return s.set(pairs, false, apply) }

// SetProtected is Set for a client that may change protected settings too.
func (s *Store) SetProtected(pairs [][2]string, apply func(*Config)) error {
	return s.set(pairs, true, apply)
}

func (s *Store) set(pairs [][2]string, trusted bool, apply func(*Config)) error {
	// Redis reports a bad name before any bad value.
	var names []string
	for _, pair := range pairs {
		name := strings.ToLower(pair[0])
		switch row := byName[name]; {
		case row == nil:
			return redisError("Unknown option or number of arguments for CONFIG SET - '" + pair[0] + "'")
		case row.is(fixed):
			return setFailed(pair[0], "can't set immutable config")
		case row.is(protected) && !trusted:
			return setFailed(pair[0], "can't set protected config")
		case slices.Contains(names, name):
			return setFailed(pair[0], "duplicate parameter")
		}
		names = append(names, name)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	next := maps.Clone(s.current.Load().values)
	for i, name := range names {
		row := byName[name]
		value, err := row.kind.update(next.of(row), pairs[i][1])
		if err != nil {
			return setFailed(name, err.Error())
		}
		if row.lacks(value) {
			return setFailed(name, row.missing)
		}
		if name == "dir" {
			if absolute(s.Current().Dir, value) != s.Current().Dir {
				return setFailed(name, "an open store cannot move: stop the server, move the folder, and start with the new dir")
			}
			continue
		}
		next[row] = value
	}
	changed := s.snapshotOf(next)
	if err := s.reloadTLS(names, &changed.config); err != nil {
		return err
	}
	s.current.Store(changed)
	if apply != nil {
		apply(s.Current())
	}
	return nil
}

func setFailed(name, reason string) error {
	return fmt.Errorf("CONFIG SET failed (possibly related to argument '%s') - %s", name, reason)
}

// Describe tells whether a setting exists, and whether its value is a secret.
func Describe(name string) (known, isSecret bool) {
	row := byName[strings.ToLower(name)]
	return row != nil, row != nil && row.is(secret)
}
