//go:build !linux

package disktier

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var errNoDirectIO = errors.New("direct reads need Linux")

type readQueue struct{}

func newReadQueue() (*readQueue, error) { return nil, errNoDirectIO }

func (*readQueue) adopt(vfs.File) (vfs.File, error) { return nil, errNoDirectIO }

func (*readQueue) close() {}
