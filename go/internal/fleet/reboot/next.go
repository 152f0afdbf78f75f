package reboot

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"slipway/internal/host/bootentry"
	"slipway/internal/host/textfile"
)

const (
	// otherProfiles has those of comin, and of `nixos-rebuild --profile-name`.
	otherProfiles = "/nix/var/nix/profiles/system-profiles"
	// loaderFile is written into each system by the modules.
	loaderFile = "slipway-boot-loader.json"
)

// usualLoaders are for a system without that file.
var usualLoaders = []bootentry.Loader{{Kind: bootentry.SystemdBoot, Path: "/boot"}, {Kind: bootentry.GRUB, Path: "/boot"}}

// profiles returns the paths of the system profiles, beginning with the one that was written last.
func (r Root) profiles() (profiles []string) {
	others, _ := filepath.Glob(filepath.Join(r.path(otherProfiles), "*"))
	written := map[string]int64{}
	for _, path := range append([]string{r.path(profileLink)}, others...) {
		link, linkErr := os.Lstat(path)
		if _, err := os.Stat(path); linkErr == nil && err == nil && !strings.HasSuffix(path, "-link") {
			profiles, written[path] = append(profiles, path), link.ModTime().UnixNano()
		}
	}
	slices.SortStableFunc(profiles, func(a, b string) int { return cmp.Compare(written[b], written[a]) })
	return profiles
}

// next returns the path of the system that a reboot should bring. Where the boot loader is set to start an older
// generation instead, it returns that too.
//
// A profile is also right after `nixos-rebuild boot` and `test`, where the running system is not. With several, only
// the boot loader knows which counts.
func (r Root) next() (system, instead string) {
	profiles := r.profiles()
	deployed := r.path(runningLink)
	if len(profiles) > 0 {
		deployed = profiles[0]
	}
	entry := r.bootEntry()
	if entry == "" {
		return deployed, ""
	}
	has := func(link string) bool { return holds(link, entry) }
	if !slices.ContainsFunc(profiles, has) && slices.ContainsFunc(r.generationLinks(), has) {
		return deployed, entry
	}
	return entry, ""
}

// holds reports whether a link leads to a system, or to one that has it as a specialisation.
func holds(link, system string) bool {
	specialisations, _ := filepath.Glob(filepath.Join(link, "specialisation", "*"))
	return slices.ContainsFunc(append(specialisations, link), func(path string) bool {
		target, _ := filepath.EvalSymlinks(path)
		return target == system
	})
}

// generationLinks returns those of all the profiles.
func (r Root) generationLinks() []string {
	own, _ := filepath.Glob(r.path(profileLink) + "-*-link")
	others, _ := filepath.Glob(filepath.Join(r.path(otherProfiles), "*-link"))
	return append(own, others...)
}

// bootEntry returns the system that the boot loader will start. It is empty for a loader whose entries cannot be read.
func (r Root) bootEntry() string {
	loaders := usualLoaders
	var declared bootentry.Loader
	if text, err := textfile.ReadJSON(filepath.Join(r.path(runningLink), loaderFile)); err == nil && json.Unmarshal(text, &declared) == nil {
		loaders = []bootentry.Loader{declared}
	}
	for _, loader := range loaders {
		lines, err := loader.Next(string(r))
		if err != nil || len(lines) != 1 || loader.Kind == bootentry.Profile {
			continue
		}
		for word := range strings.FieldsSeq(lines[0]) {
			if program, isInit := strings.CutPrefix(word, "init="); isInit {
				system, _ := filepath.EvalSymlinks(r.path(filepath.Dir(program))) // One that was collected will not boot.
				return system
			}
		}
	}
	return ""
}
