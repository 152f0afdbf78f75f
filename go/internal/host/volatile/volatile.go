// Package volatile tells whether a folder is kept in memory.
package volatile

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Is reports whether a reboot may empty a folder, which need not exist yet. An overlay's upper layer is often in memory.
func Is(dir string) bool {
	var info unix.Statfs_t
	for unix.Statfs(dir, &info) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return info.Type == unix.TMPFS_MAGIC || info.Type == unix.RAMFS_MAGIC || info.Type == unix.OVERLAYFS_SUPER_MAGIC
}
