package server

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/aof"
	"terrace/engine/config"
)

// No socket is opened here, so the addresses need not be loopback ones.
func TestBindAddresses(t *testing.T) {
	var tried []string
	listen := func(_ context.Context, network, address string) (net.Listener, error) {
		tried = append(tried, network+" "+address)
		if strings.HasPrefix(address, "192.") {
			return nil, &net.OpError{Op: "listen", Err: syscall.EADDRNOTAVAIL}
		}
		return &net.TCPListener{}, nil
	}
	s := &Server{logger: slog.New(slog.DiscardHandler)}
	require.NoError(t, s.listenTCP([]string{"*", "-::*", "-192.0.2.1", "::1"}, 7, listen))
	assert.Equal(t, []string{"tcp4 0.0.0.0:7", "tcp6 [::]:7", "tcp4 192.0.2.1:7", "tcp6 [::1]:7"}, tried)
	assert.Len(t, s.listeners, 3)

	assert.ErrorContains(t, s.listenTCP([]string{"192.0.2.1"}, 7, listen), "make it optional")
}

func TestSyncMode(t *testing.T) {
	for fsync, want := range map[string][2]aof.SyncMode{
		"always":   {aof.SyncAlways, aof.SyncAlways},
		"everysec": {aof.SyncEverySecond, aof.SyncNever},
		"no":       {aof.SyncNever, aof.SyncNever},
	} {
		assert.Equal(t, want[0], syncMode(&config.Config{AppendFsync: fsync, AppendOnly: true}), fsync)
		assert.Equal(t, want[1], syncMode(&config.Config{AppendFsync: fsync}), fsync+" with appendonly no")
	}
}

func TestReportFields(t *testing.T) {
	var r report
	r.field("path", "a\r\nrole:slave")
	r.size("small", 1023)
	r.size("large", 3<<29)
	r.ratio("rate", 1, 0, 2)
	assert.Equal(t, "path:a  role:slave\r\nsmall:1023\r\nsmall_human:1023B\r\n"+
		"large:1610612736\r\nlarge_human:1.50G\r\nrate:0.00\r\n", r.text.String())
}
