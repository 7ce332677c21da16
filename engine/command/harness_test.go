package command_test

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"terrace/codec"
	"terrace/engine/server"
	"terrace/engine/servertest"
)

// A tiering is a way to treat the data between requests. No reply may depend on it.
type tiering struct {
	name                      string
	demoteEvery, restartEvery int // in requests; 0 for never
}

// subject is a client whose server is treated according to a tiering.
type subject struct {
	tiering
	t        *testing.T
	server   *servertest.Server
	client   *servertest.Client
	requests int
	reads    int64 // from disk, before the latest restart
}

func newSubject(t *testing.T, how tiering, server *servertest.Server) *subject {
	return &subject{tiering: how, t: t, server: server, client: server.Dial()}
}

// disturb comes before a request. It reports whether the connection is a new one.
func (s *subject) disturb() (reconnected bool) {
	s.requests++
	if s.demoteEvery > 0 && s.requests%s.demoteEvery == 0 {
		require.Regexp(s.t, `^:\d+`, s.client.Do("TIER", "DEMOTEALL"))
	}
	if s.restartEvery == 0 || s.requests%s.restartEvery != 0 {
		return false
	}
	s.reads = s.diskReads()
	s.client.Close()
	s.server.Restart()
	s.client = s.server.Dial()
	return true
}

func (s *subject) diskReads() int64 { return s.reads + s.client.InfoInt("tier_disk_reads") }

// words splits a line as redis-cli would.
func words(t *testing.T, line string) (args []any) {
	split, err := codec.SplitArgs([]byte(line))
	require.NoError(t, err, line)
	for _, arg := range split {
		args = append(args, string(arg))
	}
	return args
}

// say sends a line and returns the reply in readable form.
func say(t *testing.T, c *servertest.Client, line string) string {
	args := words(t, line)
	return readable(args, c.Do(args...))
}

// readable writes a RESP2 reply on one line: OK, -ERR text, 1, "bulk", nil or
// [element ...]. The keys that KEYS returns are sorted.
func readable(request []any, reply string) string {
	text, _ := render(reply, request[0] == "KEYS")
	return strings.TrimSpace(text)
}

// unordered is a reply in readable form, with its elements sorted in groups of that many.
func unordered(reply string, group int) string {
	kind := reply[0]
	header, rest, _ := strings.Cut(reply, "\r\n")
	if !strings.ContainsRune("*~%", rune(kind)) {
		return reply
	}
	var groups []string
	for i := 0; rest != ""; i++ {
		if i%group == 0 {
			groups = append(groups, "")
		}
		var element string
		element, rest = render(rest, false)
		groups[len(groups)-1] += element + " "
	}
	slices.Sort(groups)
	return fmt.Sprint(header, groups)
}

func render(reply string, sorted bool) (text, rest string) {
	line, rest, _ := strings.Cut(reply, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch kind := line[0]; {
	case kind == '+' || kind == ':':
		return line[1:], rest
	case kind == ',' || kind == '#':
		return line, rest
	case n < 0 || kind == '_':
		return "nil", rest
	case kind == '$':
		return strconv.Quote(rest[:n]), rest[n+2:]
	case kind == '*' || kind == '~' || kind == '%':
		if kind == '%' {
			n *= 2
		}
		elements := make([]string, n)
		for i := range elements {
			elements[i], rest = render(rest, false)
		}
		if sorted {
			slices.Sort(elements)
		}
		return fmt.Sprint(elements), rest
	}
	return line, rest
}

// copyOfLiveFolder is what a kill would leave. It tries until no background
// work has changed the folder during the copy.
func copyOfLiveFolder(t *testing.T, s *servertest.Server) (dir string) {
	live := os.DirFS(s.Dir())
	servertest.WaitFor(t, "the folder to hold still", func() bool {
		dir = t.TempDir()
		before := listing(live)
		return os.CopyFS(dir, live) == nil && slices.Equal(before, listing(live))
	})
	return dir
}

func listing(folder fs.FS) (files []string) {
	paths, _ := fs.Glob(folder, "*/*")
	for _, path := range paths {
		if info, err := fs.Stat(folder, path); err == nil {
			files = append(files, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
	}
	return files
}

// startWithFailingTables starts a server on which one kind of operation fails
// for the disk tier's tables, whenever the switch is on.
func startWithFailingTables(t *testing.T, kind errorfs.OpKind, args ...string) (*servertest.Server, *atomic.Bool) {
	return startWithFailingTablesAnd(t, server.Options{}, kind, args...)
}

func startWithFailingTablesAnd(t *testing.T, o server.Options, kind errorfs.OpKind, args ...string) (*servertest.Server, *atomic.Bool) {
	failing := new(atomic.Bool)
	o.FS = errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == kind && strings.HasSuffix(op.Path, ".sst") {
			return errorfs.ErrInjected
		}
		return nil
	}))
	s := servertest.StartWith(t, o, append(args, "--disk-direct-io", "no")...)
	t.Cleanup(func() { failing.Store(false) })
	return s, failing
}
