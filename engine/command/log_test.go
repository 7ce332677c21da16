package command_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/aof"
	"terrace/engine"
	"terrace/engine/command"
	"terrace/engine/server"
	"terrace/engine/servertest"
)

func engineOptions(dir string) engine.Options {
	return engine.Options{
		Dir: dir, Databases: 16, Logger: slog.New(slog.DiscardHandler),
		Settings: engine.Settings{MaxMemory: 64 << 20, Policy: "noeviction", Samples: 5, Hz: 10},
	}
}

// loggedCommands returns what a recovery would replay.
func loggedCommands(t *testing.T, s *servertest.Server) (lines []string) {
	e, err := engine.Open(engineOptions(copyOfLiveFolder(t, s)), func(_ *engine.Session, batch []aof.Command) error {
		for _, logged := range batch {
			lines = append(lines, string(bytes.Join(logged.Args, []byte(" "))))
		}
		return nil
	})
	require.NoError(t, err)
	require.NoError(t, e.Close())
	return lines
}

func TestLogHoldsEffectsUnderRealNames(t *testing.T) {
	now := func() time.Time { return time.UnixMilli(1_000_000) }
	s := servertest.StartWith(t, server.Options{Now: now}, "--rename-command", "incr", "bump", "--rename-command", "append", "glue")
	c := s.Dial()
	var want []string
	for _, step := range []struct{ request, effect string }{
		{"set a 1", "SET a 1"},
		{"GET a", ""},
		{"bump a", "SET a 2"},
		{"glue a 0", "APPEND a 0"},
		{"SET a 2 NX", ""},
		{"SET a 2 XX GET EX 5", "SET a 2 PXAT 1005000"},
		{"SET a 3 KEEPTTL", "SET a 3 PXAT 1005000"},
		{"INCRBYFLOAT a 0.5", "SET a 3.5 PXAT 1005000"},
		{"bump a", ""},
		{"GETEX a PERSIST", "PERSIST a"},
		{"GETEX a PERSIST", ""},
		{"GETEX a PX 7", "PEXPIREAT a 1000007"},
		{"EXPIRE a 9 GT", "PEXPIREAT a 1009000"},
		{"EXPIRE a 0", "DEL a"},
		{"PSETEX a 10 v", "SET a v PXAT 1000010"},
		{"SET a v PXAT 5", "SET a v PXAT 5"},
		{"GET a", "DEL a"},
		{"SETNX a v", "SET a v"},
		{"GETSET a w", "SET a w"},
		{"GETDEL a", "DEL a"},
		{"MSETNX a 1 b 2", "MSET a 1 b 2"},
		{"rename a c", "RENAME a c"},
		{"UNLINK a b b", "DEL b"},
		{"DEL a", ""},
		{"flushall async", "FLUSHALL async"},
	} {
		say(t, c, step.request)
		if step.effect != "" {
			want = append(want, step.effect)
		}
	}
	require.Equal(t, want, loggedCommands(t, s))
}

// The key was alive for the commands after its SET, and PERSIST saved it.
func TestReplayExpiresNothing(t *testing.T) {
	s := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(1_000_000) }})
	c := s.Dial()
	for _, line := range []string{"SET k 1 EX 5", "INCR k", "EXPIRE k 6", "APPEND k 0", "PERSIST k", "SET gone 1 EX 5", "INCR gone"} {
		say(t, c, line)
	}
	recovered := servertest.Start(t, "--dir", copyOfLiveFolder(t, s))
	require.Equal(t, `["20" nil]`, say(t, recovered.Dial(), "MGET k gone"))
}

func TestReplayIgnoresALoweredBulkLimit(t *testing.T) {
	s := servertest.Start(t)
	require.Equal(t, "2000001", say(t, s.Dial(), "SETRANGE k 2000000 x"))
	recovered := servertest.Start(t, "--dir", copyOfLiveFolder(t, s), "--proto-max-bulk-len", "1mb")
	c := recovered.Dial()
	require.Equal(t, "2000001", say(t, c, "STRLEN k"))
	require.Contains(t, say(t, c, "APPEND k x"), "exceeds maximum allowed size")
}

func TestRaisedBulkLimitStillBoundsGrowth(t *testing.T) {
	c := servertest.Start(t, "--proto-max-bulk-len", "1000gb").Dial()
	require.Equal(t, "-ERR string exceeds maximum allowed size (2 GB)", say(t, c, "SETRANGE k 900000000000 x"))
}

func TestReplayStopsAtACommandItCannotApply(t *testing.T) {
	replay := command.Replayer()
	e, err := engine.Open(engineOptions(t.TempDir()), replay)
	require.NoError(t, err)
	defer e.Close()
	for line, cause := range map[string]string{
		"NOSUCH l x": `"NOSUCH" in database 2: there is no such command`,
		"KEYS *":     "not a write command",
		"SET k":      "wrong number of arguments",
		"RENAME a b": "no such key",
		"MOVE k 16":  "DB index is out of range",
	} {
		require.ErrorContains(t, replay(e.NewSession(), []aof.Command{{DB: 2, Args: encoded(line)}}), cause)
	}
}

func encoded(line string) (args [][]byte) {
	for word := range strings.FieldsSeq(line) {
		args = append(args, []byte(word))
	}
	return args
}

// CONFIG SET is not in the log, so a replay may give values other forms.
func TestReplayDoesNotDependOnSettings(t *testing.T) {
	s := servertest.Start(t)
	c := s.Dial()
	for _, line := range []string{
		"SADD from x y", "SADD to x",
		"CONFIG SET hll-sparse-max-bytes 0 zset-max-listpack-entries 0 set-max-listpack-entries 0",
		"SMOVE from to x",
		"PFADD h a", "SETRANGE h 100 A", "PFMERGE merged h",
		"CONFIG SET hll-sparse-max-bytes 16000", "PFADD sparse " + strings.Trim(fmt.Sprint(rand.New(rand.NewPCG(1, 1)).Perm(4000)), "[]"),
		"ZADD z 1 a 2 b 3 z 4 c 5 d 6 e", "ZRANGESTORE part z - [e BYLEX", "SET none x", "ZRANGESTORE none z + - BYLEX", "ZREMRANGEBYLEX z - [e",
		"XADD s 1-0 f v", "XSETID s 1-0 ENTRIESADDED 9223372036854775807", "XADD s 2-0 f v",
		"XGROUP CREATE s g 1-0", "XREADGROUP GROUP g c STREAMS s >",
	} {
		require.NotRegexp(t, "^-", say(t, c, line), line)
	}
	recovered := servertest.Start(t, "--dir", copyOfLiveFolder(t, s)).Dial()
	require.Equal(t, dump(t, c), dump(t, recovered))
	requireSoundPages(t, c)
}
