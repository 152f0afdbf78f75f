package state

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// The lock file has two locks, each on one byte. The kernel drops them when their holder dies.
const (
	fileByte = 0 // Held for one update of the state file.
	runByte  = 1 // Held by whoever carries out the departure.
)

var errLocked = errors.New("another slipway process holds its lock")

func (s *Store) lockPath() string { return filepath.Join(s.dir, "lock") }

func (s *Store) tryLock(offset int64) (unlock func(), err error) {
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return nil, err
	}
	// Whoever can open the file can hold its locks.
	file, err := os.OpenFile(s.lockPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EAGAIN) {
			err = errLocked
		}
		return nil, err
	}
	return func() { _ = file.Close() }, nil
}

func (s *Store) lockFile() (unlock func(), err error) {
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if unlock, err = s.tryLock(fileByte); !errors.Is(err, errLocked) || time.Since(start) > 5*time.Second {
			return unlock, err
		}
	}
}

// TryRun takes the right to carry out the departure, unless someone has it.
func (s *Store) TryRun() (release func(), ok bool) {
	if !s.running.TryLock() {
		return nil, false
	}
	unlock, err := s.tryLock(runByte)
	switch {
	case errors.Is(err, errLocked):
		s.running.Unlock()
		return nil, false
	case err != nil: // An unusable directory must not stop a departure. Update reports it.
		return s.running.Unlock, true
	}
	return func() {
		unlock()
		s.running.Unlock()
	}, true
}
