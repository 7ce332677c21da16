package config

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func set(s *Store, words ...string) error {
	var pairs [][2]string
	for i := 0; i < len(words); i += 2 {
		pairs = append(pairs, [2]string(words[i:]))
	}
	return s.Set(pairs, nil)
}

func TestTableIsConsistent(t *testing.T) {
	for _, s := range settings {
		for _, name := range s.names() {
			require.Same(t, s, byName[name], "%s is listed twice", name)
		}
		var text strings.Builder
		for _, args := range s.kind.write(s.initial) {
			fmt.Fprintln(&text, s.name, args)
		}
		l := newLoader("")
		require.NoError(t, l.loadStream("default", strings.NewReader(text.String())))
		require.Equal(t, strings.TrimPrefix(s.initial, "./"), l.values[s], "the default of %s is not canonical", s.name)
	}
}

func TestGet(t *testing.T) {
	s := mustLoad(t, "/cwd")
	require.Equal(t, [][2]string{{"PORT", "6379"}}, s.Get("PORT", "por?", "nonsense", "include"))
	require.Equal(t, [][2]string{{"list-max-listpack-size", "-2"}, {"list-max-ziplist-size", "-2"}}, s.Get("LIST-max-*"))
	require.Empty(t, s.Get("key-load-dela*"))
	require.Equal(t, "0", get(t, s, "key-load-delay"))
}

func TestSetIsAllOrNothing(t *testing.T) {
	s := mustLoad(t, "/cwd")
	before := s.Current()
	var applied []*Config
	apply := func(c *Config) { applied = append(applied, c) }

	require.Error(t, s.Set([][2]string{{"hz", "20"}, {"maxmemory", "lots"}}, apply))
	require.Same(t, before, s.Current())
	require.Equal(t, "10", get(t, s, "hz"))
	require.Empty(t, applied)

	require.NoError(t, s.Set([][2]string{{"HZ", "20"}, {"maxmemory", "64MB"}}, apply))
	require.Equal(t, []*Config{s.Current()}, applied)
	require.Equal(t, 20, s.Current().Hz)
	require.EqualValues(t, 64<<20, s.Current().MaxMemory)
	require.Equal(t, 10, before.Hz)

	require.NoError(t, set(s, "maxmemory", "0"))
	require.Equal(t, before.MaxMemory, s.Current().MaxMemory)
}

func TestSetRefusesWhatItCannotDo(t *testing.T) {
	s := mustLoad(t, "/cwd")
	for _, c := range [][3]string{
		{"dir", "a", "can't set protected config"},
		{"dbfilename", "a", "can't set protected config"},
		{"port", "1", "can't set immutable config"},
		{"bind", "*", "can't set immutable config"},
		{"disk-direct-io", "no", "can't set immutable config"},
		{"appendfilename", "a", "can't set immutable config"},
		{"aclfile", "a", "can't set immutable config"},
		{"maxmemory", "1", "argument must be at least 16mb"},
		{"save", "60 1", "RDB snapshots are not supported"},
		{"tls-port", "1", "can't set immutable config"},
		{"min-slaves-to-write", "1", "replication is not supported"},
	} {
		require.ErrorContains(t, set(s, c[0], c[1]), "CONFIG SET failed (possibly related to argument '"+c[0]+"') - "+c[2])
	}
	require.NoError(t, set(s, "save", "", "tls-cluster", "no", "maxmemory-clients", "0",
		"activedefrag", "yes", "lazyfree-lazy-expire", "yes", "list-max-ziplist-size", "4"))
	require.Equal(t, "4", get(t, s, "list-max-listpack-size"))
}

func TestConcurrentSetsLoseNothing(t *testing.T) {
	dir := folderWith(t, "a.conf", "")
	s := mustLoad(t, dir, "a.conf")
	var group sync.WaitGroup
	for _, name := range []string{"timeout", "maxclients", "hz"} {
		group.Go(func() {
			for i := 1; i <= 100; i++ {
				assert.NoError(t, set(s, name, strconv.Itoa(i)))
				assert.Equal(t, [][2]string{{name, strconv.Itoa(i)}}, s.Get(name))
			}
			assert.NoError(t, s.Rewrite(nil))
		})
	}
	group.Wait()
	c := mustLoad(t, dir, "a.conf").Current()
	require.Equal(t, []int{100, 100, 100}, []int{c.Timeout, c.MaxClients, c.Hz})
}

func TestDocsAndUsageListTheEffectiveSettings(t *testing.T) {
	table := "| Setting | Default | Live | Meaning |\n|---|---|---|---|\n"
	for _, s := range effective {
		initial, changes := s.kind.write(s.initial)[0], "yes"
		if s.is(fixed | protected) {
			changes = "no"
		}
		table += fmt.Sprintf("| `%s` | `%s` | %s | %s |\n", s.name, initial, changes, s.doc)
		require.Contains(t, Usage(), "  --"+s.name+" "+initial+"\n")
	}
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	if !strings.Contains(string(page), table+"\n") {
		t.Fatalf("docs/configuration.md must hold this table:\n%s", table)
	}
}
