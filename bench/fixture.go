//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"time"
)

const (
	// maxID is the greatest number that fits the digits of a value or a member.
	maxID = 1e10 - 1

	// smallLength is the length of a small value, and the least of a large one.
	smallLength = 16
)

type memberStyle int

const (
	shortMembers   memberStyle = iota // memberPrefix and the ID's digits
	integerMembers                    // the ID, as an intset holds it
	textMembers                       // the ID's value
)

// collections describes a dataset whose keys hold many elements each. An element
// has an ID, of which its member and its value are functions. Its place is its
// index in a list, stream or string, and both its rank and score in a sorted set.
type collections struct {
	elements uint64 // per key
	shared   uint64 // how many IDs a key has in common with the next
	step     uint64 // scatters the IDs over the places
	members  memberStyle

	added     uint64   // how many fresh IDs have been given out
	bitCounts []uint64 // by key; 0 until known
}

func (d *dataset) id(key, place uint64) uint64 { return d.firstID(key) + place*d.step%d.elements }

func (d *dataset) firstID(key uint64) uint64 { return key * (d.elements - d.shared) }

// freshID is greater than any before.
func (d *dataset) freshID() uint64 {
	d.added++
	return d.keys*d.elements + d.added
}

// stringSize is the length of a string that joins a key's values.
func (d *dataset) stringSize() uint64 { return d.elements * uint64(d.valueSize) }

func (d *dataset) bitCount(key uint64) uint64 {
	if d.bitCounts == nil {
		d.bitCounts = make([]uint64, d.keys)
	}
	if d.bitCounts[key] == 0 {
		var buf [128]byte
		for place := range d.elements {
			for _, c := range d.appendValue(buf[:0], d.id(key, place)) {
				d.bitCounts[key] += uint64(bits.OnesCount8(c))
			}
		}
	}
	return d.bitCounts[key]
}

func (d *dataset) describeCollections() string {
	return fmt.Sprintf("%s x %s", formatCount(float64(d.keys)), formatCount(float64(d.elements)))
}

// A fixture is values of one type and size, and the rows that run on them. Writes
// spoil the replies of reads, so the rows are listed in an order that works.
type fixture struct {
	name    string
	servers []string
	layout
	filler filler
	rows   []row
}

// A layout is a fixture's size before -scale, and the form of its elements.
type layout struct {
	keys, elements uint64
	valueSize      int
	members        memberStyle
	ordered        bool // IDs rise with the place
	overlapping    bool // a key shares half its IDs with the next
}

func (l layout) with(members memberStyle) layout {
	l.members = members
	return l
}

func (l layout) inOrder() layout {
	l.ordered = true
	return l
}

// A filler appends the requests that write a key's places from first up to end.
type filler struct {
	write func(b *batch, key, first, end uint64)
	joins bool // the elements make one string
}

// newFixture puts the fixture's name before those of its rows.
func newFixture(name string, servers []string, l layout, f filler, rows ...row) fixture {
	for i := range rows {
		rows[i].name = name + "-" + rows[i].name
	}
	return fixture{name: name, servers: servers, layout: l, filler: f, rows: rows}
}

// dataset scales the number of small values, or else the length of large ones.
func (l layout) dataset(o *options) *dataset {
	if l.elements <= smallLength {
		l.keys = o.scaled(l.keys)
	} else {
		l.elements = max(o.scaled(l.elements), smallLength)
	}
	d := textData(l.keys, l.valueSize)
	d.collections = collections{elements: l.elements, step: 1, members: l.members}
	if !l.ordered {
		d.step = stride(l.elements, math.Phi-1)
	}
	if l.overlapping {
		d.shared = l.elements / 2
	}
	return d
}

// fillLoad writes the data's keys, numbered from firstKey. One connection writes
// a value that takes several commands, which keeps its elements in order.
func (b *bench) fillLoad(s *server, f filler, data *dataset, firstKey uint64) load {
	chunk, depth := uint64(100), pipelineDepth
	if f.joins {
		chunk, depth = uint64(mib/data.valueSize), 1
		if s.name == kvrocks {
			chunk = data.elements // it rewrites the whole string for each APPEND
		}
	}
	chunks := (data.elements + chunk - 1) / chunk
	l := load{connections: 1, depth: depth, count: data.keys * chunks, data: data, keys: countFrom(0)}
	if chunks == 1 {
		l.connections, l.depth, l.keys = b.connections, pipelineDepth, eachOnce(data.keys, 0, nil)
	}
	l.command = func(b *batch, n uint64) {
		first := n % chunks * chunk
		f.write(b, firstKey+n/chunks, first, min(first+chunk, data.elements))
	}
	return l
}

// loadFixture fills an empty server, leaves it at rest, and returns the time of the fill.
func (b *bench) loadFixture(ctx context.Context, s *server, f fixture) (took time.Duration, err error) {
	err = turn(ctx, s, func(ctx context.Context) error {
		if s.emptyDisk, err = diskUse(s.dir); err != nil {
			return err
		}
		o, err := generate(ctx, s.port, b.fillLoad(s, f.filler, s.data, 0))
		if err != nil {
			return err
		}
		took = o.elapsed
		b.log.Debug("loaded", "server", s.label, "fixture", f.name, "time", took)
		if err := b.rest(ctx, s, "the load of "+f.name); err != nil || !s.cold || s.profile == "" {
			return err
		}
		return s.reopen(ctx)
	})
	if err != nil {
		return 0, fmt.Errorf("load %s: %w", f.name, err)
	}
	return took, nil
}

// eachFixture lends use fresh, empty servers for each of the suite's fixtures.
func (b *bench) eachFixture(ctx context.Context, su suite, budget int64, cold bool, use func(fixture, []*server) error) error {
	for _, f := range su.fixtures {
		part := suite{name: su.name + "-" + f.name, servers: f.servers}
		servers, err := b.startServers(ctx, part, f.dataset(&b.options), budget, cold)
		if err != nil {
			return err
		}
		if err := use(f, servers); err != nil {
			return err
		}
		if err := b.retire(ctx, servers...); err != nil {
			return err
		}
	}
	return nil
}
