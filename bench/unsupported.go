//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "bench: runs only on Linux, because it needs epoll, fadvise and /proc")
	os.Exit(1)
}
