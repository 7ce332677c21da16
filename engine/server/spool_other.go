//go:build !linux

package server

import "os"

// discardPrefix has no portable form; the space comes back when the file is closed.
func discardPrefix(*os.File, int64) {}
