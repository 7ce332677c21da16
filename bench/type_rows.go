//go:build linux

package main

import (
	"slices"
	"strings"
)

// typeRow is a row of random keys at the usual depth. Its name is the commands
// in its title.
func typeRow(title string, c command) row {
	var names []string
	for i, part := range strings.Split(title, "`") {
		if i%2 == 1 {
			names = append(names, strings.ToLower(strings.Fields(part)[0]))
		}
	}
	return row{name: strings.Join(names, "+"), title: title, depth: pipelineDepth, command: c, keys: uniform}
}

func (r row) named(name string) row {
	r.name = name
	return r
}

func (r row) aiming(first, goal float64) row {
	r.target, r.goal = first, goal
	return r
}

// unpipelined keeps few commands in flight, so that a peer that answers only a
// few a second can still end the row in time.
func (r row) unpipelined(connections int) row {
	r.depth, r.connections = 1, connections
	return r
}

func familyFixtures() []fixture {
	var (
		small    = layout{keys: 50_000, elements: smallLength, valueSize: 32}
		large    = layout{keys: 4, elements: 100_000, valueSize: 100}
		megabyte = layout{keys: 4, elements: 10_000, valueSize: 100}
		fixtures []fixture
	)
	add := func(name string, l layout, f filler, rows ...row) {
		servers := []string{terrace, valkey, redis}
		if strings.HasPrefix(name, "bloom") {
			servers = []string{terrace, kvrocks} // the others need a module for it
		}
		rows = slices.Clone(rows)
		for i := range rows {
			rows[i] = rows[i].aiming(0.7, 1)
		}
		fixtures = append(fixtures, newFixture(name, servers, l, f, rows...))
	}
	addBoth := func(name string, small, large layout, f filler, rows ...row) {
		add(name+"-small", small, f, rows...)
		add(name+"-large", large, f, rows...)
	}

	lrange10, queue := typeRow("`LRANGE` of 10", lrange), typeRow("`RPUSH` + `LPOP`", both(rpush, lpop))
	add("list-small", small, filler{write: fillList}, lrange10, typeRow("`SORT ALPHA`", sortList), queue)
	add("list-large", large, filler{write: fillList}, lrange10, typeRow("`LINDEX`", lindex), queue)

	getField, setField := typeRow("`HGET`", hget), typeRow("`HSET`", hset)
	add("hash-small", small.inOrder(), filler{write: fillHash}, getField, typeRow("`HGETALL`", hgetall), setField)
	add("hash-large", large, filler{write: fillHash}, getField, setField)

	setRows := []row{typeRow("`SISMEMBER`", hasMember("SISMEMBER")), typeRow("`SADD` + `SREM`", saddAndSrem)}
	add("intset-small", small.with(integerMembers), filler{write: fillSet}, setRows...)
	addBoth("set", small, large, filler{write: fillSet}, setRows...)

	addBoth("zset", small, large, filler{write: fillZset},
		typeRow("`ZSCORE`", zscore), typeRow("`ZRANGE` of 10", zrange), typeRow("`ZADD`", zadd))

	xrange10 := typeRow("`XRANGE` of 10", xrange(rangeLength))
	add("stream-small", small, filler{write: fillStream}, xrange10, typeRow("`XADD MAXLEN =`", xadd("=")))
	add("stream-large", large, filler{write: fillStream}, xrange10,
		typeRow("`XREADGROUP` + `XACK`", xreadgroupAndXack), typeRow("`XADD MAXLEN ~`", xadd("~")))

	addBoth("string", small, megabyte, filler{write: fillString, joins: true},
		typeRow("`GETRANGE`", getrange), typeRow("`GETBIT`", getbit), typeRow("`BITCOUNT`", bitcount),
		typeRow("`BITCOUNT` of a range", bitcountRange).named("bitcountrange"),
		typeRow("`SETRANGE`", setrange), typeRow("`SETBIT`", setbit))
	addBoth("hll", small, large, filler{write: fillHLL}, typeRow("`PFCOUNT`", pfcount), typeRow("`PFADD`", addToSketch("PFADD")))
	addBoth("geo", small, large, filler{write: fillGeo}, typeRow("`GEOSEARCH` of 10", geosearch), typeRow("`GEOADD`", geoadd))
	addBoth("bloom", small, large, filler{write: fillBloom},
		typeRow("`BF.EXISTS`", hasMember("BF.EXISTS")), typeRow("`BF.ADD`", addToSketch("BF.ADD")))
	return fixtures
}

func largeFixtures() []fixture {
	servers, one := []string{terrace, kvrocks}, layout{keys: 1, elements: 2e6, valueSize: 100}
	return []fixture{
		newFixture("zset", servers, one, filler{write: fillZset},
			typeRow("`ZRANK`", zrank).aiming(500, 1000).unpipelined(8),
			typeRow("`ZSCORE`", zscore),
			typeRow("`ZADD`", zadd).aiming(1, 2),
			typeRow("`ZADD` + `ZPOPMIN`", both(zaddLast, zpopmin)).aiming(10, 20)),
		newFixture("list", servers, one, filler{write: fillList},
			typeRow("`LINDEX`", lindex).aiming(1.5, 2),
			typeRow("`RPUSH` + `LPOP`", both(rpush, lpop)).aiming(3, 6)),
		newFixture("hash", servers, one, filler{write: fillHash},
			typeRow("`HGET`", hget).aiming(1.5, 2),
			typeRow("`HSET`", hset).aiming(1, 2)),
		newFixture("set", servers, one, filler{write: fillSet}, typeRow("`SISMEMBER`", hasMember("SISMEMBER"))),
		newFixture("stream", servers, one, filler{write: fillStream}, typeRow("`XRANGE` of 1", xrange(1))),
		// Kvrocks reads, and for a write also rewrites, the whole string.
		newFixture("string", servers, one, filler{write: fillString, joins: true},
			typeRow("`GETRANGE`", getrange).unpipelined(2),
			typeRow("`SETBIT`", setbit).unpipelined(2)),
	}
}

func coldFixtures() []fixture {
	servers := []string{terrace, kvrocks}
	// The sizes are near the greatest that still leave a value one listpack.
	tenfold := func(valueSize int) layout {
		return layout{keys: uint64(10 * tightBudget / (smallLength * valueSize)), elements: smallLength, valueSize: valueSize}
	}
	return []fixture{
		newFixture("list", servers, tenfold(200), filler{write: fillList},
			typeRow("`LRANGE` of 10", lrange), typeRow("`RPUSH` + `LPOP`", both(rpush, lpop))),
		newFixture("hash", servers, tenfold(64), filler{write: fillHash}, typeRow("`HGET`", hget), typeRow("`HSET`", hset)),
		newFixture("set", servers, tenfold(64).with(textMembers), filler{write: fillSet},
			typeRow("`SISMEMBER`", hasMember("SISMEMBER")), typeRow("`SADD` + `SREM`", saddAndSrem)),
		newFixture("zset", servers, tenfold(64).with(textMembers), filler{write: fillZset},
			typeRow("`ZRANGE` of 10", zrange), typeRow("`ZADD`", zadd)),
		newFixture("stream", servers, tenfold(200), filler{write: fillStream},
			typeRow("`XRANGE` of 10", xrange(rangeLength)), typeRow("`XADD MAXLEN =`", xadd("="))),
	}
}
