//go:build linux

package main

import (
	"context"
	"fmt"
)

// tightBudget is the least maxmemory for which the limit on RSS is promised.
const tightBudget = 64 * mib

// typesBudget is the memory of a server whose collections do not fit in it.
func (o *options) typesBudget() int64 {
	if o.given["budget"] {
		return o.budget
	}
	return tightBudget
}

func (b *bench) families(ctx context.Context, su suite) error {
	b.report.section("Each family in memory, keys x elements, medians of %d rounds", b.rounds)
	return b.compareHot(ctx, su)
}

func (b *bench) compareHot(ctx context.Context, su suite) error {
	budget := int64(max(b.scale, 1) * 1024 * mib) // room to keep every value hot
	return b.eachFixture(ctx, su, budget, false, func(f fixture, servers []*server) error {
		return b.compareFixture(ctx, f, servers, b.rounds)
	})
}

func (b *bench) largeValues(ctx context.Context, su suite) error {
	b.report.section("One large value in %s MiB, keys x elements", formatMiB(b.typesBudget()))
	b.report.note("The P1 rows have few connections on every server, as Kvrocks answers only a few of those commands a second.")
	return b.compareCold(ctx, su)
}

func (b *bench) coldFamilies(ctx context.Context, su suite) error {
	b.report.section("Small values beyond RAM in %s MiB, keys x elements", formatMiB(b.typesBudget()))
	return b.compareCold(ctx, su)
}

func (b *bench) compareCold(ctx context.Context, su suite) error {
	var peak int64
	err := b.eachFixture(ctx, su, b.typesBudget(), true, func(f fixture, servers []*server) error {
		err := b.compareFixture(ctx, f, servers, 1)
		if s := servers[0]; s.name == terrace {
			peak = max(peak, s.peak)
		}
		return err
	})
	if err == nil && peak > 0 {
		b.report.checkBytes("peak RSS, the loads included", peak, b.typesBudget()+rssAllowance)
	}
	return err
}

func (b *bench) compareFixture(ctx context.Context, f fixture, servers []*server, rounds int) error {
	for _, s := range servers {
		took, err := b.loadFixture(ctx, s, f)
		if err != nil {
			return err
		}
		if s.cold {
			b.report.note("Load of %s on %s: %s s.", f.name, s.label, formatFigure(took.Seconds()))
		}
	}
	for _, r := range f.rows {
		all, err := b.compare(ctx, servers, r, rounds)
		if err != nil {
			return err
		}
		r.title = fmt.Sprintf("%s, %v: %s", f.name, servers[0].data, r.title)
		ours, peer := contenders(all)
		b.report.comparison(r, ours, peer, true)
	}
	return nil
}
