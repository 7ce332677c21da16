//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	redigo "github.com/gomodule/redigo/redis"
)

const waitLimit = 100 * time.Millisecond

func (b *bench) waits(ctx context.Context, su suite) error {
	s, err := b.largeServer(ctx, su)
	if err != nil {
		return err
	}
	b.report.section("Longest wait of a hot `GET`, %v in %s MiB", s.data, formatMiB(s.budget))
	err = turn(ctx, s, func(ctx context.Context) error {
		writeRate, err := b.waitDuringFill(ctx, s)
		if err != nil {
			return err
		}
		if err := b.waitDuringHalving(ctx, s); err != nil {
			return err
		}
		return b.waitDuringExpiry(ctx, s, writeRate)
	})
	if err != nil {
		return err
	}
	return b.checkPeak(s, "peak RSS")
}

// checkWait reads one hot key every millisecond while work runs, reports the
// longest wait, and leaves the server at rest.
func (b *bench) checkWait(ctx context.Context, s *server, during string, work func(context.Context) error) error {
	var longest time.Duration
	err := s.withConnection(ctx, func(conn redigo.Conn) error {
		for range 100 { // makes the key hot under any policy
			if err := s.getFirstKey(conn); err != nil {
				return err
			}
		}
		probe := func() error {
			began := time.Now()
			err := s.getFirstKey(conn)
			longest = max(longest, time.Since(began))
			return err
		}
		return whileRepeating(ctx, time.Millisecond, probe, work)
	})
	if err != nil {
		return fmt.Errorf("during %s: %w", during, err)
	}
	b.report.checkTime("during "+during, longest, waitLimit)
	return b.rest(ctx, s, during)
}

// waitDuringFill adds new keys at full speed, and returns their rate.
func (b *bench) waitDuringFill(ctx context.Context, s *server) (float64, error) {
	fill := b.pipelined(s, set, countFrom(s.nextKey))
	fill.duration = b.duration
	var o outcome
	err := b.checkWait(ctx, s, "a fill", func(ctx context.Context) (err error) {
		o, err = generate(ctx, s.port, fill)
		return err
	})
	s.nextKey += o.answered
	return o.rate(), err
}

// waitDuringHalving follows the fill, which has left the memory full.
func (b *bench) waitDuringHalving(ctx context.Context, s *server) error {
	setBudget := func(ctx context.Context, budget int64) error {
		_, err := s.do(ctx, "CONFIG", "SET", "maxmemory", budget)
		return err
	}
	err := b.checkWait(ctx, s, "a halving of `maxmemory`", func(ctx context.Context) error {
		if err := setBudget(ctx, s.budget/2); err != nil {
			return err
		}
		return sleep(ctx, b.duration/2)
	})
	if err != nil {
		return err
	}
	rss, err := s.rss()
	if err != nil {
		return err
	}
	b.report.checkBytes("RSS after the halving", rss, s.budget/2+rssAllowance)
	return setBudget(ctx, s.budget)
}

func (b *bench) waitDuringExpiry(ctx context.Context, s *server, writeRate float64) error {
	count := b.scaled(1e6)
	size, err := s.size(ctx)
	if err != nil {
		return err
	}
	// All keys must be written before their common deadline; if not, write them again.
	var deadline time.Time
	lead := time.Second + time.Duration(1.5*float64(count)/writeRate*float64(time.Second))
	for ; time.Until(deadline) < waitLimit; lead *= 2 {
		deadline = time.Now().Add(lead)
		fill := b.pipelined(s, setUntil(deadline), countFrom(s.nextKey))
		fill.count = count
		if _, err := generate(ctx, s.port, fill); err != nil {
			return err
		}
	}
	s.nextKey += count
	before, err := s.expiredKeys(ctx)
	if err != nil {
		return err
	}
	during := fmt.Sprintf("the expiry of %s keys at once", formatCount(float64(count)))
	err = b.checkWait(ctx, s, during, func(ctx context.Context) error {
		if err := sleep(ctx, time.Until(deadline)); err != nil {
			return err
		}
		return b.awaitExpiry(ctx, s, before, count)
	})
	if err != nil {
		return err
	}
	return s.checkSize(ctx, size, size)
}

// awaitExpiry waits until count more keys have expired than before. It watches
// INFO, as DBSIZE could leave out keys whose removal is still to come.
func (b *bench) awaitExpiry(ctx context.Context, s *server, before, count uint64) error {
	began := time.Now()
	for last, progress := before, began; last-before < count; {
		if err := sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
		expired, err := s.expiredKeys(ctx)
		if err != nil {
			return err
		}
		if expired > last {
			last, progress = expired, time.Now()
		} else if time.Since(progress) > replyTimeout {
			return fmt.Errorf("expiry stopped at %d of %d keys", last-before, count)
		}
	}
	b.report.note("The expired keys were gone %s s after their deadline.", formatFigure(time.Since(began).Seconds()))
	return nil
}

func (s *server) expiredKeys(ctx context.Context) (uint64, error) {
	info, err := redigo.String(s.do(ctx, "INFO", "stats"))
	if err != nil {
		return 0, err
	}
	field := regexp.MustCompile(`(?m)^expired_keys:(\d+)`).FindStringSubmatch(info)
	if field == nil {
		return 0, errors.New("INFO stats has no expired_keys")
	}
	return strconv.ParseUint(field[1], 10, 64)
}
