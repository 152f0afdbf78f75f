// Package bootentry finds the kernel arguments of the entry that the boot loader will start next.
package bootentry

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"slipway/internal/host/textfile"
)

// The kinds of loader.
const (
	SystemdBoot = "systemd-boot"
	GRUB        = "grub"
	Profile     = "profile" // Any other, which NixOS installs from the system profile.
)

// Loader says where a boot loader keeps its files.
type Loader struct {
	Kind string `json:"kind"`
	// Path is the EFI system partition, the folder that holds grub/, or the system profile.
	Path string `json:"path"`
	// EntriesPath is systemd-boot's XBOOTLDR partition, if there is one.
	EntriesPath string `json:"entriesPath,omitempty"`
}

// Next returns the command lines of which the next boot will have one. All paths are below root.
func (l Loader) Next(root string) ([]string, error) {
	switch l.Kind {
	case SystemdBoot:
		return l.systemdBoot(root)
	case GRUB:
		return grub(filepath.Join(root, l.Path, "grub"))
	case Profile:
		profile := filepath.Join(root, l.Path)
		line, err := textfile.Read(filepath.Join(profile, "kernel-params"))
		if system, _ := filepath.EvalSymlinks(profile); err == nil {
			return []string{"init=" + filepath.Join(system, "init") + " " + line}, nil
		}
		return nil, err
	}
	return nil, errors.New("no boot loader is known")
}

// values returns what follows a key on each line that starts with it.
func values(text, key string) []string {
	var found []string
	for _, match := range regexp.MustCompile(`(?m)^[ \t]*`+key+`(.*)$`).FindAllStringSubmatch(text, -1) {
		found = append(found, strings.TrimSpace(match[1]))
	}
	return found
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// grub reads the menu that NixOS writes, whose first entry is the current system.
func grub(dir string) ([]string, error) {
	menu, err := textfile.Read(filepath.Join(dir, "grub.cfg"))
	if err != nil {
		return nil, err
	}
	environment, err := textfile.Read(filepath.Join(dir, "grubenv"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	choice := last(values(environment, "next_entry="))
	if choice == "" {
		choice = strings.Trim(last(values(menu, "set default=")), `"`)
	}
	if choice == "${saved_entry}" {
		choice = last(values(environment, "saved_entry="))
	}
	entries := regexp.MustCompile(`(?m)^[ \t]*menuentry[ \t]`).Split(menu, 3)
	if len(entries) < 2 {
		return nil, errors.New("GRUB's menu has no entry")
	}
	if choice != "" && choice != "0" && !strings.HasPrefix(entries[1], `"`+choice+`"`) {
		return nil, fmt.Errorf("GRUB will start %q, not its first entry", choice)
	}
	lines := values(entries[1], `linux[ \t]+\S+`)
	if len(lines) == 0 {
		return nil, errors.New("GRUB's first entry does not start Linux")
	}
	return lines[:1], nil
}
