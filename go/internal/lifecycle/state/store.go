package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"slipway/internal/host/atomicfile"
	"slipway/internal/host/textfile"
)

const maxSize = 16 * textfile.MiB

var (
	// ErrUnreadable means that the state file is damaged or too new. It is never overwritten.
	ErrUnreadable = errors.New("move it aside to start afresh; until the Node is recorded again, nothing is cleared")
	// ErrUnsaved means that an update holds only in this process, as when the disk is full.
	ErrUnsaved = errors.New("make room, or make --state-dir writable")
)

// Store reads and writes the state file of a directory.
type Store struct {
	dir string

	mutex sync.Mutex
	// unsaved stands in for the file while that cannot be written, so that a departure can go on.
	unsaved []byte
	// running stands in for the lock file when that cannot be opened.
	running sync.Mutex
}

// At returns the store in a directory, which is made when it is first written.
func At(dir string) *Store { return &Store{dir: dir} }

// Path returns the state file's path.
func (s *Store) Path() string { return filepath.Join(s.dir, "state.json") }

// Load returns the state, which is empty if none was ever written.
func (s *Store) Load() (State, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	state, _, err := s.load()
	return state, err
}

func (s *Store) load() (State, []byte, error) {
	data, err := s.unsaved, error(nil)
	if data == nil {
		data, err = textfile.Bytes(s.Path(), maxSize)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return State{Version: Version}, nil, nil
	}
	var state State
	if err == nil {
		state, err = Parse(data)
	}
	if err != nil {
		return State{}, nil, fmt.Errorf("cannot use the state file %s: %w: %w", s.Path(), err, ErrUnreadable)
	}
	return state, data, nil
}

// Parse reads a state file's content.
func Parse(data []byte) (State, error) {
	var state State
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &state)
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
	return state, nil
}

// Update changes the state under the lock, and returns it. It writes only if something changed.
func (s *Store) Update(change func(*State)) (State, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	unlock, lockErr := s.lockFile()
	if lockErr == nil {
		defer unlock()
	}
	state, before, err := s.load()
	if err != nil {
		return State{}, err
	}
	change(&state)
	after, err := json.MarshalIndent(state, "", " ")
	if err != nil {
		return State{}, err
	}
	if after = append(after, '\n'); bytes.Equal(before, after) && s.unsaved == nil {
		return state, nil
	}
	if err = lockErr; err == nil {
		err = atomicfile.Write(s.Path(), after, 0o644)
	}
	if s.unsaved = nil; err != nil {
		s.unsaved = after
		return state, fmt.Errorf("cannot write %s: %w: %w", s.Path(), err, ErrUnsaved)
	}
	return state, nil
}

// SetAside renames an unreadable state file, so that a new one can be written, and returns its new path.
func (s *Store) SetAside() (string, error) {
	aside := s.Path() + ".unreadable-" + time.Now().UTC().Format("20060102T150405.000")
	err := os.Rename(s.Path(), aside)
	if err != nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.unsaved = fmt.Appendf(nil, `{"version": %d}`, Version)
	}
	return aside, err
}
