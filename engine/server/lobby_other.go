//go:build !linux

package server

// Without epoll, every connection keeps its goroutine.
const hasLobby = false

type lobby struct{}

func (*lobby) open(func()) error { return nil }
func (*lobby) close()            {}
func (*lobby) enter(*conn) bool  { return false }
func (*lobby) resume(int)        {}
