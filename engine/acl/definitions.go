package acl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"terrace/engine/config"
)

// Load replaces all users by those that lines define, or changes nothing. Its error names
// the place of the first line that is wrong.
func (r *Registry) Load(lines []config.UserLine, cfg *config.Config) error {
	users, err := r.define(lines, cfg)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.accounts {
		if users[name] == nil {
			r.remove(name)
		}
	}
	for _, u := range users {
		r.store(u)
	}
	return nil
}

// Differences returns the lines to write so that loading gives the present users, in
// order of name. One without rules stands for a user whose line must go.
func (r *Registry) Differences(lines []config.UserLine, cfg *config.Config) (changes []config.UserLine, err error) {
	defined, err := r.define(lines, cfg)
	if err != nil {
		return nil, err
	}
	for _, u := range r.Users() {
		rules := r.guarded(u, cfg).Rules()
		if written := defined[u.name]; written == nil || !slices.Equal(written.Rules(), rules) {
			changes = append(changes, config.UserLine{Name: u.name, Rules: rules})
		}
		delete(defined, u.name)
	}
	for name := range defined {
		changes = append(changes, config.UserLine{Name: name})
	}
	slices.SortFunc(changes, func(a, b config.UserLine) int { return strings.Compare(a.Name, b.Name) })
	return changes, nil
}

func (r *Registry) define(lines []config.UserLine, cfg *config.Config) (map[string]*User, error) {
	e := editor{r.catalog, cfg.AllChannels()}
	users := make(map[string]*User)
	for _, line := range lines {
		u, err := e.edit(e.newUser(line.Name), line.Rules)
		if err == nil && users[line.Name] != nil {
			err = errDuplicateUser
		}
		if err != nil {
			return nil, inLine(line, err)
		}
		users[line.Name] = u
	}
	if users[DefaultName] == nil {
		users[DefaultName] = r.newDefaultUser()
	}
	users[DefaultName] = r.guarded(users[DefaultName], cfg)
	return users, nil
}

// guarded gives requirepass to a default user who would be open. Redis lets the
// user's line win, and so drops a password that its operator has asked for.
func (r *Registry) guarded(u *User, cfg *config.Config) *User {
	if u.name == DefaultName && u.noPassword {
		return r.withPassword(u, cfg.RequirePass)
	}
	return u
}

// inLine words an error for the server's log. It quotes only a rule about commands,
// since any other may be a password that lacks its ">".
func inLine(line config.UserLine, err error) error {
	refused, ok := errors.AsType[*ruleError](err)
	switch {
	case !ok:
		return fmt.Errorf("%s: %w", line.Where, err)
	case errors.Is(refused.err, errUnknownName):
		return fmt.Errorf("%s: Error in applying operation '%s': %w", line.Where, withoutPassword(refused.rule), refused.err)
	}
	return fmt.Errorf("%s: %w", line.Where, refused.err)
}
