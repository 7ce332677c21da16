package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestRewrite(t *testing.T) {
	const mark = rewriteMark + "\n"
	for name, c := range map[string]struct {
		before, after string
		flags, set    []string
	}{
		"nothing changed, and the automatic maxmemory is not pinned": {
			before: "# hi\n  HZ\t20\n\nrename-command KEYS \"\"\nsave 1 2\nsave 3 4",
			after:  "# hi\n  HZ\t20\n\nrename-command KEYS \"\"\nsave 1 2\nsave 3 4",
		},
		"in place, dropping overridden lines": {
			before: "hz 1\n# one\nhz 2\n# two\nmaxmemory 1gb\nsave 1 2\nsave 3 4\nlua-time-limit 1\n",
			set:    []string{"hz", "3", "maxmemory", "0", "save", "", "lua-time-limit", "2"},
			after:  "# one\nhz 3\n# two\nmaxmemory 0\nsave \"\"\nbusy-reply-threshold 2\n",
		},
		"additions and flags go last": {
			before: "hz 1", flags: []string{"--bind", "::1", "127.0.0.1"}, set: []string{"maxmemory", "67108864"},
			after: "hz 1\n" + mark + "bind ::1 127.0.0.1\nmaxmemory 64mb\n",
		},
		"line endings": {
			before: "\xef\xbb\xbfhz 1\r\n", set: []string{"hz", "2", "timeout", "3"},
			after: "hz 2\r\n" + rewriteMark + "\r\ntimeout 3\r\n",
		},
		"a value cannot add a line": {
			set:   []string{"requirepass", "a\"\\\r\nport 1\xff"},
			after: mark + `requirepass "a\"\\\x0d\x0aport 1\xff"` + "\n",
		},
		"an include is overridden, even with a default, and not copied": {
			before: "hz 1\ninclude more.conf\n", flags: []string{"--save", "7 8"}, set: []string{"hz", "2", "timeout", "0"},
			after: "include more.conf\n" + mark + "timeout 0\nsave \"\"\nsave 5 6 7 8\nhz 2\n",
		},
		"output limits": {
			set: []string{"client-output-buffer-limit", "normal 1mb 1000 3"},
			after: mark + "client-output-buffer-limit normal 1mb 1000 3\n" +
				"client-output-buffer-limit slave 256mb 64mb 60\nclient-output-buffer-limit pubsub 32mb 8mb 60\n",
		},
		"a flag turned off what the file asks for": {
			before: "replicaof localhost 1\n", flags: []string{"--replicaof", "no", "one"},
			after: "replicaof no one\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := folderWith(t, "a.conf", c.before, "more.conf", "hz 5\ntimeout 5\nmaxclients 5\nsave 5 6\n")
			s := mustLoad(t, dir, append([]string{"a.conf"}, c.flags...)...)
			require.NoError(t, set(s, c.set...))
			for range 2 {
				require.NoError(t, s.Rewrite(nil))
				require.Equal(t, c.after, contents(t, dir+"/a.conf"))
			}
			again := mustLoad(t, dir, "a.conf")
			require.Equal(t, s.Current(), again.Current())
			require.Equal(t, s.Get("*"), again.Get("*"))
		})
	}
}

func TestRewriteReplacesTheFileBehindALinkAndKeepsItsMode(t *testing.T) {
	dir := folderWith(t, "etc/a.conf", "hz 1\n")
	target := dir + "/etc/a.conf"
	require.NoError(t, os.Chmod(target, 0o664))
	require.NoError(t, os.Symlink(target, dir+"/link.conf"))
	require.NoError(t, os.Link(target, dir+"/old.conf"))
	require.NoError(t, mustLoad(t, dir, "link.conf", "--hz", "2").Rewrite(nil))

	require.Equal(t, "hz 2\n", contents(t, target))
	require.Equal(t, "hz 1\n", contents(t, dir+"/old.conf"), "the old file must not be written in place")
	info, err := os.Stat(target)
	require.NoError(t, err)
	require.EqualValues(t, 0o664, info.Mode())
	left, err := filepath.Glob(dir + "/etc/*")
	require.NoError(t, err)
	require.Equal(t, []string{target}, left)
}

func TestRewriteRestoresARemovedFile(t *testing.T) {
	dir := folderWith(t, "a.conf", "requirepass a\nrename-command KEYS \"\"\n")
	s := mustLoad(t, dir, "a.conf")
	require.NoError(t, os.Remove(dir+"/a.conf"))
	require.NoError(t, s.Rewrite(nil))
	require.Equal(t, s.Current(), mustLoad(t, dir, "a.conf").Current())
	info, err := os.Stat(dir + "/a.conf")
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
}

func TestRewriteRefusesToWriteWhatWouldNotLoadBack(t *testing.T) {
	require.EqualError(t, mustLoad(t, "/cwd").Rewrite(nil), "The server is running without a config file")

	dir := folderWith(t, "a.conf", "", "d/rename.inc", "rename-command KEYS \"\"\n")
	s := mustLoad(t, dir, "a.conf", "--dir", "e")
	for edited, want := range map[string]string{
		"hzz 1\n":                "did you mean hz?",
		"dir d\ninclude *.inc\n": "give include absolute paths",
	} {
		require.NoError(t, os.WriteFile(dir+"/a.conf", []byte(edited), 0o600))
		err := s.Rewrite(nil)
		require.ErrorContains(t, err, "Rewriting config file: ")
		require.ErrorContains(t, err, want)
		require.Equal(t, edited, contents(t, dir+"/a.conf"))
	}
	require.NoError(t, os.Remove(dir+"/a.conf"))
	require.NoError(t, os.Mkdir(dir+"/a.conf", 0o700))
	require.ErrorContains(t, s.Rewrite(nil), "not a regular file")
}

// FuzzParse checks that any text is refused on one line, or else loads, and
// that any change to it can be written out and read back.
func FuzzParse(f *testing.F) {
	f.Add("port 1\r\n# a\nsave 1 2\nsave\nbind '::1' \"-*\"", "requirepass", "a \"b\"\n")
	f.Add("\xef\xbb\xbfrequirepass a\nuser bob on >a", "requirepass", "")
	f.Add("client-output-buffer-limit replica 1k 2MB 3", "client-output-buffer-limit", "normal 1 2 3")
	f.Add("maxmemory-clients 5%\rreplicaof no one\rdir a", "latency-tracking-info-percentiles", "1e1 .5")
	f.Add("rename-command a \"\\x00\"\nunixsocketperm 07", "maxmemory", "1G")
	f.Add("maxmemroy \"1", "hz", "0")
	f.Fuzz(func(t *testing.T, text, name, value string) {
		lines, err := readLines(strings.NewReader(text))
		if err != nil {
			return
		}
		for _, line := range lines {
			if d, _ := parseLine("", line); d.name == "include" {
				t.Skip("it would open arbitrary paths")
			}
		}
		s, err := loadText(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		_ = set(s, name, value)
		for _, start := range [][]string{lines, nil} {
			d := &draft{workDir: "/cwd", lines: start, newline: "\n"}
			require.NoError(t, d.update(s.current.Load().values, nil))
			again, err := loadText(strings.Join(d.lines, ""))
			require.NoError(t, err)
			require.Equal(t, s.Get("*"), again.Get("*"))
		}
	})
}
