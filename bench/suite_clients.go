//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"

	redigo "github.com/gomodule/redigo/redis"
)

// A crowd is many plain clients of one server.
type crowd []redigo.Conn

// ask has every client send its pipeline before any reads the replies.
func (clients crowd) ask(pipeline func(client int) [][]any) error {
	for i, conn := range clients {
		for _, command := range pipeline(i) {
			if err := conn.Send(command[0].(string), command[1:]...); err != nil {
				return err
			}
		}
		if err := conn.Flush(); err != nil {
			return err
		}
	}
	return clients.receive(len(pipeline(0)))
}

func (clients crowd) receive(replies int) error {
	for _, conn := range clients {
		for range replies {
			if _, err := conn.Receive(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (clients crowd) close() {
	for _, conn := range clients {
		conn.Close()
	}
}

// manyClients checks the peak RSS with a crowd that is mostly idle.
func (b *bench) manyClients(ctx context.Context, su suite, budget int64) error {
	servers, err := b.startServers(ctx, su, textData(1, keyDigits), budget, false)
	if err != nil {
		return err
	}
	if err := b.crowdSteps(ctx, servers[0], max(int(b.scaled(10_000)), 1)); err != nil {
		return servers[0].explain(err)
	}
	return b.retire(ctx, servers...)
}

func (b *bench) crowdSteps(ctx context.Context, s *server, count int) error {
	const slowSubscribers, messageSize = 100, 10_000
	if _, err := s.do(ctx, "CONFIG", "SET", "maxclients", count+10); err != nil {
		return err
	}
	var clients crowd
	defer func() { clients.close() }()
	for range count {
		conn, err := redigo.DialContext(ctx, "tcp4", s.address(), redigo.DialReadTimeout(replyTimeout))
		if err != nil {
			return err
		}
		clients = append(clients, conn)
	}
	// No one reads a message until all have been published.
	broadcast := func(to crowd, channel string, messages, size int) error {
		if err := to.ask(func(int) [][]any { return [][]any{{"SUBSCRIBE", channel}} }); err != nil {
			return err
		}
		err := s.withConnection(ctx, func(publisher redigo.Conn) error {
			pipeline, text := make([][]any, messages), strings.Repeat("m", size)
			for i := range pipeline {
				pipeline[i] = []any{"PUBLISH", channel, text}
			}
			return crowd{publisher}.ask(func(int) [][]any { return pipeline })
		})
		if err != nil {
			return err
		}
		return to.receive(messages)
	}
	slow, backlog := clients[:min(slowSubscribers, count)], int(b.scaled(2000))
	for _, step := range []struct {
		what string
		run  func() error
	}{
		{fmt.Sprintf("%d clients, each after a pipeline of 40 commands", count), func() error { return clients.ask(mixedPipeline) }},
		{"the same, subscribed, after 20 messages to all", func() error { return broadcast(clients, "all", 20, 1000) }},
		{fmt.Sprintf("the same, with %d subscribers that are %s MiB behind", len(slow), formatMiB(int64(backlog*messageSize))),
			func() error { return broadcast(slow, "slow", backlog, messageSize) }},
	} {
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
		if err := b.checkPeak(s, step.what); err != nil {
			return err
		}
	}
	return nil
}

func mixedPipeline(client int) (pipeline [][]any) {
	key := func(kind string) string { return fmt.Sprint(kind, client) }
	for i := range 5 {
		pipeline = append(pipeline, []any{"SET", key("s"), i}, []any{"GET", key("s")},
			[]any{"HSET", key("h"), i, i}, []any{"ZADD", key("z"), i, i}, []any{"ZRANGE", key("z"), 0, -1},
			[]any{"MULTI"}, []any{"RPUSH", key("l"), i}, []any{"EXEC"})
	}
	return pipeline
}
