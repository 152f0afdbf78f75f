package reboot

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const cominProfile = otherProfiles + "/comin"

// deployed is a machine that was installed with one system, has booted a second from comin's profile, and has a third at hand.
type deployed struct {
	Root
	t    *testing.T
	link func(name, system string)
}

func withComin(t *testing.T) deployed {
	root, link := nixos(t, map[string]string{"installed": "{}", "booted": "{}", "newer": "{}"}, "")
	d := deployed{root, t, link}
	for _, system := range []string{"installed", "booted", "newer"} {
		d.put(system+"/kernel-params", system)
	}
	link(bootedLink, "booted")
	link(runningLink, "booted")
	d.deploy(profileLink, "1", "installed", -time.Hour)
	d.deploy(cominProfile, "1", "booted", -time.Minute)
	return d
}

func (d deployed) put(name, text string) {
	require.NoError(d.t, os.MkdirAll(filepath.Dir(d.path(name)), 0o755))
	require.NoError(d.t, os.WriteFile(d.path(name), []byte(text), 0o644))
}

func (d deployed) deploy(profile, generation, system string, when time.Duration) {
	d.link(profile+"-"+generation+"-link", system)
	d.link(profile, system)
	written := unix.NsecToTimeval(time.Now().Add(when).UnixNano())
	require.NoError(d.t, unix.Lutimes(d.path(profile), []unix.Timeval{written, written}))
}

func (d deployed) startBySystemdBoot(system string) {
	d.put("boot/loader/loader.conf", "default nixos.conf\n")
	d.put("boot/loader/entries/nixos.conf", "options init=/"+system+"/init quiet\n")
}

func (d deployed) startByGRUB(system string) {
	d.put("boot/grub/grub.cfg", "menuentry \"NixOS\" {\n  linux /kernel init=/"+system+"/init\n}\n")
}

func (d deployed) requireNext(system string) Systems {
	d.t.Helper()
	systems, err := d.Survey()
	require.NoError(d.t, err)
	require.Equal(d.t, d.path(system), systems.Next.Path)
	require.Equal(d.t, system != "booted", systems.Need.Reason != "")
	return systems
}

func TestWithoutAReadableLoaderTheProfileThatWasWrittenLastCounts(t *testing.T) {
	d := withComin(t)
	d.requireNext("booted")
	d.deploy(cominProfile, "2", "newer", -time.Second)
	assert.Equal(t, 2, d.requireNext("newer").Next.Generation)
	d.deploy(profileLink, "2", "booted", 0)
	d.requireNext("booted")
}

func TestTheLoaderSaysWhichProfileCounts(t *testing.T) {
	for _, start := range []func(deployed, string){deployed.startBySystemdBoot, deployed.startByGRUB} {
		d := withComin(t)
		d.deploy(profileLink, "1", "installed", time.Hour) // As after a step of the clock.
		start(d, "booted")
		d.requireNext("booted")
		start(d, "newer")
		assert.NoError(t, d.requireNext("newer").CheckLoader(), "it was installed without a profile")
	}
}

func TestOnlyTheDeclaredLoaderIsAsked(t *testing.T) {
	d := withComin(t)
	d.startByGRUB("installed")
	d.put("booted/"+loaderFile, `{"kind": "profile", "path": "/nix/var/nix/profiles/system"}`)
	d.requireNext("booted")
}

func TestASpecialisationCanBeTheNextSystem(t *testing.T) {
	d := withComin(t)
	d.link("booted/specialisation/realtime", "newer")
	d.link(cominProfile+"-0-link", "newer")
	d.startBySystemdBoot("newer")
	assert.NoError(t, d.requireNext("newer").CheckLoader())
}

func TestARebootIsRefusedWhileTheLoaderIsSetToAnOlderGeneration(t *testing.T) {
	d := withComin(t)
	d.deploy(cominProfile, "2", "newer", 0)
	d.startBySystemdBoot("booted")
	assert.ErrorContains(t, d.requireNext("newer").CheckLoader(), "would start the system 1 (booted), not 2 (newer)")
}
