package server

import (
	"fmt"
	"slices"
	"strings"

	"terrace/engine/acl"
	"terrace/engine/command"
	"terrace/engine/config"
)

const errNoACLFile = command.Error("ERR This Redis instance is not configured to use an ACL file. You may want to specify " +
	"users via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) " +
	"in order to store users in the Redis configuration.")

// loadUsers replaces the users by those of the ACL file, or else of the config file.
func (s *Server) loadUsers(cfg *config.Config) (err error) {
	s.aclFileMu.Lock()
	defer s.aclFileMu.Unlock()
	lines := cfg.Users
	if cfg.ACLFile != "" {
		if lines, err = config.ReadUsers(cfg.ACLFile); err != nil {
			return err
		}
	}
	if err := s.users.Load(lines, cfg); err != nil {
		return err
	}
	if cfg.RequirePass != "" && !s.users.Default().User().HasPassword([]byte(cfg.RequirePass)) {
		s.logger.Warn("requirepass has no effect, because the default user's line decides its passwords; remove one of the two")
	}
	return nil
}

// ACL LOAD
func aclLoad(call *command.Call) error {
	c := connOf(call)
	cfg := c.server.config.Current()
	if cfg.ACLFile == "" {
		return errNoACLFile
	}
	if err := c.server.loadUsers(cfg); err != nil {
		return fmt.Errorf("%w. WARNING: ACL errors detected, no change to the previously active ACL rules was performed", err)
	}
	c.evictAfterChange(func(*acl.User) bool { return true })
	call.Reply.OK()
	return nil
}

// ACL SAVE
func aclSave(call *command.Call) error {
	s := connOf(call).server
	path := s.config.Current().ACLFile
	if path == "" {
		return errNoACLFile
	}
	s.aclFileMu.Lock()
	defer s.aclFileMu.Unlock()
	var text strings.Builder
	for _, u := range s.users.Users() {
		fmt.Fprintln(&text, u)
	}
	if err := config.WriteUsers(path, text.String()); err != nil {
		s.logger.Warn("Cannot save the ACL file", "error", err)
		return command.Error("ERR There was an error trying to save the ACLs. Please check the server logs for more information")
	}
	call.Reply.OK()
	return nil
}

// userChanges tells CONFIG REWRITE about the users, unless they belong in an ACL file.
func (s *Server) userChanges() config.UserChanges {
	if s.config.Current().ACLFile != "" {
		return nil
	}
	return func(lines []config.UserLine) ([]config.UserLine, error) {
		return s.users.Differences(lines, s.config.Current())
	}
}

// setSettings is Store.Set with the client's rights, and gives a new requirepass to the default user.
func (c *conn) setSettings(pairs [][2]string, apply func(*config.Config)) error {
	s := c.server
	set, before := s.config.Set, s.config.Current()
	if c.trusted(before.EnableProtected) {
		set = s.config.SetProtected
	}
	return set(pairs, func(cfg *config.Config) {
		named := slices.ContainsFunc(pairs, func(pair [2]string) bool { return keyword([]byte(pair[0])) == "requirepass" })
		// Clearing what is clear already must not remove the passwords that ACL SETUSER gave.
		if named && (cfg.RequirePass != "" || before.RequirePass != "") {
			s.users.RequirePassword(cfg.RequirePass)
		}
		apply(cfg)
	})
}
