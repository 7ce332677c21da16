package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"terrace/disktier"
)

// The data folder's entries.
const (
	lockName = "terrace.lock"
	logDir   = "log"
	tierDir  = "tier"
)

func (e *Engine) path(elem ...string) string {
	return e.options.FS.PathJoin(append([]string{e.options.Dir}, elem...)...)
}

// lockFolder creates the folder if need be, and keeps other servers out of it.
func (e *Engine) lockFolder() (err error) {
	o := &e.options
	if err := MakePrivateDir(o.FS, o.Dir); err != nil {
		return fmt.Errorf("cannot use the data folder: %w; choose another with --dir", err)
	}
	e.lock, err = o.FS.Lock(e.path(lockName))
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		return fmt.Errorf("cannot use the data folder: %w; choose another with --dir", err)
	}
	if err != nil {
		return fmt.Errorf("the data folder %s is in use by another terrace (%w); stop that one, or choose another with --dir", o.Dir, err)
	}
	return nil
}

// MakePrivateDir durably creates a folder. One that exists is closed to other users
// only if it is empty: a stock config file names the working directory.
func MakePrivateDir(files vfs.FS, dir string) error {
	names, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err := files.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		return disktier.SyncDir(files, files.PathDir(dir))
	}
	if err == nil && len(names) == 0 && files == vfs.Default {
		// This fails on another user's folder, such as a mounted volume. The data
		// itself is in folders of our own.
		_ = os.Chmod(dir, 0o700)
	}
	return err
}

// foreignFile returns the path of some other server's data in the folder, or "".
func (e *Engine) foreignFile() string {
	for _, name := range e.options.ForeignFiles {
		if name == "" || name == logDir {
			continue
		}
		if _, err := e.options.FS.Stat(e.path(name)); err == nil {
			return e.path(name)
		}
	}
	return ""
}
