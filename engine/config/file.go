package config

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// privateMode is for files that may hold a password.
const privateMode fs.FileMode = 0o600

// locate finds the regular file that path leads to, since replacing a symbolic link
// would cut it off from that file. After an error it returns path as it was.
func locate(path string) (string, fs.FileInfo, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path, nil, err
	}
	info, err := os.Stat(target)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", target)
	}
	if err != nil {
		return path, nil, err
	}
	return target, info, nil
}

// replaceFile writes a file atomically and durably. It keeps the owner of old, if there is one.
func replaceFile(path, text string, mode fs.FileMode, old fs.FileInfo) error {
	folder := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if old != nil {
		// Only root may give a file away, and only a member may give it to a group.
		owner := old.Sys().(*syscall.Stat_t)
		_ = file.Chown(-1, int(owner.Gid))
		_ = file.Chown(int(owner.Uid), -1)
	}
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	parent, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}
