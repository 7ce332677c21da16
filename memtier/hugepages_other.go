//go:build !linux

package memtier

func avoidHugePages([]byte) {}
