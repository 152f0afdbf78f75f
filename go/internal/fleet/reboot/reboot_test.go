package reboot

import (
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
		need, err := Needed(root)
		require.NoError(t, err)
		return need.Reason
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
