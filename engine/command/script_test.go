package command_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// TestScripts runs the cases in testdata. Blank lines separate cases, and each
// starts with no keys. A line is "command => reply", with the reply that
// Redis 7.4 gives; "low..high" stands for an integer in that range.
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, how := range []tiering{{name: "hot"}, {name: "cold", demoteEvery: 1}, {name: "restarts", restartEvery: 7}} {
		t.Run(how.name, func(t *testing.T) {
			t.Parallel()
			s := newSubject(t, how, servertest.Start(t))
			for _, file := range files {
				s.runScript(file)
			}
			if how.demoteEvery > 0 {
				require.Greater(t, s.diskReads(), int64(150))
			}
		})
	}
}

func (s *subject) runScript(file string) {
	text, err := os.ReadFile(file)
	require.NoError(s.t, err)
	var selection string
	inTransaction := false
	for i, line := range strings.Split("\n"+strings.TrimSpace(string(text)), "\n") {
		if line == "" {
			selection = "SELECT 0"
			require.Equal(s.t, "OK OK", say(s.t, s.client, selection)+" "+say(s.t, s.client, "FLUSHALL"))
		}
		if line == "" || line[0] == '#' {
			continue
		}
		request, want, ok := strings.Cut(line, " => ")
		require.True(s.t, ok, "%s:%d has no reply", file, i)
		if !inTransaction && s.disturb() {
			say(s.t, s.client, selection)
		}
		got := say(s.t, s.client, request)
		name, _, _ := strings.Cut(request, " ")
		inTransaction = name == "MULTI" || inTransaction && name != "EXEC" && name != "DISCARD"
		if strings.HasPrefix(request, "SELECT") && got == "OK" {
			selection = request
		}
		if !inRange(want, got) {
			assert.Equal(s.t, want, got, "%s:%d: %s", file, i, request)
		}
	}
}

func inRange(bounds, reply string) bool {
	var low, high int
	if _, err := fmt.Sscanf(bounds, "%d..%d", &low, &high); err != nil {
		return false
	}
	n, err := strconv.Atoi(reply)
	return err == nil && low <= n && n <= high
}
