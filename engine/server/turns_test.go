package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// With 64mb there are 64 turns.
const moreThanTurns = 100

func TestStalledClientsKeepNoTurn(t *testing.T) {
	s := servertest.Start(t)
	c := s.Dial()
	big := strings.Repeat("v", 100_000)
	require.Equal(t, "+OK\r\n", c.Do("SET", "big", big))

	// Short and long unfinished requests are kept in different ways.
	var unfinished []*servertest.Client
	request := func(i int) string { return servertest.Request("SET", fmt.Sprint("key", i), big[:1000+i*300]) }
	for i := range moreThanTurns {
		unfinished = append(unfinished, s.Dial())
		unfinished[i].Send(request(i)[:len(request(i))-5])
		s.Dial().Send(strings.Repeat(servertest.Request("GET", "big"), 100)) // and never reads
	}
	require.Equal(t, "+OK\r\n", c.Do("SET", "other", big))

	for i, client := range unfinished {
		client.Send(request(i)[len(request(i))-5:] + strings.Repeat(servertest.Request("STRLEN", fmt.Sprint("key", i)), 2000))
	}
	for i, client := range unfinished {
		require.Equal(t, "+OK\r\n", client.Receive())
		for range 2000 {
			require.Equal(t, fmt.Sprintf(":%d\r\n", 1000+i*300), client.Receive())
		}
	}
}
