package command_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/codec"
	"terrace/engine"
	"terrace/engine/command"
	"terrace/engine/servertest"
)

// newCall returns a call on a new engine, with no server around it.
func newCall(t testing.TB) *command.Call {
	e, err := engine.Open(engineOptions(t.TempDir()), command.Replayer())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return &command.Call{Session: e.NewSession(), Authenticated: true, MaxBulk: codec.DefaultMaxBulk}
}

func requests(lines ...string) (all [][][]byte) {
	for _, line := range lines {
		all = append(all, encoded(line))
	}
	return all
}

func TestCommonCommandsAllocateNothing(t *testing.T) {
	table, c := command.NewTable(), newCall(t)
	pipeline := requests("SET a value", "get a", "GET nothing", "SET b value PX 100000", "INCR n", "MSET c 1 d 2", "MGET c d", "DEL c d")
	require.Zero(t, testing.AllocsPerRun(200, func() {
		c.Reply.Buf = c.Reply.Buf[:0]
		_ = table.Run(c, pipeline)
	}))
	require.Zero(t, c.Errors)
}

func TestExtraCommands(t *testing.T) {
	table := command.NewTable([]command.Command{
		{Name: "login", Arity: 1, Flags: command.NoAuth | command.Barrier, Run: func(c *command.Call) error {
			c.Authenticated = true
			c.Reply.OK()
			return nil
		}},
		{Name: "leave", Arity: 1, Run: func(c *command.Call) error {
			c.Closing = true
			return command.Error("BYE now")
		}},
		{Name: "try", Arity: -2, Subcommands: []command.Command{
			{Name: "fail", Arity: 2, Syntax: "[HARD]", Summary: "Fail.", Run: func(c *command.Call) error {
				c.Reply.Array(3)
				return errors.New("half\r\nway")
			}},
		}},
	})
	c := newCall(t)
	c.Authenticated = false
	require.NoError(t, table.Run(c, requests("SET k v", "LOGIN", "", "GET k", "TRY FAIL", "try help", "LEAVE", "PING")))
	require.Equal(t, strings.Join([]string{
		"-NOAUTH Authentication required.", "+OK", "$-1", "-ERR half  way",
		"*5", "+TRY <subcommand> [<arg> ...]. Subcommands are:", "+FAIL [HARD]", "+    Fail.", "+HELP", "+    Show this text.",
		"-BYE now", "",
	}, "\r\n"), string(c.Reply.Buf))
	require.Equal(t, []any{"leave", uint64(5), uint64(3)}, []any{c.Last.Name, c.Commands, c.Errors})
}

func TestLongRepliesAreFlushedInPieces(t *testing.T) {
	const keyCount, keyLength = 2000, 200
	table, c := command.NewTable(), newCall(t)
	for i := range keyCount {
		require.NoError(t, table.Run(c, requests(fmt.Sprintf("SET %0*d %0*d", keyLength, i, keyLength, i))))
	}
	for _, pipeline := range [][][][]byte{
		requests("KEYS *"),
		slices.Repeat(requests(fmt.Sprintf("GET %0*d", keyLength, 1)), keyCount),
	} {
		var pieces []int
		c.Reply.Buf = nil
		c.Flush = func() error {
			pieces, c.Reply.Buf = append(pieces, len(c.Reply.Buf)), nil
			// This takes every lock, so it would hang if one were held.
			other := &command.Call{Session: c.Session.Engine().NewSession(), Authenticated: true}
			return table.Run(other, requests("SWAPDB 1 2"))
		}
		require.NoError(t, table.Run(c, pipeline))
		require.Len(t, pieces, keyCount*keyLength>>16)
		require.Less(t, slices.Max(pieces), 65<<10)

		broken := errors.New("broken pipe")
		c.Flush = func() error { return broken }
		require.ErrorIs(t, table.Run(c, pipeline), broken)
	}
}

func TestRename(t *testing.T) {
	table, c := command.NewTable(), newCall(t)
	require.NoError(t, table.Rename("GET", "Fetch"))
	require.NoError(t, table.Rename("flushall", ""))
	require.ErrorContains(t, table.Rename("get", "x"), "no such command")
	require.ErrorContains(t, table.Rename("set", "FETCH"), "already exists")

	for line, want := range map[string]string{
		"fETCH k":  "nil",
		"fetch":    "-ERR wrong number of arguments for 'get' command",
		"GET k":    "-ERR unknown command 'GET', with args beginning with: 'k'",
		"FLUSHALL": "-ERR unknown command 'FLUSHALL', with args beginning with:",
		// A new name may be a secret.
		"COMMAND LIST FILTERBY PATTERN fl*": `["flushdb"]`,
	} {
		c.Reply.Buf = nil
		require.NoError(t, table.Run(c, requests(line)))
		require.Equal(t, want, readable(words(t, line), string(c.Reply.Buf)))
	}
}

func TestEveryCommandAnswersAnyNumberOfArguments(t *testing.T) {
	c := servertest.Start(t).Dial()
	names := words(t, strings.Trim(say(t, c, "COMMAND LIST"), "[]"))
	require.Contains(t, names, "tier|warm")
	for _, name := range names {
		// These change what the next command is answered with.
		if name == "quit" || name == "shutdown" || name == "multi" || name == "monitor" || strings.HasSuffix(name.(string), "subscribe") {
			continue
		}
		args := words(t, strings.ReplaceAll(name.(string), "|", " "))
		for range 6 {
			require.Equal(t, "+PONG\r\n", c.Pipeline([][]any{args, {"PING"}})[1], "%q", args)
			args = append(args, "1")
		}
	}
}

func BenchmarkPipeline(b *testing.B) {
	for _, format := range []string{"GET key:%d", "SET key:%d value"} {
		b.Run(format[:3], func(b *testing.B) {
			table, c := command.NewTable(), newCall(b)
			var pipeline [][][]byte
			for i := range 16 {
				require.NoError(b, table.Run(c, requests(fmt.Sprintf("SET key:%d value", i))))
				pipeline = append(pipeline, encoded(fmt.Sprintf(format, i)))
			}
			for b.Loop() {
				c.Reply.Buf = c.Reply.Buf[:0]
				_ = table.Run(c, pipeline)
			}
		})
	}
}
