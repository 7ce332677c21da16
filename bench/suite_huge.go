//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// A job is a row that is done once. It reports its own figures under the title.
type job func(b *bench, ctx context.Context, s *server, title string) error

func jobRow(name, title string, j job) row { return row{name: name, title: title, job: j} }

func hugeFixtures() []fixture {
	alone := []string{terrace}
	one := func(elements uint64, valueSize int) layout {
		return layout{keys: 1, elements: elements, valueSize: valueSize}
	}
	pair := layout{keys: 2, elements: 200_000, valueSize: 1000, members: textMembers, overlapping: true}
	list, text := filler{write: fillList}, filler{write: fillString, joins: true}
	return []fixture{
		newFixture("list", alone, one(10e6, 100), list,
			jobRow("lrange", "`LRANGE 0 -1`", (*bench).readWholeList),
			jobRow("copy", "`COPY`", (*bench).copyList),
			jobRow("del", "`DEL`", (*bench).deleteAll)),
		newFixture("unsorted", alone, one(2e6, 100), list, jobRow("sort", "`SORT ALPHA STORE`", (*bench).sortAndStore)),
		newFixture("sets", alone, pair, filler{write: fillSet}, jobRow("sunionstore", "`SUNIONSTORE`", (*bench).uniteSets)),
		newFixture("zsets", alone, pair, filler{write: fillZset}, jobRow("zunionstore", "`ZUNIONSTORE`", (*bench).uniteZsets)),
		newFixture("hash", alone, one(300_000, 1000), filler{write: fillHash},
			jobRow("hgetall", "`HGETALL` by five slow clients", (*bench).readHashSlowly)),
		newFixture("string", alone, one(512*mib/128, 128), text, jobRow("get", "`GET`", (*bench).readWholeString)),
		newFixture("coldstring", alone, one(1e6, 100), text, jobRow("strlen", "`STRLEN`, `TYPE` and `TTL`", (*bench).describeColdString)),
		newFixture("capped", alone, one(smallLength, 100), list,
			jobRow("zadd", "`ZADD` + `ZREMRANGEBYRANK 500 -1`", churn(1, "ZCARD", both(zaddFirst, zremTail))),
			jobRow("xadd", "`XADD` + `XTRIM MAXLEN 500`", churn(2, "XLEN", both(xaddUncapped, xtrim)))),
		newFixture("ranks", alone, one(5e6, 100).inOrder(), filler{write: fillZsetInParts},
			jobRow("zrevrange", "cold `ZREVRANGE 0 3`", againstShorter(zrevrangeTop)),
			jobRow("zrange", "cold `ZRANGE` in the middle", againstShorter(zrangeMiddle)),
			jobRow("zcount", "cold `ZCOUNT` of a half", againstShorter(zcountHalf))),
	}
}

func (b *bench) hugeValues(ctx context.Context, su suite) error {
	b.report.section("Huge values in %s MiB, keys x elements", formatMiB(b.typesBudget()))
	return b.eachFixture(ctx, su, b.typesBudget(), true, func(f fixture, servers []*server) error {
		s := servers[0]
		took, err := b.loadFixture(ctx, s, f)
		if err != nil {
			return err
		}
		subject := f.name
		if f.elements > smallLength {
			subject = fmt.Sprintf("%s, %v", f.name, s.data)
			if err := b.checkTimedPeak(s, subject+": build", took); err != nil {
				return err
			}
		}
		for _, r := range f.rows {
			err := turn(ctx, s, func(ctx context.Context) error {
				if err := s.forgetPeak(); err != nil {
					return err
				}
				if err := r.job(b, ctx, s, subject+": "+r.title); err != nil {
					return err
				}
				return b.rest(ctx, s, r.name)
			})
			if err != nil {
				return fmt.Errorf("row %s: %w", r.name, err)
			}
		}
		return nil
	})
}

func (b *bench) checkTimedPeak(s *server, title string, took time.Duration) error {
	return b.checkPeak(s, fmt.Sprintf("%s in %s s, peak RSS", title, formatFigure(took.Seconds())))
}

// timed reports the time of work and the peak RSS.
func (b *bench) timed(s *server, title string, work func() error) error {
	began := time.Now()
	if err := work(); err != nil {
		return err
	}
	return b.checkTimedPeak(s, title, time.Since(began))
}

// once runs one command on a key, and returns the time until its reply.
func once(ctx context.Context, s *server, data *dataset, key uint64, c command) (time.Duration, error) {
	o, err := generate(ctx, s.port, load{connections: 1, depth: 1, count: 1, data: data, command: c, keys: countFrom(key)})
	return o.elapsed, err
}

// store times a command that writes the key after the data's last, and then
// checks the result with reads of that key.
func (b *bench) store(ctx context.Context, s *server, title string, write, read command) error {
	const reads = 2000
	result := s.data.keys
	took, err := once(ctx, s, s.data, result, write)
	if err != nil {
		return err
	}
	if err := b.checkTimedPeak(s, title, took); err != nil {
		return err
	}
	l := b.pipelined(s, read, func() uint64 { return result })
	l.count, l.random = reads, rand.New(rand.NewPCG(1, 1))
	_, err = generate(ctx, s.port, l)
	return err
}

func (b *bench) copyList(ctx context.Context, s *server, title string) error {
	return b.store(ctx, s, title, func(b *batch, result uint64) {
		b.ask("COPY", 0, 1).key(result)
		b.want().integer(1)
	}, func(b *batch, result uint64) {
		i := b.place()
		b.ask("LINDEX", result, 1).number(i)
		b.want().value(b.data.id(0, i))
	})
}

func (b *bench) sortAndStore(ctx context.Context, s *server, title string) error {
	return b.store(ctx, s, title, func(b *batch, result uint64) {
		b.ask("SORT", 0, 3).word("ALPHA").word("STORE").key(result)
		b.want().integer(b.data.elements)
	}, func(b *batch, result uint64) {
		i := b.place()
		b.ask("LINDEX", result, 1).number(i)
		b.want().value(i)
	})
}

func (b *bench) uniteSets(ctx context.Context, s *server, title string) error {
	size := s.data.firstID(1) + s.data.elements
	return b.store(ctx, s, title, func(b *batch, result uint64) {
		b.ask("SUNIONSTORE", result, 2).key(0).key(1)
		b.want().integer(size)
	}, func(b *batch, result uint64) {
		b.ask("SISMEMBER", result, 1).member(b.random.Uint64N(size))
		b.want().integer(1)
	})
}

func (b *bench) uniteZsets(ctx context.Context, s *server, title string) error {
	sums := make([]uint64, s.data.firstID(1)+s.data.elements) // by ID
	for place := range s.data.elements {
		sums[s.data.id(0, place)] += place
		sums[s.data.id(1, place)] += place
	}
	return b.store(ctx, s, title, func(b *batch, result uint64) {
		b.ask("ZUNIONSTORE", result, 3).number(2).key(0).key(1)
		b.want().integer(uint64(len(sums)))
	}, func(b *batch, result uint64) {
		id := b.random.Uint64N(uint64(len(sums)))
		b.ask("ZSCORE", result, 1).member(id)
		b.want().number(sums[id])
	})
}

// deleteAll deletes the list and any copy of it. The space that an empty server
// takes does not count.
func (b *bench) deleteAll(ctx context.Context, s *server, title string) error {
	full, err := diskUse(s.dir)
	if err != nil {
		return err
	}
	keys, err := s.size(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	took, err := once(ctx, s, s.data, 0, func(b *batch, key uint64) {
		b.ask("DEL", key, 1).key(key + 1)
		b.want().integer(keys)
	})
	if err != nil {
		return err
	}
	b.report.checkTime(title+", until the reply", took, waitLimit)

	enough, now := s.emptyDisk+(full-s.emptyDisk)/5, full
	for now > enough && time.Since(began) <= b.restLimit {
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
		if now, err = diskUse(s.dir); err != nil {
			return err
		}
	}
	took = time.Since(began)
	b.report.check(title+", until the folder has shrunk by 80%",
		fmt.Sprintf("%s s, from %s to %s MiB", formatFigure(took.Seconds()), formatMiB(full), formatMiB(now)),
		"60 s", now <= enough && took <= time.Minute)
	if err := s.checkSize(ctx, 0, 0); err != nil {
		return err
	}
	return b.checkPeak(s, title+", peak RSS")
}

func (b *bench) describeColdString(ctx context.Context, s *server, title string) error {
	if err := s.reopen(ctx); err != nil {
		return err
	}
	if err := b.rest(ctx, s, "a restart"); err != nil {
		return err
	}
	before, err := s.bytesRead()
	if err != nil {
		return err
	}
	took, err := once(ctx, s, s.data, 0, func(b *batch, key uint64) {
		b.ask("STRLEN", key, 0)
		b.ask("TYPE", key, 0)
		b.ask("TTL", key, 0)
		b.want().integer(b.data.stringSize()).raw("+string\r\n:-1\r\n")
	})
	if err != nil {
		return err
	}
	after, err := s.bytesRead()
	if err != nil {
		return err
	}
	b.report.checkBytes(fmt.Sprintf("%s in %s ms, read from the disk", title, formatMillis(took)), after-before, mib)
	return b.checkPeak(s, title+", peak RSS")
}

const cappedLength = 500

// zaddFirst adds a member with the lowest score yet, which pushes an old one out.
func zaddFirst(b *batch, key uint64) {
	id := b.data.freshID()
	b.ask("ZADD", key, 2).number(maxID - id).member(id)
	b.want().integer(1)
}

func zremTail(b *batch, key uint64) {
	b.ask("ZREMRANGEBYRANK", key, 2).number(cappedLength).word("-1")
	b.want().anyInteger(0, maxInFlight)
}

func xaddUncapped(b *batch, key uint64) { b.ask("XADD", key, 3).newEntry() }

func xtrim(b *batch, key uint64) {
	b.ask("XTRIM", key, 2).word("MAXLEN").number(cappedLength)
	b.want().anyInteger(0, maxInFlight)
}

// churn adds to a new key and trims it a million times, which must not slow down.
func churn(offset uint64, lengthCommand string, addAndTrim command) job {
	const noise = 1.25
	return func(b *bench, ctx context.Context, s *server, title string) error {
		key := s.data.keys + offset
		tenth := b.pipelined(s, addAndTrim, func() uint64 { return key })
		tenth.count = b.scaled(1e5)
		var times [10]time.Duration
		for i := range times {
			o, err := generate(ctx, s.port, tenth)
			if err != nil {
				return err
			}
			times[i] = o.elapsed
		}
		if _, err := once(ctx, s, s.data, key, func(b *batch, key uint64) {
			b.ask(lengthCommand, key, 0)
			b.want().integer(min(10*tenth.count, cappedLength))
		}); err != nil {
			return err
		}
		what := fmt.Sprintf("%s %s times, the last tenth against the first", title, formatCount(10*float64(tenth.count)))
		b.report.checkSlowdown(what, times[9], times[0], noise)
		return b.checkPeak(s, title+", peak RSS")
	}
}

func zrevrangeTop(b *batch, key uint64) {
	b.ask("ZREVRANGE", key, 2).number(0).number(3)
	w := b.want().array(4)
	for i := range uint64(4) {
		w.member(b.data.id(key, b.data.elements-1-i))
	}
}

func zrangeMiddle(b *batch, key uint64) { zrangeFrom(b, key, (b.data.elements-rangeLength)/2) }

func zcountHalf(b *batch, key uint64) {
	quarter := b.data.elements / 4
	b.ask("ZCOUNT", key, 2).number(quarter).number(3*quarter - 1)
	b.want().integer(2 * quarter)
}

// againstShorter times a command on the sorted set and on one a hundredth as
// long, each as the first command after a restart.
func againstShorter(c command) job {
	const allowance = 2 // for the further levels of a tree
	return func(b *bench, ctx context.Context, s *server, title string) error {
		shorter := *s.data
		shorter.elements = max(shorter.elements/100, smallLength)
		keys, err := s.size(ctx)
		if err == nil && keys == 1 {
			_, err = generate(ctx, s.port, b.fillLoad(s, filler{write: fillZset}, &shorter, 1))
		}
		if err != nil {
			return err
		}
		demote := func(ctx context.Context) error {
			_, err := s.do(ctx, "TIER", "DEMOTEALL")
			return err
		}
		// After a restart the first read of each table also loads its index.
		for i, chill := range []func(context.Context) error{s.reopen, demote} {
			var times [2][]time.Duration
			for range b.rounds {
				for key, data := range []*dataset{s.data, &shorter} {
					if err := chill(ctx); err != nil {
						return err
					}
					took, err := once(ctx, s, data, uint64(key), c)
					if err != nil {
						return err
					}
					times[key] = append(times[key], took)
				}
			}
			what := fmt.Sprintf("%s, against %s members, %s", title, formatCount(float64(shorter.elements)), []string{"restarted", "demoted"}[i])
			b.report.checkSlowdown(what, middle(times[0]), middle(times[1]), allowance)
		}
		return nil
	}
}
