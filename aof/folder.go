package aof

import (
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Files are written under these names before they replace the real ones.
const (
	tempManifest = "temp-manifest"
	tempSegment  = "temp-segment"
)

// folder does the file operations on whole files of one directory.
type folder struct {
	fs  vfs.FS
	dir string
}

func (f folder) path(name string) string { return f.fs.PathJoin(f.dir, name) }

func (f folder) parent() folder { return folder{f.fs, f.fs.PathDir(f.fs.PathJoin(f.dir))} }

func (f folder) sync() error {
	dir, err := f.fs.OpenDir(f.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); err != nil {
		return syncError{err}
	}
	return nil
}

// syncError tells a folder's failed fsync from a failure to open it.
type syncError struct{ error }

func (e syncError) Unwrap() error { return e.error }

func (f folder) read(name string) ([]byte, error) {
	file, err := f.fs.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// replace swaps a file's content atomically. It is durable after the next sync.
func (f folder) replace(path, tempName string, content io.Reader) error {
	temp, err := f.fs.Create(f.path(tempName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if _, err = io.Copy(temp, content); err == nil {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err != nil {
		return err
	}
	return f.fs.Rename(f.path(tempName), path)
}
