//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// eachFile visits the regular files under dir. A running server may remove any
// of them meanwhile, which is no error.
func eachFile(dir string, visit func(*os.File) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var f *os.File
			if f, err = os.Open(path); err == nil {
				defer f.Close()
				return visit(f)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// diskUse counts allocated blocks, so space reserved past a file's end counts too.
func diskUse(dir string) (int64, error) {
	var total int64
	err := eachFile(dir, func(f *os.File) error {
		info, err := f.Stat()
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	})
	return total, err
}

func warmPageCache(dir string) error {
	return eachFile(dir, func(f *os.File) error {
		_, err := io.Copy(io.Discard, f)
		return err
	})
}

func evictPageCache(dir string) error {
	return eachFile(dir, func(f *os.File) error {
		return os.NewSyscallError("fadvise", unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	})
}

// withoutPageCache runs work while it evicts dir's files twice a second.
func withoutPageCache(ctx context.Context, dir string, work func(context.Context) error) error {
	return whileRepeating(ctx, 500*time.Millisecond, func() error { return evictPageCache(dir) }, work)
}

// requireDisk refuses a folder whose files could never leave memory.
func requireDisk(dir string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return fmt.Errorf("statfs %s: %w", dir, err)
	}
	if kind := uint32(stat.Type); kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC {
		return fmt.Errorf("%s is in memory; name a folder on a disk with -dir", dir)
	}
	return nil
}
