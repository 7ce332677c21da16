package sandbox_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/sandbox"
	"terrace/engine/servertest"
)

// harness runs a snippet and renders all that it returns or raises. It is one
// line, so that the snippet's first line is line 1.
const harness = `local function show(v, depth) ` +
	`if type(v) == 'string' then return '"' .. v .. '"' end ` +
	`if type(v) == 'number' or type(v) == 'boolean' or v == nil then return tostring(v) end ` +
	`if type(v) ~= 'table' or depth > 3 then return type(v) end ` +
	`local parts = {} for k, x in next, v do parts[#parts+1] = show(k, 9) .. '=' .. show(x, depth+1) end ` +
	`table.sort(parts) return '{' .. table.concat(parts, ',') .. '}' end ` +
	`local function all(...) local s = '' for i = 1, select('#', ...) do s = s .. show((select(i, ...)), 0) .. ' ' end return s end ` +
	`return all(pcall(function(...) `

// compare runs snippets here and in Valkey. One that does not compile must fail
// in both. Valkey hides getfenv, setfenv and newproxy unless it is asked.
func compare(t *testing.T, snippets []string) {
	peer, vm := servertest.Peer(t, "--lua-enable-insecure-api", "yes").Dial(), sandbox.New()
	for _, snippet := range snippets {
		source := harness + snippet + "\nend))"
		want := peer.Do("EVAL", source, 0)
		chunk, err := sandbox.Compile(source, "user_script")
		if err != nil {
			assert.Contains(t, want, "Error compiling script", "%s\n%v", snippet, err)
			continue
		}
		got, failure := vm.Run(vm.Load(chunk, nil), 64<<20)
		if assert.Nil(t, failure, snippet) && want != servertest.Bulk(got.String()) {
			t.Errorf("%s\nwant %q\n got %q", snippet, want, servertest.Bulk(got.String()))
		}
	}
}

func TestSnippetsMatchValkey(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile("testdata/snippets.txt")
	require.NoError(t, err)
	var snippets []string
	for line := range strings.Lines(string(file)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			snippets = append(snippets, strings.ReplaceAll(line, "¶", "\n"))
		}
	}
	compare(t, snippets)
}

func TestRandomProgramsMatchValkey(t *testing.T) {
	t.Parallel()
	var programs []string
	for seed := range uint64(500) {
		programs = append(programs, randomProgram(seed))
	}
	compare(t, programs)
}
