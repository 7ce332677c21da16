//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// A replyStream checks a reply that is too long to hold, a piece at a time.
type replyStream struct {
	batch
	conn   net.Conn
	reader *bufio.Reader
	piece  []byte
}

// withStream lends use a connection of its own.
func (s *server) withStream(ctx context.Context, use func(*replyStream) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", s.address())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return use(&replyStream{batch: batch{data: s.data}, conn: conn, reader: bufio.NewReaderSize(conn, 64<<10)})
}

// exchange sends the batch's requests, checks what it wants next, and empties it.
func (r *replyStream) exchange() error {
	defer r.reset()
	if err := r.conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	if len(r.requests) > 0 {
		if _, err := r.conn.Write(r.requests); err != nil {
			return err
		}
	}
	r.endCommand(0)
	for !r.answered() {
		rest := len(r.replies) - r.received
		r.piece = slices.Grow(r.piece[:0], rest)[:rest]
		n, err := io.ReadAtLeast(r.reader, r.piece, 1)
		if err != nil {
			return err
		}
		if err := r.check(r.piece[:n]); err != nil {
			return err
		}
	}
	return nil
}

// exchangeAll expects what want writes for each of the key's places in turn.
func (r *replyStream) exchangeAll(want func(place uint64)) error {
	for place := range r.data.elements {
		want(place)
		if len(r.replies) >= 64<<10 || place == r.data.elements-1 {
			if err := r.exchange(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) readWholeList(ctx context.Context, s *server, title string) error {
	return b.timed(s, title, func() error {
		return s.withStream(ctx, func(r *replyStream) error {
			r.ask("LRANGE", 0, 2).word("0").word("-1")
			r.want().array(r.data.elements)
			return r.exchangeAll(func(place uint64) { r.want().value(r.data.id(0, place)) })
		})
	})
}

func (b *bench) readWholeString(ctx context.Context, s *server, title string) error {
	return b.timed(s, title, func() error {
		return s.withStream(ctx, func(r *replyStream) error {
			r.ask("GET", 0, 0)
			r.want().header('$', r.data.stringSize())
			if err := r.exchangeAll(func(place uint64) { r.want().text(0, place, place+1) }); err != nil {
				return err
			}
			r.want().raw("\r\n")
			return r.exchange()
		})
	})
}

// readHashSlowly has clients read the whole hash, while another writes and reads
// a key of its own every millisecond.
func (b *bench) readHashSlowly(ctx context.Context, s *server, title string) error {
	const clients = 5
	var longest time.Duration
	err := s.withStream(ctx, func(other *replyStream) error {
		probe := func() error {
			set(&other.batch, 1)
			get(&other.batch, 1)
			began := time.Now()
			err := other.exchange()
			longest = max(longest, time.Since(began))
			return err
		}
		return b.timed(s, title, func() error {
			return whileRepeating(ctx, time.Millisecond, probe, func(ctx context.Context) error {
				group, ctx := errgroup.WithContext(ctx)
				for range clients {
					group.Go(func() error {
						return s.withStream(ctx, func(r *replyStream) error { return r.readHash(ctx, b.duration) })
					})
				}
				return group.Wait()
			})
		})
	})
	if err == nil {
		b.report.checkTime(title+", longest wait of another client", longest, waitLimit)
	}
	return err
}

// readHash expects every field once, in any order. It stalls after the reply's
// first line, and for as long again in short pauses.
func (r *replyStream) readHash(ctx context.Context, stall time.Duration) error {
	const pauses = 16
	fields := r.data.elements
	r.ask("HGETALL", 0, 0)
	r.want().array(2 * fields)
	if err := r.exchange(); err != nil {
		return err
	}
	if err := sleep(ctx, stall); err != nil {
		return err
	}
	seen := make([]bool, fields)
	for i := range fields {
		if i%(fields/pauses) == 0 {
			if err := sleep(ctx, stall/pauses); err != nil {
				return err
			}
		}
		field, err := r.reader.Peek(len(memberHeader) + keyDigits)
		if err != nil {
			return err
		}
		id, err := strconv.ParseUint(string(field[len(memberHeader):]), 10, 64)
		if err != nil || id >= fields || seen[id] {
			return fmt.Errorf("%w for HGETALL: %q is no field, or came twice", errWrongReply, field)
		}
		seen[id] = true
		r.want().member(id).value(id)
		if err := r.exchange(); err != nil {
			return err
		}
	}
	return nil
}
