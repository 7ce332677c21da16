package engine_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

const (
	ok   = "+OK\r\n"
	null = "$-1\r\n"
)

func integer(n int) string { return ":" + strconv.Itoa(n) + "\r\n" }

func key(i int) string { return "key:" + strconv.Itoa(i) }

// noise is a value that does not compress, and that follows from its seed.
func noise(seed, size int) string {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(value)
	return string(value)
}

// each sends n commands in pipelines, and checks their replies.
func each(t *testing.T, c *servertest.Client, n int, command func(i int) (args []any, want string)) {
	t.Helper()
	const depth = 256
	for first := 0; first < n; first += depth {
		var commands [][]any
		var wants []string
		for i := first; i < min(first+depth, n); i++ {
			args, want := command(i)
			commands, wants = append(commands, args), append(wants, want)
		}
		for i, reply := range c.Pipeline(commands) {
			if reply != wants[i] {
				t.Fatalf("%.60q gave %.60q, not %.60q", commands[i], reply, wants[i])
			}
		}
	}
}

func fill(t *testing.T, c *servertest.Client, n, size int, options ...any) {
	t.Helper()
	each(t, c, n, func(i int) ([]any, string) { return append([]any{"SET", key(i), noise(i, size)}, options...), ok })
}

func readBack(t *testing.T, c *servertest.Client, n, size int) {
	t.Helper()
	each(t, c, n, func(i int) ([]any, string) { return []any{"GET", key(i)}, servertest.Bulk(noise(i, size)) })
}

func demoteAll(t *testing.T, c *servertest.Client) {
	t.Helper()
	require.Equal(t, byte(':'), c.Do("TIER", "DEMOTEALL")[0])
	require.Zero(t, c.InfoInt("tier_hot_keys"))
}

// requireSoundPages returns how many pages are in use.
func requireSoundPages(t *testing.T, c *servertest.Client) (inUse int) {
	t.Helper()
	reply := c.Do("TIER", "CHECK")
	_, err := fmt.Sscanf(strings.Join(strings.Fields(reply), " "), "*4 $5 pages :%d", &inUse)
	require.NoError(t, err, reply)
	return inUse
}

// bulks returns the strings in a reply, which must hold no line breaks.
func bulks(reply string) (all []string) {
	lines := strings.Split(reply, "\r\n")
	for i := 0; i < len(lines); i++ {
		if strings.HasPrefix(lines[i], "$") && lines[i] != "$-1" {
			i++
			all = append(all, lines[i])
		}
	}
	return all
}

// growth returns by how much an INFO field grows during do.
func growth(c *servertest.Client, field string, do func()) int64 {
	before := c.InfoInt(field)
	do()
	return c.InfoInt(field) - before
}

func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // removed meanwhile
		}
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			size += info.Size()
		}
		return nil
	})
	return size
}

// clock is the real time plus what a test skips.
type clock struct{ skipped atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.skipped.Load())) }
func (c *clock) skip(d time.Duration) { c.skipped.Add(int64(d)) }

func keyspace(keys, expires int) string { return fmt.Sprintf("keys=%d,expires=%d,", keys, expires) }
