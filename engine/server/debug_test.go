package server_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func TestDebugAndProtectedSettingsAreOffByDefault(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c := s.Dial()
		assert.Contains(t, c.Do("DEBUG", "HELP"), "-ERR DEBUG command not allowed. If the enable-debug-command option")
		assert.Contains(t, c.Do("CONFIG", "SET", "dbfilename", "a"), "can't set protected config")
		assert.Contains(t, c.Do("CONFIG", "SET", "enable-debug-command", "yes"), "can't set immutable config")
	})
}

func TestDebugAndProtectedSettingsForLocalClients(t *testing.T) {
	t.Parallel()
	local, far := startForFarClients(t, "--protected-mode", "no", "--enable-debug-command", "local", "--enable-protected-configs", "local")
	assert.Contains(t, far().Do("DEBUG", "SLEEP", 0), "not allowed")
	assert.Contains(t, far().Do("CONFIG", "SET", "dbfilename", "a"), "can't set protected config")
	converse(t, local, []exchange{{"DEBUG SLEEP 0", ok}, {"CONFIG SET dbfilename a dir .", ok}})
	assert.Contains(t, local.Do("CONFIG", "SET", "dbfilename", "b", "dir", t.TempDir()), "an open store cannot move")
	assert.Contains(t, local.Do("CONFIG", "GET", "dbfilename"), servertest.Bulk("a"))
}

func TestDebugAgreesWithValkey(t *testing.T) {
	t.Parallel()
	requests := "DEBUG ERROR oops\r\nDEBUG NOPE\r\nDEBUG OBJECT absent\r\nDEBUG SLEEP 0.001\r\n"
	for kind := range strings.FieldsSeq("string integer double bignum null array set map attrib verbatim true false nope") {
		requests += "DEBUG PROTOCOL " + kind + "\r\n"
	}
	ours, theirs := servertest.Start(t, "--enable-debug-command", "yes"), servertest.Peer(t, "--enable-debug-command", "yes")
	for _, version := range []int{2, 3} {
		replies := func(s *servertest.Server) string {
			c := s.Dial()
			c.Do("HELLO", version)
			pushed := c.Do("DEBUG", "PROTOCOL", "push")
			if version == 3 {
				pushed += c.Receive()
			}
			c.Send(requests + "QUIT\r\n")
			return pushed + c.ReceiveUntilClosed()
		}
		assert.Equal(t, replies(theirs), replies(ours))
	}
}

func TestDebugObjectLogAndExpiry(t *testing.T) {
	t.Parallel()
	var (
		now clock
		log logBuffer
	)
	c := servertest.StartWith(t, server.Options{Now: now.now, Logger: log.logger()}, "--enable-debug-command", "yes", "--hz", "500").Dial()
	converse(t, c, []exchange{
		{"SET k value", ok}, {"TIER DEMOTE k", ":1"},
		{"DEBUG OBJECT k", "+Value at:disk refcount:1 encoding:embstr serializedlength:5 lru_seconds_idle:0"},
		{"TIER WHERE k", "+disk"},
		{`DEBUG LOG "a\nb"`, ok},
		{"DEBUG SLEEP nan", "-ERR value is not a valid float"},
		{"DEBUG SET-ACTIVE-EXPIRE 0", ok}, {"SET read 1 EX 1", ok}, {"SET unread 1 EX 1", ok},
	})
	assert.Contains(t, log.String(), `message="a\nb"`)
	now.advance(2 * time.Second)
	converse(t, c, []exchange{{"DEBUG SLEEP 0.02", ok}, {"GET read", null}})
	assert.EqualValues(t, 1, c.InfoInt("expired_keys"))
	converse(t, c, []exchange{{"DEBUG SET-ACTIVE-EXPIRE 1", ok}})
	waitForInfo(t, c, "expired_keys", 2)
}
