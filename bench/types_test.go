//go:build linux

package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func collectionBatch(l layout) *batch {
	return &batch{data: l.dataset(&options{scale: 1}), random: rand.New(rand.NewPCG(1, 2))}
}

func TestGapsTakeOnlyPossibleReplies(t *testing.T) {
	b := collectionBatch(layout{keys: 10, elements: smallLength, valueSize: 100})
	check := func(stream string, pieceSize int) error {
		b.reset()
		b.add(both(rpush, lpop), 1)
		b.add(xadd("="), 2)
		for piece := range slices.Chunk([]byte(stream), pieceSize) {
			require.False(t, b.answered())
			if err := b.check(piece); err != nil {
				return err
			}
		}
		require.True(t, b.answered())
		return nil
	}
	right := ":17\r\n" + string(b.data.appendBulk(nil, 7)) + "$6\r\n1234-5\r\n"
	for size := 1; size <= len(right); size++ {
		require.NoError(t, check(right, size))
		for _, change := range [][3]string{
			{":17", ":16", keyName(1)}, {":17", ":", keyName(1)}, {":17", "-ERR", keyName(1)},
			{"0000000007", "0000000008", keyName(1)}, {`"}`, `"`, keyName(1)},
			{"1234-5", "123456", keyName(2)}, {"1234-5", "1234-x", keyName(2)},
		} {
			err := check(strings.Replace(right, change[0], change[1], 1), size)
			require.ErrorIs(t, err, errWrongReply, change)
			require.ErrorContains(t, err, change[2])
		}
	}
}

func TestTypeCommandsDoNotAllocate(t *testing.T) {
	for _, f := range slices.Concat(familyFixtures(), largeFixtures()) {
		b := collectionBatch(f.layout)
		for _, r := range f.rows {
			assert.Zero(t, testing.AllocsPerRun(20, func() {
				b.reset()
				b.add(r.command, 0)
			}), r.name)
		}
	}
}

func TestSpoiledHugeValuesFailTheRow(t *testing.T) {
	for name, test := range map[string]struct {
		filler filler
		spoil  []any
		job    job
	}{
		"LSET":     {filler{write: fillList}, []any{keyName(0), -1, "x"}, (*bench).readWholeList},
		"HSET":     {filler{write: fillHash}, []any{keyName(0), "m:0000000900", "x"}, (*bench).readHashSlowly},
		"SETRANGE": {filler{write: fillString, joins: true}, []any{keyName(0), 99_999, "x"}, (*bench).readWholeString},
	} {
		b, s := startValkey(t, layout{keys: 1, elements: 1000, valueSize: 100}.dataset(&options{scale: 1}))
		b.report.out = io.Discard
		_, err := generate(t.Context(), s.port, b.fillLoad(s, test.filler, s.data, 0))
		require.NoError(t, err)
		require.NoError(t, test.job(b, t.Context(), s, name))
		_, err = s.do(t.Context(), name, test.spoil...)
		require.NoError(t, err)
		assert.ErrorIs(t, test.job(b, t.Context(), s, name), errWrongReply, name)
	}
}

func TestSuitesOfTypes(t *testing.T) {
	requireValkeyAndDisk(t)
	var out bytes.Buffer
	require.NoError(t, runTiny(t.Context(), t, &out, "-servers", "terrace", "-suites", "families,apps,large,coldfamilies,huge",
		"-seconds", "0.01", "-rounds", "1", "-rest-limit", "0", "-connections", "4"))
	for _, line := range []string{
		"hash-small, 50 x 16: `HGETALL`, P16", "stream-large, 4 x 100: `XREADGROUP` + `XACK`",
		"zset, 1 x 2k: `ZRANK`, P1 on at most 8 connections", "set, 655 x 16: `SADD` + `SREM`",
		"a job's life, in 22 commands, P16", "`PUBLISH` to 50 subscribers, P1",
		"until the folder has shrunk", "cold `ZCOUNT` of a half, against 50 members", "Every reply was right",
	} {
		assert.Contains(t, out.String(), line)
	}
}

func TestRowPatternsLoadOnlyTheirFixtures(t *testing.T) {
	o, err := parseOptions([]string{"-rows", "hash-*-hget,geo-small-geoadd"}, io.Discard)
	require.NoError(t, err)
	su := suite{fixtures: familyFixtures()}
	su.narrow(&o)
	var names []string
	for _, r := range su.allRows() {
		names = append(names, r.name)
	}
	assert.Equal(t, []string{"hash-small-hget", "hash-large-hget", "geo-small-geoadd"}, names)
	assert.Len(t, su.fixtures, 3)
	assert.NotContains(t, su.servers, kvrocks)
}
