//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/sha1"
	_ "embed"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"time"

	redigo "github.com/gomodule/redigo/redis"
	"golang.org/x/sync/errgroup"
)

var (
	//go:embed scripts/limit.lua
	limitScript string
	//go:embed scripts/job.lua
	jobScript string
)

func appFixtures() []fixture {
	servers, small := []string{terrace, valkey, redis}, layout{keys: 50_000, elements: smallLength, valueSize: 100}
	fields := small
	fields.valueSize = 32
	deepAndAlone := func(name, title string, c command, p preparation, first, goal float64) []row {
		r := row{name: name + "16", title: title, depth: pipelineDepth, command: c, keys: uniform, prepare: p}.aiming(first, goal)
		alone := r.named(name + "1")
		alone.depth = 1
		return []row{r, alone}
	}
	hashes := filler{write: fillHash}
	return []fixture{
		newFixture("multi", servers, fields, hashes,
			deepAndAlone("exec", "`MULTI` of `HSET`, `EXPIRE` and `HLEN`", transaction, nil, 0.7, 1)...),
		newFixture("script", servers, small, hashes, append(
			deepAndAlone("limit", "a rate limiter", callLimit(), loadScript(limitScript), 0.5, 0.8),
			deepAndAlone("job", "a job's life, in 22 commands", callJob(), loadScript(jobScript), 0.5, 0.8)...)...),
		newFixture("publish", servers, small, hashes, append(
			deepAndAlone("one", "`PUBLISH` to 1 subscriber", publish(1), subscribers(1), 0.7, 1),
			deepAndAlone("fifty", "`PUBLISH` to 50 subscribers", publish(50), subscribers(50), 0.7, 1)...)...),
	}
}

func (b *bench) apps(ctx context.Context, su suite) error {
	b.report.section("Transactions, scripts and pub/sub in memory, medians of %d rounds", b.rounds)
	b.report.note("A transaction or a script counts as one command. A message counts once every subscriber has it.")
	return b.compareHot(ctx, su)
}

// A preparation comes before each measurement of a row. What it returns, unless that is nil,
// follows the load, is given the number of its commands, and counts toward its time.
type preparation func(ctx context.Context, s *server) (conclude func(commands uint64) error, err error)

func transaction(b *batch, key uint64) {
	b.request().array(1).word("MULTI")
	b.ask("HSET", key, 2).member(b.data.id(key, b.place())).value(b.data.freshID())
	b.ask("EXPIRE", key, 1).word("86400")
	b.ask("HLEN", key, 0)
	b.request().array(1).word("EXEC")
	b.want().raw("+OK\r\n+QUEUED\r\n+QUEUED\r\n+QUEUED\r\n").array(3).integer(0).integer(1).integer(b.data.elements)
}

func loadScript(source string) preparation {
	return func(ctx context.Context, s *server) (func(uint64) error, error) {
		_, err := s.do(ctx, "SCRIPT", "LOAD", source)
		return nil, err
	}
}

func digest(source string) string {
	sum := sha1.Sum([]byte(source))
	return hex.EncodeToString(sum[:])
}

func callLimit() command {
	sha := digest(limitScript)
	return func(b *batch, key uint64) {
		b.request().array(6).word("EVALSHA").word(sha).word("1").key(b.data.keys + key).word("1000000").word("60000")
		b.want().integer(1)
	}
}

// jobOptions is, in MessagePack: name, token, time, delay, priority, attempts, keep, lockTime, backoff.
const jobOptions = "\x89\xa4name\xa4mail\xa5token\xb1worker-7:5d41402a\xa4time\xcf\x00\x00\x01\xa3\x18\x5c\x50\x00" +
	"\xa5delay\x00\xa8priority\x00\xa8attempts\x03\xa4keep\x64\xa8lockTime\xcd\x75\x30" +
	"\xa7backoff\x82\xa4kind\xabexponential\xa5delay\xcd\x03\xe8"

func callJob() command {
	var opening batch
	w := opening.request().array(16).word("EVALSHA").word(digest(jobScript)).word("10")
	for _, name := range []string{"wait", "active", "delayed", "ranked", "finished", "failed", "meta", "counter", "events", "marker"} {
		w.word("jobs:mail:" + name)
	}
	w.word("jobs:mail:").word(jobOptions)
	return func(b *batch, key uint64) {
		b.requests = append(b.requests, opening.requests...)
		b.request().value(key)
		b.want().value(key)
	}
}

const channel = "news"

func publish(subscribers uint64) command {
	return func(b *batch, _ uint64) {
		b.request().array(3).word("PUBLISH").word(channel).value(0)
		b.want().integer(subscribers)
	}
}

// subscribers listen throughout a load, and check every byte.
func subscribers(n int) preparation {
	return func(ctx context.Context, s *server) (func(uint64) error, error) {
		expected := batch{data: s.data}
		expected.want().array(3).word("message").word(channel).value(0)
		var listening errgroup.Group
		sockets, heard := make([]net.Conn, n), make([]uint64, n)
		for i := range sockets {
			socket, err := subscribe(ctx, s)
			if err != nil {
				return nil, err
			}
			sockets[i] = socket
			listening.Go(func() (err error) {
				defer socket.Close()
				heard[i], err = listen(socket, expected.replies)
				return err
			})
		}
		return func(published uint64) error {
			// The answer follows the last message.
			for _, socket := range sockets {
				_ = socket.SetDeadline(time.Now().Add(replyTimeout)) // a broken socket fails its reader
				_, _ = io.WriteString(socket, "UNSUBSCRIBE\r\n")
			}
			err := listening.Wait()
			for _, count := range heard {
				if err == nil && count != published {
					err = fmt.Errorf("%w: a subscriber got %d of %d messages", errWrongReply, count, published)
				}
			}
			return err
		}, nil
	}
}

func subscribe(ctx context.Context, s *server) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", s.address())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	_, err = redigo.NewConn(socket, 0, 0).Do("SUBSCRIBE", channel)
	return socket, err
}

// listen counts copies of a message, up to the answer to UNSUBSCRIBE.
func listen(socket net.Conn, message []byte) (count uint64, err error) {
	farewell := []byte("*3\r\n$11\r\nunsubscribe\r\n$4\r\n" + channel + "\r\n:0\r\n")
	in, used := make([]byte, 64<<10), 0
	for {
		n, err := socket.Read(in[used:])
		if err != nil {
			return count, fmt.Errorf("subscriber: %w", err)
		}
		rest := in[:used+n]
		for ; bytes.HasPrefix(rest, message); rest = rest[len(message):] {
			count++
		}
		if bytes.Equal(rest, farewell) {
			return count, nil
		}
		if len(rest) >= len(message) {
			return count, fmt.Errorf("%w for a subscriber: %.160q", errWrongReply, rest)
		}
		used = copy(in, rest)
	}
}
