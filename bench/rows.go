//go:build linux

package main

import "fmt"

// A row is one line of a comparison.
type row struct {
	name    string // for -rows
	title   string
	depth   int // commands per pipeline
	command command
	keys    distribution
	target  float64 // the least ratio to the peer's rate; 0 for none
	goal    float64 // the ratio to aim for beyond that; only printed

	connections int // if set, caps -connections, for a row that a peer is very slow at
	prepare     preparation
	job         job // if set, is all that the row does

	fills  bool // visits every key once, however long that takes
	warmUp bool // first runs unmeasured, so that the popular keys are cached
	cached bool // runs again with the page cache left alone
}

func (r row) label() string {
	switch {
	case r.job != nil:
		return r.title
	case r.connections > 0:
		return fmt.Sprintf("%s, P%d on at most %d connections", r.title, r.depth, r.connections)
	}
	return fmt.Sprintf("%s, P%d", r.title, r.depth)
}

const pipelineDepth = 16

func fillRow(target float64) row {
	return row{
		name: "fill", title: "fill with new keys", depth: pipelineDepth,
		command: set, keys: eachOnce, target: target, fills: true,
	}
}

func uniformGetRow(target float64) row {
	return row{
		name: "get16", title: "uniform `GET`", depth: pipelineDepth,
		command: get, keys: uniform, target: target, cached: true,
	}
}

func beyondRows() []row {
	return []row{
		fillRow(2),
		uniformGetRow(2),
		{name: "get1", title: "uniform `GET`", depth: 1, command: get, keys: uniform, target: 2, cached: true},
		{name: "zipf95", title: "Zipf, 95% `GET`", depth: 16, command: mix(95, get, set), keys: zipf, target: 3, warmUp: true, cached: true},
		{name: "zipf50", title: "Zipf, 50% `GET`", depth: 16, command: mix(50, get, set), keys: zipf, target: 2, warmUp: true},
		{name: "set16", title: "uniform overwrite", depth: 16, command: set, keys: uniform, target: 1},
	}
}

func hotRows() []row {
	return []row{
		{name: "get16", title: "`GET`", depth: 16, command: get, keys: uniform, target: 1},
		{name: "set16", title: "`SET`", depth: 16, command: set, keys: uniform, target: 1},
		{name: "get1", title: "`GET`", depth: 1, command: get, keys: uniform, target: 0.9},
		{name: "set1", title: "`SET`", depth: 1, command: set, keys: uniform, target: 0.9},
	}
}

func tenfoldRows() []row { return []row{fillRow(0.5), uniformGetRow(0.5)} }
