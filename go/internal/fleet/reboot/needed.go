// Package reboot decides whether a machine should reboot now: whether it needs to, and whether it may.
package reboot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Need is why a reboot is needed.
type Need struct {
	// Reason is empty if none is.
	Reason string
	// Goal identifies the system that the reboot should bring, if it is for one.
	Goal string
}

// Needed compares the booted NixOS system with the one that a reboot would bring, under a root
// directory. It also heeds the file by which other systems, and kured's users, ask for a reboot.
func Needed(root string) (Need, error) {
	const sentinel = "/run/reboot-required"
	if _, err := os.Stat(filepath.Join(root, sentinel)); err == nil {
		return Need{Reason: sentinel + " exists"}, nil
	}
	booted := filepath.Join(root, "/run/booted-system")
	if _, err := os.Stat(booted); errors.Is(err, fs.ErrNotExist) {
		return Need{}, nil
	}
	// The profile is also right after `nixos-rebuild boot` and `test`, where the running system is not.
	next := filepath.Join(root, "/nix/var/nix/profiles/system")
	if _, err := os.Stat(next); err != nil {
		next = filepath.Join(root, "/run/current-system")
	}
	if _, err := os.Stat(next); err != nil {
		return Need{}, fmt.Errorf("cannot tell whether a reboot is needed: %w: deploy the system again", err)
	}

	var changed []string
	goal := sha256.New()
	for _, part := range []string{"kernel", "initrd", "kernel-modules", "kernel-params"} {
		was, wasErr := identify(booted, part)
		is, isErr := identify(next, part)
		if err := errors.Join(wasErr, isErr); err != nil {
			return Need{}, fmt.Errorf("cannot tell whether a reboot is needed: %w: deploy the system again", err)
		}
		if _, _ = fmt.Fprintln(goal, is); was != is {
			changed = append(changed, part)
		}
	}
	if len(changed) == 0 {
		return Need{}, nil
	}
	return Need{"the system has a new " + strings.Join(changed, ", "), fmt.Sprintf("%x", goal.Sum(nil))}, nil
}

// identify returns the store path of a part, or for the arguments their text. A part can be absent.
func identify(system, part string) (identity string, err error) {
	if path := filepath.Join(system, part); part == "kernel-params" {
		var text []byte
		text, err = os.ReadFile(path)
		identity = strings.TrimSpace(string(text))
	} else {
		identity, err = filepath.EvalSymlinks(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return identity, err
}
