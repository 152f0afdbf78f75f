package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/fsnotify/fsnotify"
	"github.com/gofrs/flock"

	"slipway/internal/host/atomicfile"
	"slipway/internal/host/textfile"
)

const (
	maxSize = 16 * textfile.MiB
	// lockPatience is far more than an update takes, so its end means that the lock's holder is suspended.
	lockPatience = 5 * time.Second
	lockInterval = 5 * time.Millisecond
)

var (
	// ErrUnreadable means that the state file is damaged or too new. It is never overwritten.
	ErrUnreadable = errors.New("move it aside to start afresh; until the Node is recorded again, nothing is cleared")
	// ErrUnsaved means that an update holds only in this process, as when the disk is full.
	ErrUnsaved = errors.New("make room, or make --state-dir writable")

	emptyFile = fmt.Appendf(nil, `{"version": %d}`, Version)
)

// Disk is the Medium of a state directory.
type Disk struct {
	owners
	dir      string
	watchers watchers

	mutex sync.Mutex
	// unsaved is what we could not write, as a merge patch. It is laid over the file, whoever has written that since.
	unsaved []byte
	// stuck says that the file is unreadable and cannot be moved, so that we go on without it.
	stuck bool
	// contended says that the last wait for the lock was in vain, so that the next is short.
	contended bool
}

// At returns the Medium of a directory, which is made when it is first written.
func At(dir string) *Disk { return &Disk{dir: dir, owners: owners{dir: filepath.Join(dir, "owners")}} }

// Path returns the state file's path.
func (d *Disk) Path() string { return filepath.Join(d.dir, "state.json") }

// Load returns the state, which is empty if none was ever written.
func (d *Disk) Load() (State, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	state, _, err := d.load()
	return state, err
}

func (d *Disk) load() (state State, file []byte, err error) {
	if file, err = textfile.Bytes(d.Path(), maxSize); d.stuck || errors.Is(err, fs.ErrNotExist) {
		file, err = emptyFile, nil
	}
	file = bytes.TrimPrefix(file, []byte("\ufeff"))
	if err == nil {
		state, err = Parse(file)
	}
	if err == nil && d.unsaved != nil {
		var merged []byte
		if merged, err = jsonpatch.MergePatch(file, d.unsaved); err == nil {
			state, err = Parse(merged)
		}
	}
	if err != nil {
		return State{}, nil, fmt.Errorf("cannot use the state file %s: %w: %w", d.Path(), err, ErrUnreadable)
	}
	return state, file, nil
}

// Parse reads a state file's content.
func Parse(data []byte) (State, error) {
	var state State
	err := json.Unmarshal(data, &state)
	switch {
	case state.Version > Version:
		return State{}, fmt.Errorf("a newer Slipway wrote it, in format %d", state.Version)
	case err != nil:
		return State{}, fmt.Errorf("it is damaged (%w)", err)
	case state.Version != Version:
		return State{}, errors.New("it is damaged (it has no version)")
	case state.Node != nil && (state.Node.Name == "" || state.Node.UID == ""):
		return State{}, errors.New("it is damaged (its Node has no name or UID)")
	}
	state.dropNulls()
	maps.DeleteFunc(state.Others, func(_ string, other *Lifecycle) bool { return other == nil })
	for _, other := range state.Others {
		other.dropNulls()
	}
	return state, nil
}

func (l *Lifecycle) dropNulls() {
	maps.DeleteFunc(l.Requests, func(id string, r *Request) bool { return r == nil || r.ID != id })
	maps.DeleteFunc(l.Hooks, func(name string, hook *Hook) bool { return hook == nil || hook.Name != name })
}

// Update changes the state under the directory's lock. It writes only if something changed.
func (d *Disk) Update(change func(*State)) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	unlock, lockErr := d.lock()
	defer unlock()
	state, before, err := d.load()
	if err != nil {
		return err
	}
	change(&state)
	after, err := json.MarshalIndent(state, "", " ")
	if err != nil {
		return err
	}
	if after = append(after, '\n'); bytes.Equal(before, after) {
		d.unsaved = nil
		return nil
	}
	defer d.watchers.notify()
	if err = lockErr; err == nil {
		err = atomicfile.Write(d.Path(), after, 0o644)
	}
	if d.unsaved = nil; err == nil {
		return nil
	}
	var patchErr error
	d.unsaved, patchErr = jsonpatch.CreateMergePatch(before, after)
	return fmt.Errorf("cannot write %s: %w: %w", d.Path(), errors.Join(err, patchErr), ErrUnsaved)
}

func (d *Disk) lock() (unlock func(), err error) {
	// Only its owner can open the file, and so hold the lock.
	file := flock.New(filepath.Join(d.dir, "lock"), flock.SetPermissions(0o600))
	unlock = func() { _ = file.Close() }
	if d.stuck {
		return unlock, errors.New("it is unreadable, and cannot be moved")
	}
	if err := os.MkdirAll(d.dir, 0o755); err != nil {
		return unlock, err
	}
	patience := lockPatience
	if d.contended {
		patience = 2 * lockInterval
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err = file.TryLockContext(ctx, lockInterval)
	if d.contended = errors.Is(err, context.DeadlineExceeded); d.contended {
		err = errors.New("another slipway process holds its lock: resume or end that, if it is suspended")
	}
	return unlock, err
}

// Watch tells of this process's changes, and of others' unless inotify is used up. Look now and then as well.
func (d *Disk) Watch(ctx context.Context) <-chan struct{} {
	changes := d.watchers.add(ctx)
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return changes
	}
	_ = os.MkdirAll(d.dir, 0o755) // Update reports a directory that cannot be made.
	_ = watcher.Add(d.dir)
	go func() {
		defer watcher.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Errors:
			case event := <-watcher.Events:
				if filepath.Base(event.Name) == filepath.Base(d.Path()) {
					signal(changes)
				}
			}
		}
	}()
	return changes
}

// SetAside renames an unreadable state file, so that a new one can be written, and returns its new path.
func (d *Disk) SetAside() (string, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	aside := d.Path() + ".unreadable-" + time.Now().UTC().Format("20060102T150405.000")
	err := os.Rename(d.Path(), aside)
	d.unsaved, d.stuck = nil, err != nil
	return aside, err
}

// leftPath is a file of its own, because kubelet's unit has a condition on it.
func (d *Disk) leftPath() string { return filepath.Join(d.dir, "left") }

// HasLeft implements Medium.
func (d *Disk) HasLeft() bool {
	_, err := os.Stat(d.leftPath())
	return err == nil
}

// SetLeft implements Medium.
func (d *Disk) SetLeft(left bool) error {
	if left {
		return atomicfile.Write(d.leftPath(), []byte("kubelet stays stopped until 'slipway join'.\n"), 0o644)
	}
	if err := os.Remove(d.leftPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
