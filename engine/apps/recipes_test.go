package apps

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// In the manual's output, "..." stands for digits.
func TestRecipes(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/recipes.md")
	require.NoError(t, err)
	cli, dir := servertest.Tool(t, "valkey-cli"), t.TempDir()
	for _, script := range regexp.MustCompile("(?s)```lua\n(-- (\\S+).*?)```").FindAllSubmatch(page, -1) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, string(script[2])), script[1], 0o600))
	}
	sessions := regexp.MustCompile("(?s)```console(\n.*?)\n```").FindAllStringSubmatch(string(page), -1)
	require.Len(t, sessions, strings.Count(string(page), "\n## "))

	for _, cold := range []bool{false, true} {
		s := servertest.Start(t)
		c := s.Dial()
		_, port, _ := net.SplitHostPort(s.Addr())
		for _, session := range sessions {
			for _, step := range strings.Split(session[1], "\n$ ")[1:] {
				line, want, _ := strings.Cut(step, "\n")
				if cold && !strings.Contains(line, "TIER") {
					c.Do("TIER", "DEMOTEALL")
				}
				shell := exec.CommandContext(t.Context(), "bash", "-c", `redis-cli() { "$CLI" -p "$PORT" --no-raw "$@"; }; `+line)
				shell.Dir, shell.Env = dir, append(os.Environ(), "CLI="+cli, "PORT="+port)
				got, err := shell.CombinedOutput()
				require.NoError(t, err, "%s: %s", line, got)
				require.Regexp(t, "^"+strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, `\d+`)+"\n$", string(got), line)
			}
		}
		require.Equal(t, cold, c.InfoInt("tier_disk_reads") > 15)
	}
}
