//go:build linux

package main

import (
	"context"
	"fmt"
)

// rssAllowance is how far the RSS may rise above maxmemory.
const rssAllowance = 32 * mib

// checkPeak reports terrace's peak RSS so far. Peers have no such limit.
func (b *bench) checkPeak(s *server, what string) error {
	if s.name != terrace {
		return nil
	}
	if _, err := s.rss(); err != nil {
		return s.explain(err)
	}
	b.report.checkBytes(what, s.peak, s.budget+rssAllowance)
	return nil
}

// checkFull ends the rows on a data set: terrace must hold exactly its keys.
func (b *bench) checkFull(ctx context.Context, s *server) error {
	if s.name != terrace {
		return nil
	}
	if err := s.checkSize(ctx, s.data.keys, s.data.keys); err != nil {
		return s.explain(err)
	}
	return b.checkPeak(s, "peak RSS")
}

func (b *bench) peakRSS(ctx context.Context, su suite) error {
	const budget, randomSize = tightBudget, 4096
	b.report.section("Peak RSS in %s MiB, through a fill at full speed and random reads, and with many clients", formatMiB(budget))
	err := b.growAndRead(ctx, su, budget, randomData(b.scaled(10*budget/randomSize), randomSize), "random", 1)
	if err != nil {
		return err
	}
	if err := b.growAndRead(ctx, su, budget, textData(b.scaled(20e6), keyDigits), "tiny", 20, 4, 1); err != nil {
		return err
	}
	return b.manyClients(ctx, su, budget)
}

// growAndRead fills one server in steps, each up to the data's keys over the
// next divisor, and reads at random after each.
func (b *bench) growAndRead(ctx context.Context, su suite, budget int64, data *dataset, kind string, divisors ...uint64) error {
	servers, err := b.startServers(ctx, su, data, budget, true)
	if err != nil {
		return err
	}
	s, part := servers[0], *data
	s.data, s.nextKey = &part, 0
	for _, divisor := range divisors {
		part.keys = data.keys / divisor
		if part.keys == s.nextKey {
			continue
		}
		fill := b.pipelined(s, set, countFrom(s.nextKey))
		fill.count, s.nextKey = part.keys-s.nextKey, part.keys
		var written, read outcome
		err := turn(ctx, s, func(ctx context.Context) (err error) {
			if written, err = generate(ctx, s.port, fill); err != nil {
				return err
			}
			if read, err = generate(ctx, s.port, b.rowLoad(s, uniformGetRow(0), b.duration/2, divisor)); err != nil {
				return err
			}
			return s.checkSize(ctx, part.keys, part.keys)
		})
		if err != nil {
			return err
		}
		what := fmt.Sprintf("%v, %s (%s writes, %s reads per s)", &part, kind, formatCount(written.rate()), formatCount(read.rate()))
		if err := b.checkPeak(s, what); err != nil {
			return err
		}
	}
	return b.retire(ctx, s)
}
