package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"slipway/internal/host/atomicfile"
)

// leftPath is a file of its own, because kubelet's unit has a condition on it.
func (s *Store) leftPath() string { return filepath.Join(s.dir, "left") }

// HasLeft reports whether `slipway leave` has taken the machine out of the cluster.
func (s *Store) HasLeft() bool {
	_, err := os.Stat(s.leftPath())
	return err == nil
}

// SetLeft keeps kubelet from starting, or lets it start again.
func (s *Store) SetLeft(left bool) error {
	if left {
		return atomicfile.Write(s.leftPath(), []byte("kubelet stays stopped until 'slipway join'.\n"), 0o644)
	}
	if err := os.Remove(s.leftPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
