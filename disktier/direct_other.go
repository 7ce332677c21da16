//go:build !linux

package disktier

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var errNoDirectIO = errors.New("direct reads need Linux")

func makeDirect(vfs.File) (int64, error) { return 0, errNoDirectIO }

type directQueue struct{}

func newDirectQueue() (*directQueue, error) { return nil, errNoDirectIO }

func (*directQueue) run(*readBatch) {}

func (*directQueue) close() {}
