//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

const (
	terrace = "terrace"
	kvrocks = "kvrocks"
	valkey  = "valkey"
	redis   = "redis"
)

// A program is a server that the bench knows how to start.
type program struct {
	name string
	// binary is the name on PATH, and for a peer also its conda-forge package.
	binary    string
	arguments func(port, dir string, budget int64) []string
}

func programs() []program {
	return []program{
		{terrace, "terrace", terraceArguments},
		{kvrocks, "kvrocks", kvrocksArguments},
		{valkey, "valkey-server", redisArguments},
		{redis, "redis-server", redisArguments},
	}
}

func terraceArguments(port, dir string, budget int64) []string {
	return []string{"serve", "--port", port, "--dir", dir, "--maxmemory", strconv.FormatInt(budget, 10)}
}

// redisArguments has the server log every write, as terrace does, and spares it
// the periodic snapshots.
func redisArguments(port, dir string, _ int64) []string {
	return []string{"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--appendonly", "yes", "--save", ""}
}

// kvrocksArguments gives 3/8 of the budget to write buffers and the rest to the
// block cache. Whatever else Kvrocks allocates is not held against it.
func kvrocksArguments(port, dir string, budget int64) []string {
	const writeBuffers = 3
	bufferMiB := budget / mib / 8
	cacheMiB := budget/mib - writeBuffers*bufferMiB
	return []string{
		"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--log-dir", "stdout", "--workers", "8",
		"--rocksdb.compression", "lz4",
		"--rocksdb.block_cache_size", strconv.FormatInt(cacheMiB, 10),
		"--rocksdb.write_buffer_size", strconv.FormatInt(bufferMiB, 10),
		"--rocksdb.max_write_buffer_number", strconv.Itoa(writeBuffers),
		// A point read loads one block, and by default that is 16 KB.
		"--rocksdb.block_size", "4096",
		// By default it keeps hours of old logs for replicas, which would count as disk use.
		"--rocksdb.wal_ttl_seconds", "0", "--rocksdb.wal_size_limit_mb", "0",
	}
}

// findPeer replaces the program's binary by its path, and returns its version.
// It asks each candidate who it is, as Valkey also installs a redis-server.
func (p *program) findPeer(ctx context.Context) (string, error) {
	banner := regexp.MustCompile(`(?i)^` + p.name + `\D*([\d.]+)`)
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(dir, p.binary)
		out, err := exec.CommandContext(ctx, path, "--version").Output()
		if version := banner.FindSubmatch(out); err == nil && version != nil {
			p.binary = path
			return p.name + " " + string(version[1]), nil
		}
	}
	return "", fmt.Errorf("PATH has no %[1]s that runs and calls itself %[2]s. Leave %[2]s out with -servers, or install it:\n"+
		"  micromamba create -y -p ~/peers/%[1]s -c conda-forge %[1]s\n"+
		"  export PATH=$PATH:~/peers/%[1]s/bin", p.binary, p.name)
}

// buildTerrace compiles the server into dir and returns its path.
func buildTerrace(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, terrace)
	out, err := exec.CommandContext(ctx, "go", "build", "-o", path, "terrace/cmd/terrace").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build terrace (run from its repository, or pass -terrace): %w\n%s", err, out)
	}
	return path, nil
}
