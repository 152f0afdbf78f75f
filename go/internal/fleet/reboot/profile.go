package reboot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/google/renameio/v2"

	"slipway/internal/host/printable"
)

const (
	profileLink    = "/nix/var/nix/profiles/system"
	generationName = "system-%d-link"
	keptLink       = "/nix/var/nix/gcroots/slipway-healthy-system"

	bootLoaderTimeout = 10 * time.Minute
)

// generations returns the latest number of each system in the profiles.
func (r Root) generations() map[string]int {
	numbers := map[string]int{}
	for _, link := range r.generationLinks() {
		name := strings.TrimSuffix(link, "-link")
		if number, err := strconv.Atoi(name[strings.LastIndex(name, "-")+1:]); err == nil {
			target, _ := os.Readlink(link) // Even then its number is taken.
			numbers[target] = max(numbers[target], number)
		}
	}
	return numbers
}

// Watch tells of deploys until the context ends. On a machine without a profile it tells nothing.
func (r Root) Watch(ctx context.Context) <-chan struct{} {
	changes := make(chan struct{}, 1)
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return changes
	}
	if err := watcher.Add(filepath.Dir(r.path(profileLink))); err != nil {
		_ = watcher.Close()
		return changes
	}
	_ = watcher.Add(r.path(otherProfiles)) // Most machines have none.
	go func() {
		defer watcher.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Events:
			case <-watcher.Errors:
			}
			select {
			case changes <- struct{}{}:
			default:
			}
		}
	}()
	return changes
}

// Keep protects one system from Nix's garbage collector, in place of the last.
func (r Root) Keep(system System) error {
	if err := os.MkdirAll(filepath.Dir(r.path(keptLink)), 0o755); err != nil {
		return err
	}
	return renameio.Symlink(system.Path, r.path(keptLink))
}

// SetNext makes a system the profile's newest generation, and has it install its boot loader entry. The links are
// made as `nix-env --set` makes them, but without the running system's Nix, which may be what is broken.
func (r Root) SetNext(ctx context.Context, system System) error {
	profile := r.path(profileLink)
	before, err := os.Readlink(profile)
	if err != nil {
		return err
	}
	last := slices.Max(append(slices.Collect(maps.Values(r.generations())), 0))
	name := fmt.Sprintf(generationName, last+1)
	generation := filepath.Join(filepath.Dir(profile), name)
	if err := os.Symlink(system.Path, generation); err != nil {
		return err
	}
	if err = renameio.Symlink(name, profile); err == nil {
		err = installBootLoader(ctx, system)
	}
	if err != nil {
		return errors.Join(err, renameio.Symlink(before, profile), os.Remove(generation))
	}
	return nil
}

func installBootLoader(ctx context.Context, system System) error {
	ctx, cancel := context.WithTimeout(ctx, bootLoaderTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, filepath.Join(system.Path, "bin/switch-to-configuration"), "boot")
	command.Env = append(os.Environ(), "NIXOS_NO_CHECK=1") // Its checks may need what is broken.
	command.WaitDelay = time.Second
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("switch-to-configuration boot: %w: %s", err, printable.Line(string(output[max(len(output)-200, 0):])))
	}
	return nil
}
