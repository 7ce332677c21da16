//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A measurement is one server's figures for one row.
type measurement struct {
	server       string
	rate         float64
	p99          time.Duration
	serverCPU    time.Duration // per command
	generatorCPU time.Duration // per command
	peakRSS      int64
	disk         int64
}

// rowLoad is the row's work on the server's data. Equal seeds give equal work.
func (b *bench) rowLoad(s *server, r row, duration time.Duration, seed uint64) load {
	random := rand.New(rand.NewPCG(seed, uint64(duration)))
	l := load{
		connections: b.connections, depth: r.depth, duration: duration, data: s.data,
		command: r.command, keys: r.keys(s.data.keys, b.skew, random), random: random,
	}
	if r.connections > 0 {
		l.connections = min(l.connections, r.connections)
	}
	if r.fills {
		l.count, l.duration = s.data.keys, 0
	}
	return l
}

// pipelined is a load without an end; the caller sets its count or duration.
func (b *bench) pipelined(s *server, c command, keys picker) load {
	return load{connections: b.connections, depth: pipelineDepth, data: s.data, command: c, keys: keys}
}

// turn runs work on one server, with the page cache as that server has it.
func turn(ctx context.Context, s *server, work func(context.Context) error) error {
	if s.cold {
		return s.explain(withoutPageCache(ctx, s.dir, work))
	}
	return s.explain(work(ctx))
}

// rest waits for the server's background work, and notes if it did not end.
func (b *bench) rest(ctx context.Context, s *server, after string) error {
	began := time.Now()
	rested, err := s.rest(ctx, b.restWindow, b.restLimit)
	if err != nil {
		return err
	}
	b.log.Debug("waited for rest", "server", s.label, "time", time.Since(began).Round(time.Millisecond))
	if !rested {
		b.report.note("%s was still busy %v after %s; the next figures may suffer from that.", s.label, b.restLimit, after)
	}
	return nil
}

func (b *bench) runRow(ctx context.Context, s *server, r row, duration time.Duration, seed uint64) (o outcome, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var conclude func(uint64) error
	if r.prepare != nil {
		if conclude, err = r.prepare(ctx, s); err != nil {
			return o, err
		}
	}
	if o, err = generate(ctx, s.port, b.rowLoad(s, r, duration, seed)); err == nil && conclude != nil {
		began := time.Now()
		err = conclude(o.answered)
		o.elapsed += time.Since(began)
	}
	return o, err
}

// measure runs the row on one server, and leaves that server at rest.
func (b *bench) measure(ctx context.Context, s *server, r row, duration time.Duration, seed uint64) (measurement, error) {
	m := measurement{server: s.label}
	err := turn(ctx, s, func(ctx context.Context) error {
		if r.warmUp && b.warmUp > 0 {
			if _, err := generate(ctx, s.port, b.rowLoad(s, r, b.warmUp, ^seed)); err != nil {
				return err
			}
		}
		before, err := s.cpu()
		if err != nil {
			return err
		}
		o, err := b.runRow(ctx, s, r, duration, seed)
		if err != nil {
			return err
		}
		after, err := s.cpu()
		if err != nil {
			return err
		}
		m.rate, m.p99 = o.rate(), o.p99
		m.serverCPU, m.generatorCPU = (after-before)/time.Duration(o.answered), o.cpu/time.Duration(o.answered)
		b.log.Debug("measured", "server", s.label, "row", r.name, "rate", formatCount(m.rate), "p99", m.p99, "cpu", m.serverCPU)

		if err := b.rest(ctx, s, r.name); err != nil {
			return err
		}
		if _, err := s.rss(); err != nil {
			return err
		}
		m.peakRSS = s.peak
		m.disk, err = diskUse(s.dir)
		return err
	})
	if err != nil {
		return m, fmt.Errorf("row %s: %w", r.name, err)
	}
	return m, nil
}

// compare shares the row's time among rounds, in which the servers take turns,
// and returns each server's medians.
func (b *bench) compare(ctx context.Context, servers []*server, r row, rounds int) ([]measurement, error) {
	results := make([][]measurement, len(servers))
	for round := range rounds {
		b.seed++ // a repeated sequence of keys would find itself cached
		for place := range servers {
			i := (place + round) % len(servers)
			m, err := b.measure(ctx, servers[i], r, b.duration/time.Duration(rounds), b.seed)
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], m)
		}
	}
	medians := make([]measurement, len(servers))
	for i, all := range results {
		m := all[rounds-1] // for the sizes
		m.rate = median(all, func(m measurement) float64 { return m.rate })
		m.p99 = median(all, func(m measurement) time.Duration { return m.p99 })
		m.serverCPU = median(all, func(m measurement) time.Duration { return m.serverCPU })
		m.generatorCPU = median(all, func(m measurement) time.Duration { return m.generatorCPU })
		medians[i] = m
	}
	return medians, nil
}

func median[T cmp.Ordered](all []measurement, figure func(measurement) T) T {
	var figures []T
	for _, m := range all {
		figures = append(figures, figure(m))
	}
	return middle(figures)
}

func middle[T cmp.Ordered](figures []T) T {
	slices.Sort(figures)
	return figures[len(figures)/2]
}

// contenders picks terrace's measurement and the fastest other. Either may be nil.
func contenders(all []measurement) (ours, peer *measurement) {
	for i := range all {
		if m := &all[i]; m.server == terrace {
			ours = m
		} else if peer == nil || m.rate > peer.rate {
			peer = m
		}
	}
	return ours, peer
}
