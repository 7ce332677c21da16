//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// sampleSize is how many old keys, and how many of the last written, are read
// back after a restart.
const sampleSize = 20_000

func (b *bench) restarts(ctx context.Context, su suite) error {
	s, err := b.largeServer(ctx, su)
	if err != nil {
		return err
	}
	b.report.section("Restart, from exec to the first right `GET`, %v in %s MiB", s.data, formatMiB(s.budget))
	err = turn(ctx, s, func(ctx context.Context) error {
		took, err := b.restartAfterStop(ctx, s)
		if err != nil {
			return fmt.Errorf("after a clean stop: %w", err)
		}
		b.report.checkTime("after a clean stop", took, 500*time.Millisecond)

		// The length of the log's tail depends on the moment, so the kills come at different ones.
		var slowest time.Duration
		for kill := range b.rounds {
			took, err := b.restartAfterKill(ctx, s, b.duration*time.Duration(kill+1)/time.Duration(b.rounds))
			if err != nil {
				return fmt.Errorf("after a kill: %w", err)
			}
			slowest = max(slowest, took)
		}
		b.report.checkTime(fmt.Sprintf("after `kill -9` under write load, the slowest of %d", b.rounds), slowest, 3*time.Second)
		return nil
	})
	if err != nil {
		return err
	}
	return b.checkPeak(s, "peak RSS")
}

func (b *bench) restartAfterStop(ctx context.Context, s *server) (time.Duration, error) {
	size, err := s.size(ctx)
	if err != nil {
		return 0, err
	}
	if err := s.stop(ctx); err != nil {
		return 0, err
	}
	return b.restart(ctx, s, size, size, nil)
}

// restartAfterKill writes new keys, so that a lost write shows, and kills the
// server in the midst of that.
func (b *bench) restartAfterKill(ctx context.Context, s *server, delay time.Duration) (time.Duration, error) {
	size, err := s.size(ctx)
	if err != nil {
		return 0, err
	}
	killed := make(chan error, 1)
	timer := time.AfterFunc(delay, func() {
		_, err := s.rss()
		s.kill()
		killed <- err
	})
	o, err := generate(ctx, s.port, b.pipelined(s, set, countFrom(s.nextKey)))
	if timer.Stop() {
		return 0, fmt.Errorf("the writes failed too early: %w", err)
	}
	if err := <-killed; err != nil {
		return 0, err
	}
	if !errors.Is(err, errConnectionLost) {
		return 0, err
	}

	sent := o.answered + uint64(len(o.unanswered))
	s.nextKey += sent
	slices.Sort(o.unanswered)
	var acknowledged []uint64
	for key := s.nextKey - min(sent, sampleSize); key < s.nextKey; key++ {
		if _, open := slices.BinarySearch(o.unanswered, key); !open {
			acknowledged = append(acknowledged, key)
		}
	}
	return b.restart(ctx, s, size+o.answered, size+sent, acknowledged)
}

// restart times a start from files that are not cached. Then it checks DBSIZE,
// the given keys and a sample of the data set.
func (b *bench) restart(ctx context.Context, s *server, leastKeys, mostKeys uint64, keys []uint64) (time.Duration, error) {
	if err := evictPageCache(s.dir); err != nil {
		return 0, err
	}
	took, err := s.start(ctx, s.getFirstKey)
	if err != nil {
		return 0, err
	}
	b.log.Debug("restarted", "time", took)
	if err := s.checkSize(ctx, leastKeys, mostKeys); err != nil {
		return 0, err
	}
	scattered := eachOnce(s.data.keys, 0, nil)
	for range sampleSize {
		keys = append(keys, scattered())
	}
	next := countFrom(0)
	reads := b.pipelined(s, get, func() uint64 { return keys[next()] })
	reads.count = uint64(len(keys))
	if _, err := generate(ctx, s.port, reads); err != nil {
		return 0, err
	}
	return took, b.rest(ctx, s, "a restart")
}
