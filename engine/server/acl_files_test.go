package server_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	overwrite(t, path, text)
	return path
}

func overwrite(t *testing.T, path, text string) {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func textOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestACLFile(t *testing.T) {
	t.Parallel()
	path := fileWith(t, "\xef\xbb\xbfuser bob on >pw  +@all -bgsave (+get\t~a)\r\n\r\n# A comment.\r\n  user eve on nopass +ping")
	s := servertest.Start(t, "--aclfile", path)
	admin, bob, eve := s.Dial(), s.Dial(), s.Dial()
	converse(t, bob, []exchange{{"AUTH bob pw", ok}, {"GET a", null}})
	converse(t, eve, []exchange{{"AUTH eve any", ok}})

	users := admin.Do("ACL", "LIST")
	for line, want := range map[string]string{
		"user a +nope":     ":2: Error in applying operation '+nope': Unknown command or category name in ACL",
		"user a hunter2":   ":2: Syntax error",
		"user a <hunter2":  ":2: The password you are trying to remove",
		"user a (>hunter2": ":2: Unmatched parenthesis",
		"user bob":         ":2: Duplicate user",
		"a >hunter2":       ":2 should start with user keyword",
		"\x00":             ": it holds NUL bytes",
	} {
		overwrite(t, path, "user bob off\n"+line)
		reply := admin.Do("ACL", "LOAD")
		_, err := startBare(t, server.Options{Listener: listenOnLoopback(t)}, "--aclfile", path)
		require.Error(t, err)
		for _, text := range []string{reply, err.Error()} {
			assert.Contains(t, text, path+want)
			assert.NotContains(t, text, "hunter2")
		}
		assert.Equal(t, users, admin.Do("ACL", "LIST"))
	}

	converse(t, admin, []exchange{{"ACL SAVE", ok}})
	assert.Equal(t, "user bob on sanitize-payload "+hashRule("pw")+" resetchannels +@all -bgsave (~a resetchannels -@all +get)\n"+
		"user default on nopass sanitize-payload ~* &* +@all\nuser eve on nopass sanitize-payload resetchannels -@all +ping\n", textOf(t, path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	converse(t, admin, []exchange{{"ACL LOAD", ok}, {"ACL LIST", users}})
	assert.Contains(t, servertest.Peer(t, "--aclfile", path).Dial().Do("ACL", "USERS"), "eve")

	overwrite(t, path, "user bob on +ping")
	converse(t, admin, []exchange{{"ACL LOAD", ok}})
	converse(t, bob, []exchange{{"PING", pong}, {"GET a", bobCannotRun("get")}})
	assert.Empty(t, eve.ReceiveUntilClosed())

	require.NoError(t, os.RemoveAll(filepath.Dir(path)))
	assert.Contains(t, admin.Do("ACL", "LOAD"), "can't read the ACL file")
	assert.Contains(t, admin.Do("ACL", "SAVE"), "-ERR There was an error trying to save")
}

func TestRequirePassGuardsAnOpenDefaultUser(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{
		{"--user", "default", "on", "nopass", "~*", "&*", "+@all"},
		{"--aclfile", fileWith(t, "user bob")},
	} {
		c := servertest.Start(t, append(args, "--requirepass", "pw")...).Dial()
		converse(t, c, []exchange{{"PING", noAuth}, {"AUTH other", wrongPass}, {"AUTH pw", ok}})
	}
	var log logBuffer
	c := servertest.StartWith(t, server.Options{Logger: log.logger()}, "--requirepass", "pw", "--user", "default", "on", ">own").Dial()
	converse(t, c, []exchange{{"AUTH pw", wrongPass}, {"AUTH own", ok}})
	assert.Contains(t, log.String(), "requirepass has no effect")
}

func TestRewriteKeepsUsers(t *testing.T) {
	t.Parallel()
	included := fileWith(t, "user far on\n")
	kept := "# Users.\nuser same on >pw +get\ninclude " + included + "\n"
	path := fileWith(t, "user gone\nuser changed on\n"+kept)
	s := servertest.Start(t, path, "--user", "flag", "on")
	c := s.Dial()
	converse(t, c, []exchange{
		{"ACL DELUSER gone", ":1"}, {"ACL SETUSER changed +get", ok}, {`ACL SETUSER "q\"\xff" >new ~a\b "(+set ~it's)"`, ok},
		{"CONFIG SET acl-pubsub-default allchannels", ok}, {"ACL SETUSER far reset on", ok}, {"ACL SETUSER same &*", ok},
		{"CONFIG REWRITE", ok},
	})
	text, users := textOf(t, path), c.Do("ACL", "LIST")
	assert.True(t, strings.HasPrefix(text, "user changed on sanitize-payload resetchannels -@all +get\n"+kept), text)
	assert.NotContains(t, text, "user default")
	converse(t, c, []exchange{{"CONFIG REWRITE", ok}, {"ACL SETUSER far off", ok}})
	assert.Contains(t, c.Do("CONFIG", "REWRITE"), included+`:1: the user "far" has changed`)
	assert.Equal(t, text, textOf(t, path))

	// The flag has the last word, and now meets the other acl-pubsub-default.
	s.Restart()
	converse(t, s.Dial(), []exchange{{"ACL SETUSER flag resetchannels", ok}, {"ACL LIST", users}})
}
