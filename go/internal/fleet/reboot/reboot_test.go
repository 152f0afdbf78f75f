package reboot

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
	_ "time/tzdata" // Nix's sandbox has no time zones. In the program they would cost the daemon 0.4 MB.

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWindows(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	for _, c := range []struct{ window, now, closes string }{
		{"02:00-05:00", "Mon 2026-03-02 02:00", "Mon 05:00"},
		{"02:00-05:00", "Mon 2026-03-02 05:00", ""},
		{"Fri 22:00-04:00", "Sat 2026-03-07 03:59", "Sat 04:00"},
		{"Fri 22:00-04:00", "Fri 2026-03-06 03:00", ""},
		{"sat..Monday 0:00-24:00", "Sun 2026-03-08 12:00", "Mon 00:00"},
		{"Mon-Wed, Fri 09:00-10:00", "Thu 2026-03-05 09:30", ""},
		{"Sun 01:00-04:00", "Sun 2026-03-29 03:30", "Sun 04:00"}, // The clocks went forward at 02:00.
	} {
		window, err := ParseWindow(c.window)
		require.NoError(t, err)
		now, err := time.ParseInLocation("Mon 2006-01-02 15:04", c.now, berlin)
		require.NoError(t, err)
		closes, open := OpenUntil([]Window{window}, now)
		if assert.Equal(t, c.closes != "", open, c) && open {
			assert.Equal(t, c.closes, closes.Format("Mon 15:04"), c)
		}
	}
	for _, bad := range []string{"", "Sat", "25:00-26:00", "Funday 01:00-02:00", "Mon, 01:00-02:00"} {
		_, err := ParseWindow(bad)
		assert.ErrorContains(t, err, "is no window", bad)
	}
}

func TestOnlyWhatTheBootLoaderLoadsNeedsAReboot(t *testing.T) {
	root := t.TempDir()
	link := func(system, part, target string) {
		path, target := filepath.Join(root, system, part), filepath.Join(root, target)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(target, nil, 0o644))
		require.NoError(t, os.RemoveAll(path))
		require.NoError(t, os.Symlink(target, path))
	}
	reason := func() string {
		systems, err := Root(root).Survey()
		require.NoError(t, err)
		return systems.Need.Reason
	}
	assert.Empty(t, reason(), "not NixOS")
	for _, part := range []string{"kernel", "initrd", "kernel-modules"} {
		link("run/booted-system", part, part+"-1")
		link("run/current-system", part, part+"-1")
		link("next", part, part+"-1")
	}
	link("run/current-system", "sw", "other-programs")
	assert.Empty(t, reason())
	link("run/current-system", "initrd", "initrd-2")
	link("run/current-system", "kernel-modules", "modules-2")
	assert.Equal(t, "the system has a new initrd, kernel-modules", reason())

	require.NoError(t, os.MkdirAll(filepath.Join(root, "nix/var/nix/profiles"), 0o755))
	require.NoError(t, os.Rename(filepath.Join(root, "next"), filepath.Join(root, "nix/var/nix/profiles/system")))
	assert.Empty(t, reason(), "a reboot would not bring a system that was only tested")
	require.NoError(t, os.WriteFile(filepath.Join(root, "run/reboot-required"), nil, 0o644))
	assert.Equal(t, "/run/reboot-required exists", reason())
}

// nixos makes systems under a root, each with its versions and a switch-to-configuration that runs a command.
func nixos(t *testing.T, versions map[string]string, command string) (root Root, link func(name, system string)) {
	dir := t.TempDir()
	for name, text := range versions {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, name, "bin"), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name, versionsFile), []byte(text), 0o644))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name, "bin/switch-to-configuration"), []byte("#!/bin/sh\n"+command), 0o755))
	}
	return Root(dir), func(name, system string) {
		path := filepath.Join(dir, name)
		require.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path), os.Symlink(filepath.Join(dir, system), path)))
	}
}

func TestANewKubernetesNeedsARebootUntilItIsSwitchedTo(t *testing.T) {
	root, link := nixos(t, map[string]string{"old": `{"kubelet": "1.35.1", "etcd": "3.6.0"}`, "new": `{"kubelet": "1.36.2", "etcd": "3.6.0"}`}, "")
	link(bootedLink, "old")
	link(runningLink, "old")
	link(profileLink, "new")
	systems, err := root.Survey()
	require.NoError(t, err)
	assert.Equal(t, "the system has a new kubelet", systems.Need.Reason)
	link(runningLink, "new")
	systems, err = root.Survey()
	require.NoError(t, err)
	assert.Empty(t, systems.Need)
}

func TestAnEarlierSystemIsTheNextOnlyIfItsBootLoaderEntryIsInstalled(t *testing.T) {
	for command, want := range map[string]int{`test "$1" = boot`: 8, "echo no room; false": 7} {
		root, link := nixos(t, map[string]string{"old": "{}", "new": "{}"}, command)
		link(bootedLink, "new")
		link(profileLink+"-7-link", "new")
		link(profileLink, profileLink+"-7-link")
		if err := root.SetNext(t.Context(), System{Path: root.path("old")}); want == 7 {
			require.ErrorContains(t, err, "no room")
		}
		systems, err := root.Survey()
		require.NoError(t, err)
		assert.Equal(t, want, systems.Next.Generation)
	}
}
