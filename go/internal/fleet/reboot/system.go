package reboot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"slipway/internal/host/textfile"
)

const (
	bootedLink  = "/run/booted-system"
	runningLink = "/run/current-system"
	// versionsFile is written into each system by the modules.
	versionsFile = "slipway-versions.json"
)

// System is one NixOS system. On any other machine it is empty.
type System struct {
	Path string `json:"path,omitempty"`
	// Generation is its latest number in a system profile, or 0 if it is in none.
	Generation int `json:"generation,omitempty"`
	Versions
}

// Versions are those of a system's programs. One that it lacks, or that the modules cannot see, is empty.
type Versions struct {
	Kubelet   string `json:"kubelet,omitempty"`
	APIServer string `json:"apiServer,omitempty"`
	Etcd      string `json:"etcd,omitempty"`
}

// String is a short name: the generation, and the beginning of the store path's hash.
func (s System) String() string {
	switch hash := fmt.Sprintf("%.7s", filepath.Base(s.Path)); {
	case s.Path == "":
		return "-"
	case s.Generation == 0:
		return hash
	default:
		return fmt.Sprintf("%d (%s)", s.Generation, hash)
	}
}

// Systems are a machine's at one moment.
type Systems struct {
	// Running differs from Booted after a switch. Next is what a reboot would bring.
	Booted, Running, Next System
	// Instead is the older generation that the boot loader is set to start in place of Next, if it is.
	Instead System
	Need    Need
}

// CheckLoader refuses a reboot that would not bring the next system.
func (s Systems) CheckLoader() error {
	if s.Instead.Path == "" {
		return nil
	}
	return fmt.Errorf("the boot loader would start the system %s, not %s: check its default entry, then run 'slipway reboot'", s.Instead, s.Next)
}

// Root is the root directory of a machine.
type Root string

func (r Root) path(name string) string { return filepath.Join(string(r), name) }

// Survey reads the machine's systems.
func (r Root) Survey() (systems Systems, err error) {
	if _, err = os.Stat(r.path(bootedLink)); errors.Is(err, fs.ErrNotExist) {
		return Systems{Need: r.sentinel()}, nil
	}
	next, instead := r.next()
	numbers := r.generations()
	systems.Booted, err = read(r.path(bootedLink), numbers)
	if err == nil {
		systems.Next, err = read(next, numbers)
	}
	if instead != "" {
		systems.Instead = System{Path: instead, Generation: numbers[instead]}
	}
	running, _ := read(r.path(runningLink), numbers) // Without one, nothing has been switched to.
	systems.Running = cmp.Or(running, systems.Booted)
	if systems.Need = r.sentinel(); systems.Need.Reason != "" {
		return systems, nil
	}
	if err == nil {
		systems.Need, err = compare(systems)
	}
	if err != nil {
		return systems, fmt.Errorf("cannot tell whether a reboot is needed: %w: deploy the system again", err)
	}
	return systems, nil
}

func read(link string, numbers map[string]int) (system System, err error) {
	if system.Path, err = filepath.EvalSymlinks(link); err != nil {
		return System{}, err
	}
	system.Generation = numbers[system.Path]
	text, err := textfile.ReadJSON(filepath.Join(system.Path, versionsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return system, nil
	} else if err == nil {
		err = json.Unmarshal(text, &system.Versions)
	}
	if err != nil {
		return system, fmt.Errorf("%s of the system %s: %w", versionsFile, system, err)
	}
	return system, nil
}

// CompareMinor compares two versions by their first two numbers. It reports false if either is not known.
func CompareMinor(a, b string) (order int, known bool) {
	first, firstErr := version.ParseGeneric(strings.TrimSpace(a))
	second, secondErr := version.ParseGeneric(strings.TrimSpace(b))
	if firstErr != nil || secondErr != nil {
		return 0, false
	}
	return cmp.Or(cmp.Compare(first.Major(), second.Major()), cmp.Compare(first.Minor(), second.Minor())), true
}
