package script

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/command"
)

func FuzzShebang(f *testing.F) {
	for _, seed := range []string{"return 1", "#!lua flags=no-writes,allow-oom\nreturn 1", "#!lua name=a\n", "#!\"\n", "#!", "#! name=\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if _, code, err := parseScript(source); err == nil {
			require.True(t, strings.HasSuffix(source, code))
			require.Equal(t, strings.Count(source, "\n"), strings.Count(code, "\n"))
		}
		if name, code, err := parseLibrary(source); err == nil {
			require.Regexp(t, `^\w+$`, name)
			require.True(t, strings.HasSuffix(source, code))
		}
	})
}

func TestMayWrite(t *testing.T) {
	r := New(Options{})
	reader, writer := sha1Hex("a"), sha1Hex("b")
	r.cache.add(&script{sha: reader, body: "a", flags: noWrites}, true, 1)
	r.cache.add(&script{sha: writer, body: "b", flags: undeclared}, true, 1)
	require.NoError(t, r.catalog.Load().add(&library{functions: []*function{{name: "reads", flags: noWrites}, {name: "writes"}}}))
	for request, want := range map[[2]string]bool{
		{"eval", "return 1"}: true, {"eval", "#!lua\nreturn 1"}: true, {"eval", "#!lua flags=no-writes\nreturn 1"}: false,
		{"eval", "#!"}: true, {"eval_ro", "return 1"}: false,
		{"evalsha", reader}: false, {"evalsha", writer}: true, {"evalsha", "unknown"}: true,
		{"fcall", "reads"}: false, {"fcall", "writes"}: true, {"fcall_ro", "writes"}: false,
	} {
		assert.Equal(t, want, r.MayWrite(&command.Command{Name: request[0]}, [][]byte{nil, []byte(request[1])}), request)
	}
}
