package server_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/config"
	"terrace/engine/server"
	"terrace/engine/servertest"
)

const synced, notSynced = "*2\r\n:1\r\n:0\r\n", "*2\r\n:0\r\n:0\r\n"

func TestAServerWithoutReplicas(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c, other := s.Dial(), s.Dial()
		assert.Regexp(t, `^\*3\r\n\$6\r\nmaster\r\n:\d+\r\n\*0\r\n$`, c.Do("ROLE"))
		converse(t, c, []exchange{
			{"SET k v", ok}, {"WAIT 0 0", ":0"}, {"WAIT 1 1", ":0"}, {"WAITAOF 1 0 0", synced}, {"WAITAOF 1 1 1", synced},
			{"WAIT 1 -1", "-ERR timeout is negative"}, {"WAIT x 0", "-ERR value is not an integer or out of range"},
			{"WAITAOF 2 0 0", "-ERR value is out of range, value must between 0 and 1"},
			{"WAITAOF 0 -1 0", "-ERR value is out of range, must be positive"},
			{`EVAL "return redis.call('wait',1,0)" 0`, ":0"}, {"MULTI", ok}, {"WAIT 1 0", "+QUEUED"}, {"EXEC", "*1\r\n:0"},
			{"CLUSTER SLOTS", "-ERR This instance has cluster support disabled"},
			{"CONFIG SET appendonly no", ok}, {"WAITAOF 0 0 0", notSynced},
			{"WAITAOF 1 0 0", "-ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled."},
		})
		id := idOf(c)
		c.Send("PING\r\nWAIT 1 0\r\n")
		require.Equal(t, pong, c.Receive())
		waitForInfo(t, other, "blocked_clients", 1)
		require.Equal(t, ":1\r\n", other.Do("CLIENT", "UNBLOCK", id))
		assert.Equal(t, ":0\r\n", c.Receive())
		c.Send("WAITAOF 0 1 0\r\n")
		waitForInfo(t, other, "blocked_clients", 1)
		require.Equal(t, ":1\r\n", other.Do("CLIENT", "UNBLOCK", id, "ERROR"))
		assert.Equal(t, "-UNBLOCKED client unblocked via CLIENT UNBLOCK\r\n", c.Receive())
	}, "--appendonly", "yes", "--appendfsync", "always")
}

func TestWritesSurviveAPowerCutAfterWaitaof(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"no", "everysec", "always"} {
		t.Run(mode, func(t *testing.T) {
			disk, flags := vfs.NewCrashableMem(), []string{"--dir", "/data", "--appendfsync", mode}
			c := servertest.StartWith(t, server.Options{FS: disk}, flags...).Dial()
			afterPowerCut := func() string {
				s := servertest.StartWith(t, server.Options{FS: disk.CrashClone(vfs.CrashCloneCfg{})}, flags...)
				defer s.Stop()
				return s.Dial().Do("GET", "n")
			}
			replies := c.Pipeline([][]any{{"INCR", "n"}, {"WAITAOF", 1, 0, 0}})
			require.Equal(t, synced, replies[1])
			assert.Equal(t, servertest.Bulk("1"), afterPowerCut())

			require.Equal(t, "*2\r\n:2\r\n"+notSynced, doAll(c, "MULTI", "INCR n", "WAITAOF 1 0 0", "EXEC"))
			if mode == "no" {
				require.Equal(t, servertest.Bulk("1"), afterPowerCut(), "nothing else syncs it")
			}
			require.Equal(t, synced, c.Do("WAITAOF", 1, 0, 0))
			assert.Equal(t, servertest.Bulk("2"), afterPowerCut())
		})
	}
}

func TestWaitaofOnADiskThatHangsAndFails(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	giveUp := make(chan struct{})
	files := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if !broken.Load() || op.Kind != errorfs.OpFileSyncData || !strings.Contains(op.Path, "/log/") {
			return nil
		}
		<-giveUp
		return errorfs.ErrInjected
	}))
	store, err := config.Load([]string{"--dir", "/data", "--maxmemory", "16mb", "--appendfsync", "no"})
	require.NoError(t, err)
	s, err := server.Start(server.Options{FS: files, Listener: listenOnLoopback(t), Config: store})
	require.NoError(t, err)
	c := servertest.Dial(t, s.Addr().String())
	broken.Store(true)
	assert.Equal(t, notSynced, doAll(c, "SET k v", "WAITAOF 1 0 5"))
	close(giveUp)
	assert.Regexp(t, "^-MISCONF ", c.Do("WAITAOF", 1, 0, 0))
	assert.Error(t, s.Close())
}
