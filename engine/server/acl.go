package server

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"math"
	"strings"

	"terrace/codec"
	"terrace/engine/acl"
	"terrace/engine/command"
)

func aclCommands() []command.Command {
	const (
		anyone = command.NoScript | command.Loading | command.Stale
		admin  = anyone | command.Admin
		change = admin | command.Barrier
	)
	return []command.Command{{
		Name: "acl", Arity: -2, Group: "server", Summary: "Manage users and what they may do.",
		Subcommands: []command.Command{
			{Name: "whoami", Arity: 2, Flags: anyone, Run: aclWhoAmI,
				Summary: "Name this connection's user."},
			{Name: "setuser", Arity: -3, Flags: change, Run: aclSetUser,
				Syntax: "username [rule [rule ...]]", Summary: "Create or change a user. Either all the rules apply, or none."},
			{Name: "getuser", Arity: 3, Flags: admin, Run: aclGetUser,
				Syntax: "username", Summary: "Describe a user."},
			{Name: "deluser", Arity: -3, Flags: change, Run: aclDelUser,
				Syntax: "username [username ...]", Summary: "Delete users, and close their connections."},
			{Name: "users", Arity: 2, Flags: admin, Run: aclUsers,
				Summary: "Name the users."},
			{Name: "list", Arity: 2, Flags: admin, Run: aclList,
				Summary: "Give each user's rules, as lines of an ACL file."},
			{Name: "cat", Arity: -2, Flags: anyone, Run: aclCat,
				Syntax: "[category]", Summary: "Name the categories, or the commands in one."},
			{Name: "genpass", Arity: -2, Flags: anyone, Run: aclGenPass,
				Syntax: "[bits]", Summary: "Make a random password, of 256 bits unless told otherwise."},
			{Name: "dryrun", Arity: -4, Flags: admin, Run: aclDryRun,
				Syntax: "username command [arg [arg ...]]", Summary: "Tell whether a user may run a command line, without running it."},
			{Name: "log", Arity: -2, Flags: admin, Run: aclLog,
				Syntax: "[count|RESET]", Summary: "List the latest refusals and failed logins, or forget them."},
			{Name: "load", Arity: 2, Flags: change, Run: aclLoad,
				Summary: "Replace the users by those of the ACL file, unless it has an error."},
			{Name: "save", Arity: 2, Flags: change, Run: aclSave,
				Summary: "Write the users to the ACL file."},
		},
	}}
}

func replyStrings(r *codec.Reply, texts []string) {
	r.Array(len(texts))
	for _, text := range texts {
		r.BulkString(text)
	}
}

func aclWhoAmI(call *command.Call) error {
	call.Reply.BulkString(connOf(call).userName())
	return nil
}

func aclSetUser(call *command.Call) error {
	c, name := connOf(call), string(call.Args[2])
	if err := c.server.users.Set(name, asStrings(call.Args[3:]), c.server.config.Current().AllChannels()); err != nil {
		return err
	}
	c.evictAfterChange(func(u *acl.User) bool { return u.Name() == name })
	call.Reply.OK()
	return nil
}

func aclDelUser(call *command.Call) error {
	c := connOf(call)
	deleted, err := c.server.users.Delete(asStrings(call.Args[2:]))
	if err != nil {
		return err
	}
	c.evictAfterChange(func(*acl.User) bool { return false })
	call.Reply.Int(int64(deleted))
	return nil
}

func aclGetUser(call *command.Call) error {
	r, account := &call.Reply, connOf(call).server.users.Find(string(call.Args[2]))
	if account == nil {
		r.Null()
		return nil
	}
	u := account.User()
	flags, permissions := u.Flags(), u.Permissions()
	r.Map(6)
	r.BulkString("flags")
	r.Set(len(flags))
	for _, flag := range flags {
		r.BulkString(flag)
	}
	r.BulkString("passwords")
	replyStrings(r, u.Hashes())
	replyPermissions(r, permissions[0])
	r.BulkString("selectors")
	r.Array(len(permissions) - 1)
	for _, p := range permissions[1:] {
		r.Map(3)
		replyPermissions(r, p)
	}
	return nil
}

func replyPermissions(r *codec.Reply, p acl.Permissions) {
	r.BulkString("commands")
	r.BulkString(strings.Join(p.Commands, " "))
	r.BulkString("keys")
	r.BulkString(strings.Join(p.Keys, " "))
	r.BulkString("channels")
	r.BulkString(strings.Join(p.Channels, " "))
}

func aclUsers(call *command.Call) error { return replyEachUser(call, (*acl.User).Name) }
func aclList(call *command.Call) error  { return replyEachUser(call, (*acl.User).String) }

func replyEachUser(call *command.Call, text func(*acl.User) string) error {
	users := connOf(call).server.users.Users()
	call.Reply.Array(len(users))
	for _, u := range users {
		call.Reply.BulkString(text(u))
	}
	return nil
}

// ACL CAT [category]
func aclCat(call *command.Call) error {
	if len(call.Args) > 3 {
		return call.BadSubcommandOptions()
	}
	if len(call.Args) == 2 {
		replyStrings(&call.Reply, command.Categories())
		return nil
	}
	commands, found := connOf(call).server.users.Commands(string(call.Args[2]))
	if !found {
		return command.Error(fmt.Sprintf("ERR Unknown category '%.128s'", call.Args[2]))
	}
	call.Reply.Array(len(commands))
	for _, cmd := range commands {
		call.Reply.BulkString(cmd.Name)
	}
	return nil
}

// optionalNumber reads a subcommand's only argument.
func optionalNumber(call *command.Call, otherwise int64) (int64, error) {
	if len(call.Args) > 3 {
		return 0, call.BadSubcommandOptions()
	}
	if len(call.Args) == 2 {
		return otherwise, nil
	}
	n, ok := codec.ParseInt(call.Args[2])
	if !ok {
		return 0, command.ErrNotInteger
	}
	return n, nil
}

// ACL GENPASS [bits]
func aclGenPass(call *command.Call) error {
	bits, err := optionalNumber(call, 256)
	if err != nil {
		return err
	}
	if bits < 1 || bits > 4096 {
		return command.Error("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096")
	}
	random := make([]byte, (bits+7)/8)
	_, _ = rand.Read(random) // documented never to fail
	call.Reply.BulkString(hex.EncodeToString(random)[:(bits+3)/4])
	return nil
}

// ACL DRYRUN username command [arg ...]
func aclDryRun(call *command.Call) error {
	c, line := connOf(call), call.Args[3:]
	account := c.server.users.Find(string(call.Args[2]))
	if account == nil {
		return command.Error(fmt.Sprintf("ERR User '%s' not found", call.Args[2]))
	}
	cmd, err := c.server.table.Resolve(line)
	if cmd == nil {
		return command.Error(fmt.Sprintf("ERR Command '%s' not found", line[0]))
	}
	if err != nil {
		return err
	}
	u := account.User()
	if v := c.check(u, cmd, line); v.Reason != acl.Allowed {
		call.Reply.BulkString(v.Explain(u, cmd, true))
	} else {
		call.Reply.OK()
	}
	return nil
}

// ACL LOG [count | RESET]
func aclLog(call *command.Call) error {
	s, r := connOf(call).server, &call.Reply
	if len(call.Args) == 3 && keyword(call.Args[2]) == "reset" {
		s.refusals.Reset()
		r.OK()
		return nil
	}
	count, err := optionalNumber(call, 10)
	if err != nil {
		return err
	}
	text := func(name, value string) { r.BulkString(name); r.BulkString(value) }
	number := func(name string, n int64) { r.BulkString(name); r.Int(n) }
	entries, now := s.refusals.Latest(int(min(max(count, 0), math.MaxInt32))), s.now()
	r.Array(len(entries))
	for _, e := range entries {
		r.Map(10)
		number("count", e.Count)
		text("reason", e.Reason.String())
		text("context", e.Context)
		text("object", e.Object)
		text("username", e.Username)
		r.BulkString("age-seconds")
		r.Double(float64(now.Sub(e.Updated).Milliseconds()) / 1000)
		text("client-info", e.Client)
		number("entry-id", e.ID)
		number("timestamp-created", e.Created.UnixMilli())
		number("timestamp-last-updated", e.Updated.UnixMilli())
	}
	return nil
}
