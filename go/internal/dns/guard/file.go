package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"slipway/internal/dns/resolvconf"
)

// errChanged says that the provider wrote first, and our edit must be worked out again.
var errChanged = errors.New("it keeps changing")

func read(path string) (content, error) {
	text, err := resolvconf.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return content{}, nil
	}
	return content{text, true}, err
}

// checkWritable changes nothing. It holds root to a file's mode too, which keeps us out of the Nix store.
func checkWritable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("the folder of %s does not exist: make it, or correct the path", path)
		}
		return nil
	case err != nil:
		return err
	case info.Mode().Perm()&0o222 == 0:
		err = fmt.Errorf("its mode is %#o", info.Mode().Perm())
	default:
		err = unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS)
	}
	if err != nil {
		return fmt.Errorf("%s is read-only (%w): make it writable, or run as its owner", path, err)
	}
	return nil
}

// isBeingWritten reports whether a process has the file open for writing, where the kernel can tell.
func isBeingWritten(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

// replace writes next if the file still holds old. It writes in place, because a rename would fail on a
// bind mount, cut off those who mount the file, and could lose a file that the provider has just renamed.
func replace(path string, old, next content) error {
	if err := checkWritable(path); err != nil {
		return err
	}
	flags := os.O_RDWR
	if !old.exists {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, 0o644)
	if errors.Is(err, fs.ErrNotExist) && old.exists {
		return errChanged
	} else if err != nil {
		return err
	}
	defer file.Close()
	// A lease holds back everyone else's open until we close. We go on without one when it is refused.
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	if text, err := resolvconf.ReadOpen(file); err != nil {
		return err
	} else if text != old.text {
		return errChanged
	}
	if !next.exists {
		return os.Remove(path)
	}
	// The padding makes the file whole after this one write, should we die before the next.
	padded := next.text + strings.Repeat("\n", max(0, len(old.text)-len(next.text)))
	if _, err := file.WriteAt([]byte(padded), 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(next.text)))
}

// restore takes our edits out of a file.
func restore(path string) error {
	const attempts = 10
	for range attempts {
		current, err := read(path)
		if err != nil || original(current) == current {
			return err
		}
		if err := replace(path, current, original(current)); !errors.Is(err, errChanged) {
			return err
		}
	}
	return errChanged
}
