package script_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

func TestKill(t *testing.T) {
	t.Parallel()
	const endless = "while true do pcall(function() while true do end end) end"
	s := servertest.Start(t)
	s.Dial().Do("FUNCTION", "LOAD", library("lib", "f", endless))

	caller, other := startEndless(t, s, []any{"EVAL", endless, 0})
	for _, request := range [][]any{{"GET", "a"}, {"FUNCTION", "KILL"}, {"FUNCTION", "STATS"}, {"SHUTDOWN"}, {"EVAL", "return 1", 0}} {
		assert.Regexp(t, "^-BUSY .* SCRIPT KILL", other.Do(request...), request)
	}
	require.Equal(t, ok, other.Do("SCRIPT", "KILL"))
	assert.Regexp(t, `^-ERR Script killed by user with SCRIPT KILL\.\.\. script: \w{40}, on @user_script:1\.`, caller.Receive())
	assert.Equal(t, integer(1), caller.Do("EVAL", "for i = 1, 1000 do end return 1", 0))

	caller, other = startEndless(t, s, []any{"FCALL", "f", 0, "arg"})
	assert.Regexp(t, "^-BUSY .* FUNCTION KILL", other.Do("SCRIPT", "KILL"))
	assert.Contains(t, other.Do("FUNCTION", "STATS"), bulk("name")+bulk("f")+bulk("command")+array(bulk("FCALL"), bulk("f"), bulk("0"), bulk("arg")))
	require.Equal(t, ok, other.Do("FUNCTION", "KILL"))
	assert.Contains(t, caller.Receive(), "killed by user")
	assert.Equal(t, pong, caller.Do("PING"))
	assert.Regexp(t, "^-NOTBUSY", other.Do("FUNCTION", "KILL"))
}

func TestClientThatComesDuringCompilationGetsBusy(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "--busy-reply-threshold", "10")
	caller, other := s.Dial(), s.Dial()
	caller.Send(servertest.Request("EVAL", "local a = 0 "+strings.Repeat("a = a + 1 ", 30_000)+"while true do end", 0))
	servertest.WaitFor(t, "BUSY", func() bool { return strings.HasPrefix(other.Do("GET", "k"), "-BUSY") })
	require.Equal(t, ok, other.Do("SCRIPT", "KILL"))
	assert.Contains(t, caller.Receive(), "killed by user")
}

func TestKillStopsASlowReply(t *testing.T) {
	t.Parallel()
	// Each empty map takes a pass over the table's slots, and adds only four bytes.
	const slow = `local holes = {unpack({}, 1, 7000)} local t = {map = holes} for i = 1, 64 do t = {t, t} end return t`
	caller, other := startEndless(t, servertest.Start(t), []any{"EVAL", slow, 0})
	require.Equal(t, ok, other.Do("SCRIPT", "KILL"))
	assert.Regexp(t, "^-ERR Script killed by user", caller.Receive())
}

func TestRefusedWriteLeavesAScriptKillable(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	require.Equal(t, ok, s.Dial().Do("ACL", "SETUSER", "default", "-set"))
	caller, other := startEndless(t, s, []any{"EVAL", "redis.pcall('set', 'a', 1) while true do end", 0})
	servertest.WaitFor(t, "the kill", func() bool { return other.Do("SCRIPT", "KILL") == ok })
	assert.Contains(t, caller.Receive(), "killed by user")
}

func TestStoppingKeepsNothingOfAScript(t *testing.T) {
	t.Parallel()
	writer := []any{"EVAL", "redis.call('incr', 'n') redis.call('rpush', 'list', 'x') while true do end", 0}
	reader := []any{"EVAL", "while true do end", 0}
	for name, requests := range map[string][][]any{
		"shutdown":    {writer},
		"close":       {writer, {"INCR", "n"}},
		"transaction": {{"MULTI"}, {"INCR", "n"}, reader, {"RPUSH", "list", "x"}, {"EXEC"}},
		"next script": {reader, writer},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := servertest.Start(t)
			require.Equal(t, ok, s.Dial().Do("SET", "n", 5))
			_, other := startEndless(t, s, requests...)
			if name == "shutdown" {
				other.Send("SHUTDOWN NOSAVE\r\n")
				assert.Empty(t, other.ReceiveUntilClosed())
			}
			s.Restart()
			c := s.Dial()
			assert.Equal(t, bulk("5"), c.Do("GET", "n"))
			assert.Equal(t, integer(1), c.Do("DBSIZE"))
		})
	}
}

func TestScriptThatWroteIsUnkillable(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	// A kill may come before the write, however unlikely that is.
	servertest.WaitFor(t, "UNKILLABLE", func() bool {
		caller, other := startEndless(t, s, []any{"EVAL", "redis.call('set', 'a', 1) while true do end", 0})
		reply := other.Do("SCRIPT", "KILL")
		if reply == ok {
			caller.Receive()
			require.Equal(t, null, caller.Do("GET", "a"))
		}
		return strings.HasPrefix(reply, "-UNKILLABLE")
	})
}

func TestLoadTimeout(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	assert.Equal(t, "-ERR Error registering functions: ERR FUNCTION LOAD timeout\r\n", c.Do("FUNCTION", "LOAD", "#!lua name=a\nwhile true do end"))
	assert.Equal(t, bulk("a"), c.Do("FUNCTION", "LOAD", library("a", "f", "for i = 1, 9 do end return math.max(1, 2)")))
	assert.Equal(t, integer(2), c.Do("FCALL", "f", 0))
}
