package acl_test

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/acl"
	"terrace/engine/command"
	"terrace/engine/config"
)

// request resolves a command line.
func request(t testing.TB, table *command.Table, line string) (*command.Command, [][]byte) {
	args := bytes.Fields([]byte(line))
	cmd, err := table.Resolve(args)
	require.NoError(t, err)
	return cmd, args
}

func TestSnapshotsNeverChange(t *testing.T) {
	r := acl.NewRegistry(command.NewTable().Rows())
	require.NoError(t, r.Set("u", strings.Fields(">a >b %R~k &c +select|0 +object|freq (+get)"), false))
	account := r.Find("u")
	first, text := account.User(), account.User().String()

	change := strings.Fields("<a %W~k &d +select|1 -object|freq clearselectors (+set)")
	require.Error(t, r.Set("u", append(change, "+nope"), false))
	assert.Same(t, first, account.User())
	require.NoError(t, r.Set("u", change, false))
	assert.NotEqual(t, text, account.User().String())
	assert.Equal(t, text, first.String())

	_, err := r.Delete([]string{"u"})
	require.NoError(t, err)
	require.NoError(t, r.Set("u", nil, false))
	assert.True(t, account.User().Deleted(), "a new user of that name must not inherit the old one's clients")
}

func TestUnrestricted(t *testing.T) {
	r := acl.NewRegistry(command.NewTable().Rows())
	assert.True(t, r.Default().User().Unrestricted())
	for rule, want := range map[string]bool{"+get": true, "(-@all)": true, "-object|freq": false, "resetkeys": false, "resetchannels": false} {
		require.NoError(t, r.Set("u", []string{"reset", "+@all", "~*", rule}, true))
		assert.Equal(t, want, r.Find("u").User().Unrestricted(), rule)
	}
}

func TestCheckAllocatesNothing(t *testing.T) {
	table := command.NewTable()
	r := acl.NewRegistry(table.Rows())
	require.NoError(t, r.Set("u", strings.Fields("+get ~a (+@all %R~b* %W~c*)"), false))
	u := r.Find("u").User()
	var scratch [][]byte
	for _, line := range []string{"GET b", "SET c v EX 1", "MSET c1 v c2 v", "ZUNIONSTORE c 2 b1 b2", "PING"} {
		cmd, args := request(t, table, line)
		assert.Equal(t, acl.Allowed, u.Check(cmd, args, &scratch).Reason, line)
		assert.Zero(t, testing.AllocsPerRun(10, func() { u.Check(cmd, args, &scratch) }), line)
	}
}

func TestConcurrentChangesLoseNothing(t *testing.T) {
	r := acl.NewRegistry(command.NewTable().Rows())
	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() {
			assert.NoError(t, r.Set("u", []string{"~" + strconv.Itoa(i)}, false))
			assert.Contains(t, r.Find("u").User().Rules(), "~"+strconv.Itoa(i))
		})
	}
	group.Wait()
	assert.Len(t, r.Find("u").User().Permissions()[0].Keys, 50)
}

// FuzzRules checks that rules, one on each line, are refused, or else make a user who can be
// written to a file and comes back the same.
func FuzzRules(f *testing.F) {
	f.Add("on\n>a\n<a\n>b\n%R~a*\n%W~a*\n&c\n+@read\n-get\n+get|a\n(+set\n~b)")
	f.Add("%R~*\n%W~*\n~a\n+@all\n-object\n+object|freq\n-cluster|meet\nalldbs")
	f.Add("+select|0\n-@connection\n+SELECT|1\n+select\n-select\n( )\n()")
	f.Add("(~a) +get)")
	f.Add("+get|a b")
	f.Add("~\xff\xc2\xa0\n+get|\xe2\x84\xaa\n%R\n&")
	f.Add("#" + strings.Repeat("ab", 32) + "\nskip-sanitize-payload\n\nreset")
	table := command.NewTable()
	r := acl.NewRegistry(table.Rows())
	f.Fuzz(func(t *testing.T, text string) {
		if r.Set("u", strings.Split("reset\n"+text, "\n"), false) != nil {
			return
		}
		u := r.Find("u").User()
		path := t.TempDir() + "/users"
		require.NoError(t, os.WriteFile(path, []byte(u.String()), 0o600))
		lines, err := config.ReadUsers(path)
		require.NoError(t, err)
		require.NoError(t, r.Load(lines, &config.Config{ACLPubSubDefault: "allchannels"}))
		again := r.Find("u").User()
		require.Equal(t, u.String(), again.String())

		var scratch [][]byte
		for _, line := range []string{"GET a", "SET b v", "SELECT 0", "SELECT 1", "OBJECT FREQ a", "COPY a b"} {
			cmd, args := request(t, table, line)
			require.Equal(t, u.Check(cmd, args, &scratch), again.Check(cmd, args, &scratch), line)
		}
	})
}
