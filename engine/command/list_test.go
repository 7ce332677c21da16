package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// fill sends a command with the arguments for 0 to n-1, a thousand at a time.
func (s *stage) fill(command string, n int, arguments func(i int) []any) {
	for start := 0; start < n; start += 1000 {
		request := words(s.t, command)
		for i := start; i < min(start+1000, n); i++ {
			request = append(request, arguments(i)...)
		}
		require.Regexp(s.t, `^[:+]`, s.client.Do(request...))
	}
}

// expectElements compares a reply that is too long to be shown.
func (s *stage) expectElements(command string, n int, element func(i int) string) {
	want := make([]any, n)
	for i := range want {
		want[i] = element(i)
	}
	if got := s.client.Do(words(s.t, command)...); got != servertest.Request(want...) {
		s.t.Fatalf("%s gave %.200q", command, got)
	}
}

func TestListForms(t *testing.T) {
	s := newStage(t, "--list-max-listpack-size", "4")
	s.expect("RPUSH l a b c d; OBJECT ENCODING l; LPUSH l e; OBJECT ENCODING l", `4; "listpack"; 5; "quicklist"`)
	s.expect("RPOP l 2; OBJECT ENCODING l; RPOP l; OBJECT ENCODING l", `["d" "c"]; "quicklist"; "b"; "listpack"`)
	s.expect("LSET l 0 "+strings.Repeat("x", 8192)+"; OBJECT ENCODING l; LSET l 0 x; OBJECT ENCODING l", `OK; "quicklist"; OK; "listpack"`)

	// Each of these takes 10 bytes in a listpack, which has 7 of its own.
	s.expect("CONFIG SET list-max-listpack-size -1", "OK")
	s.fill("RPUSH n", 1000, func(i int) []any { return []any{1<<62 + i} })
	s.expect("LTRIM n 0 204; OBJECT ENCODING n; LTRIM n 1 -1; OBJECT ENCODING n", `OK; "quicklist"; OK; "listpack"`)
	requireSoundPages(t, s.client)
}

func TestColdListMovesOntoItself(t *testing.T) {
	for _, limit := range []string{"-2", "1"} {
		t.Run(limit, func(t *testing.T) {
			s := newStage(t, "--list-max-listpack-size", limit)
			s.expect("RPUSH l a b c", "3")
			s.demote()
			s.expect("RPOPLPUSH l l", `"c"`)
			s.demote()
			s.expect("LRANGE l 0 -1", `["c" "a" "b"]`)
			requireSoundPages(t, s.client)
		})
	}
}

func TestLongColdList(t *testing.T) {
	servertest.AboutVolume(t)
	const n = 60_000
	element := func(i int) string {
		if i%3 == 1 {
			return "filler"
		}
		return fmt.Sprintf("element-%040d", i)
	}
	s := newStage(t)
	s.fill("RPUSH l", n, func(i int) []any { return []any{element(i)} })
	for _, c := range [][2]string{
		{"LLEN l", "60000"}, {"LINDEX l 30001", `"filler"`}, {"LRANGE l -2 -2", `["filler"]`}, {"LPOS l filler RANK -2", "59995"},
		{"LSET l 20002 filler", "OK"}, {"LPUSH l x", "60001"}, {"LMOVE l l LEFT RIGHT", `"x"`}, {"LREM l -1 x", "1"},
		{"LTRIM l 0 44999", "OK"},
	} {
		s.demote()
		before := s.client.InfoInt("tier_page_reads")
		s.expect(c[0], c[1])
		reads := s.client.InfoInt("tier_page_reads") - before
		require.Equal(t, c[0] == "LLEN l", reads == 0, c[0])
		require.Less(t, reads, int64(16), c[0])
	}
	s.demote()
	s.expectElements("LRANGE l 0 -1", 45_000, element)
	s.demote()
	s.expect("LREM l -1000 filler; LPOS l filler RANK -1; LREM l 0 filler", "1000; 41998; 14000")
	s.demote()
	kept := func(i int) string { return element(i/2*3 + i%2*2) }
	s.expectElements("RPOP l 20000", 20_000, func(i int) string { return kept(29_999 - i) })
	requireSoundPages(t, s.client)
	s.killed().expectElements("LRANGE l 0 -1", 10_000, kept)
}
