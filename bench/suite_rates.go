//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// cachedRows is the name, in -rows, of the pass with the page cache left alone.
const cachedRows = "cached"

func (b *bench) chosenRows(su suite) []row {
	return slices.DeleteFunc(slices.Clone(su.rows), func(r row) bool { return !r.fills && !b.rows.has(r.name) })
}

func (b *bench) beyondRAM(ctx context.Context, su suite) error {
	for _, data := range b.largeData() {
		b.report.section("Beyond RAM, %v in %s MiB", data, formatMiB(b.budget))
		servers, err := b.startServers(ctx, su, data, b.budget, true)
		if err != nil {
			return err
		}
		if err := b.coldPass(ctx, servers, b.chosenRows(su)); err != nil {
			return err
		}
		if err := b.cachedPass(ctx, servers, b.chosenRows(su)); err != nil {
			return err
		}
		if s := servers[0]; s.name == terrace && b.large == nil {
			b.large, servers = s, servers[1:]
		}
		if err := b.retire(ctx, servers...); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) coldPass(ctx context.Context, servers []*server, rows []row) error {
	var disk int64
	for _, r := range rows {
		all, err := b.compare(ctx, servers, r, 1)
		if err != nil {
			return err
		}
		ours, peer := contenders(all)
		b.report.comparison(r, ours, peer, true)
		if ours != nil {
			disk = max(disk, ours.disk)
		}
	}
	s := servers[0]
	if s.name != terrace {
		return nil
	}
	b.report.checkBytes("disk at rest, the most after any row", disk, s.data.rawBytes())
	return b.checkFull(ctx, s)
}

// cachedPass repeats the read rows with all files in the page cache, which
// gives a server that reads through it far more memory than its budget.
func (b *bench) cachedPass(ctx context.Context, servers []*server, rows []row) error {
	rows = slices.DeleteFunc(rows, func(r row) bool { return !r.cached })
	if !b.rows.has(cachedRows) || len(rows) == 0 {
		return nil
	}
	b.report.section("%s, page cache warm", b.report.title)
	for _, s := range servers {
		s.cold = false
		if err := warmPageCache(s.dir); err != nil {
			return err
		}
	}
	for _, r := range rows {
		all, err := b.compare(ctx, servers, r, 1)
		if err != nil {
			return err
		}
		r.target = 0
		ours, peer := contenders(all)
		b.report.comparison(r, ours, peer, false)
	}
	return b.checkPeak(servers[0], "peak RSS")
}

func (b *bench) inMemory(ctx context.Context, su suite) error {
	data := textData(b.scaled(1e6), cmp.Or(b.valueSize, 100))
	budget := max(1024*mib, 4*data.rawBytes()) // room to keep every key hot
	b.report.section("In memory, %v in %s MiB, medians of %d rounds", data, formatMiB(budget), b.rounds)
	servers, err := b.startServers(ctx, su, data, budget, false)
	if err != nil {
		return err
	}
	footprints := map[string]footprint{}
	for _, s := range servers {
		if footprints[s.name], err = b.fillAndWeigh(ctx, s); err != nil {
			return err
		}
		b.report.note("RSS of %s: %v.", s.label, footprints[s.name])
	}
	for _, r := range b.chosenRows(su) {
		all, err := b.compare(ctx, servers, r, b.rounds)
		if err != nil {
			return err
		}
		ours, peer := contenders(all)
		b.report.comparison(r, ours, peer, true)
	}
	if b.servers.has(terrace) && b.servers.has(valkey) {
		ours, peer := footprints[terrace].perKey(), footprints[valkey].perKey()
		b.report.check("RSS per hot key", formatFigure(ours)+" B", formatFigure(peer)+" B (valkey)", ours <= peer)
	}
	if err := b.checkFull(ctx, servers[0]); err != nil {
		return err
	}
	return b.retire(ctx, servers...)
}

// A footprint is a server's RSS at rest, before and after the fill.
type footprint struct {
	empty, full int64
	keys        uint64
}

func (f footprint) perKey() float64 { return float64(f.full-f.empty) / float64(f.keys) }

func (f footprint) String() string {
	return fmt.Sprintf("%s MiB empty, %s MiB filled, %s B per key", formatMiB(f.empty), formatMiB(f.full), formatFigure(f.perKey()))
}

func (b *bench) fillAndWeigh(ctx context.Context, s *server) (f footprint, err error) {
	f.keys = s.data.keys
	if err := b.rest(ctx, s, "its start"); err != nil {
		return f, err
	}
	if f.empty, err = s.rss(); err != nil {
		return f, s.explain(err)
	}
	if _, err := b.measure(ctx, s, fillRow(0), 0, 0); err != nil {
		return f, err
	}
	f.full, err = s.rss()
	return f, s.explain(err)
}

// tenfold compares terrace with itself on a tenth of the keys.
func (b *bench) tenfold(ctx context.Context, su suite) error {
	usual := b.largeData()[0]
	grown := textData(min(10*usual.keys, maxKeys), usual.valueSize)
	b.report.section("Ten times the keys, %v in %s MiB", grown, formatMiB(b.budget))
	var servers []*server
	for _, data := range []*dataset{grown, usual} {
		started, err := b.startServers(ctx, su, data, b.budget, true)
		if err != nil {
			return err
		}
		servers = append(servers, started...)
	}
	servers[1].label = "terrace with " + usual.String()
	for _, r := range b.chosenRows(su) {
		all, err := b.compare(ctx, servers, r, 1)
		if err != nil {
			return err
		}
		b.report.comparison(r, &all[0], &all[1], false)
	}
	if err := b.checkFull(ctx, servers[0]); err != nil {
		return err
	}
	return b.retire(ctx, servers...)
}
