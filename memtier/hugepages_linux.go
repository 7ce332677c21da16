package memtier

import "golang.org/x/sys/unix"

// avoidHugePages keeps the kernel from filling released blocks in again, which
// would break the memory limit. It fails only on kernels without huge pages.
func avoidHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) }
