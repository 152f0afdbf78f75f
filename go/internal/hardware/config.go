// Package hardware brings a machine's hugepages, PCI devices and kernel arguments to their declared
// state before kubelet starts.
package hardware

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"slipway/internal/hardware/cpulist"
	"slipway/internal/host/bootentry"
	"slipway/internal/host/textfile"
)

// ConfigPath is where the NixOS module writes the declaration.
const ConfigPath = "/etc/slipway/hardware.json"

const (
	configVersion = 1
	maxPages      = 1 << 30
	maxPageSize   = 16 << 30
	maxArguments  = 4096
)

// Config is the declared hardware.
type Config struct {
	Version int `json:"version"`
	// Hugepages are by size, as Kubernetes spells it: 2Mi, 1Gi.
	Hugepages map[string]Pool `json:"hugepages"`
	// Devices are by PCI address or interface name.
	Devices map[string]Device `json:"devices"`
	CPUs    struct {
		Isolated string `json:"isolated"`
		Reserved string `json:"reserved"`
	} `json:"cpus"`
	KernelArguments struct {
		Required []string `json:"required"` // kubelet waits for these.
		Optional []string `json:"optional"` // These are only reported as pending.
	} `json:"kernelArguments"`
	AllowReboot bool             `json:"allowReboot"`
	BootLoader  bootentry.Loader `json:"bootLoader"`
	Kubelet     struct {
		Unit       string `json:"unit"`
		Kubeconfig string `json:"kubeconfig"`
		Node       string `json:"node"`
	} `json:"kubelet"`
}

// Pool is the hugepages of one size.
type Pool struct {
	Count      *int        `json:"count"`
	PerNode    map[int]int `json:"perNode"` // NUMA nodes that are not listed get none.
	MountPoint string      `json:"mountPoint"`
}

// Device is what becomes of one PCI device.
type Device struct {
	VFIO          bool  `json:"vfio"`
	Functions     *int  `json:"functions"`
	VFIOFunctions []int `json:"vfioFunctions"`
	// SharedWithHost allows functions to be made on a device that carries routes.
	SharedWithHost bool `json:"sharedWithHost"`
}

// InvalidError is a declaration that is wrong in itself, or for this machine. Nothing was touched.
type InvalidError struct{ error }

func (e InvalidError) Unwrap() error { return e.error }

var (
	pciAddress    = regexp.MustCompile(`^([0-9a-f]{4,5}:)?[0-9a-f]{2}:[01][0-9a-f]\.[0-7]$`)
	interfaceName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}$`)
	oneArgument   = regexp.MustCompile(`^([^"\s]|"[^"]*")+$`)
)

// Load reads a declaration, and checks all that does not depend on the machine.
func Load(path string) (Config, error) {
	var config Config
	text, err := textfile.ReadJSON(path)
	if err != nil {
		return config, InvalidError{fmt.Errorf("cannot read the declared hardware: %w: set services.slipway.hardware.enable, or pass --config", err)}
	}
	if err = yaml.UnmarshalStrict(text, &config); err != nil {
		err = fmt.Errorf("%s: correct it, or let the NixOS module write the file", strings.Join(strings.Fields(err.Error()), " "))
	} else {
		err = config.validate()
	}
	if err != nil {
		return Config{}, InvalidError{fmt.Errorf("%s: %w", path, err)}
	}
	return config, nil
}

func (c Config) validate() error {
	if c.Version == 0 {
		return fmt.Errorf(`it is empty, or has no version: add "version": %d`, configVersion)
	}
	if c.Version != configVersion {
		return fmt.Errorf("this Slipway reads only format %d, not %d: upgrade it", configVersion, c.Version)
	}
	var problems []error
	for _, size := range slices.Sorted(maps.Keys(c.Hugepages)) {
		problems = append(problems, c.Hugepages[size].validate(size))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Devices)) {
		problems = append(problems, c.Devices[name].validate(name))
	}
	isolated, isolatedErr := cpulist.Parse(c.CPUs.Isolated, cpulist.Highest)
	reserved, reservedErr := cpulist.Parse(c.CPUs.Reserved, cpulist.Highest)
	if err := errors.Join(isolatedErr, reservedErr); err != nil {
		problems = append(problems, fmt.Errorf("bad CPU list: %w: write it like 2-7,10", err))
	} else if both := isolated.Intersection(reserved); !both.IsEmpty() {
		problems = append(problems, fmt.Errorf("CPUs %s are both isolated and reserved: take them out of one list", both))
	}
	arguments := slices.Concat(c.KernelArguments.Required, c.KernelArguments.Optional)
	for _, argument := range arguments {
		if !oneArgument.MatchString(argument) || argument == "--" {
			problems = append(problems, fmt.Errorf("%q is not one kernel argument: list each by itself, with spaces only inside double quotes", argument))
		}
	}
	if len(strings.Join(arguments, " ")) > maxArguments {
		problems = append(problems, fmt.Errorf("the kernel arguments are longer than %d bytes, which no kernel reads: shorten them", maxArguments))
	}
	return errors.Join(problems...)
}

// pageBytes returns the bytes of a size such as 2Mi, or 0 if no page is called so.
func pageBytes(size string) int64 {
	if !regexp.MustCompile(`^\d{1,3}[KMG]i$`).MatchString(size) {
		return 0
	}
	quantity := resource.MustParse(size)
	if bytes := quantity.Value(); bits.OnesCount64(uint64(bytes)) == 1 && bytes <= maxPageSize && pageName(bytes) == size {
		return bytes
	}
	return 0
}

func pageName(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

func (p Pool) validate(size string) error {
	if pageBytes(size) == 0 {
		return fmt.Errorf("%q is not a hugepage size: write it as Kubernetes does, such as 2Mi or 1Gi", size)
	}
	if (p.Count == nil) == (len(p.PerNode) == 0) {
		return fmt.Errorf("hugepages of %s need either count or perNode: give exactly one", size)
	}
	counts := slices.Collect(maps.Values(p.PerNode))
	if p.Count != nil {
		counts = append(counts, *p.Count)
	}
	if slices.Min(counts) < 0 || slices.Max(counts) > int(min(maxPages, (1<<50)/pageBytes(size))) {
		return fmt.Errorf("the number of %s hugepages is negative, or more than any machine has memory for: give a number of pages", size)
	}
	return nil
}

func (d Device) validate(name string) error {
	switch {
	case !pciAddress.MatchString(strings.ToLower(name)) && !interfaceName.MatchString(name):
		return fmt.Errorf("%q is neither a PCI address nor an interface name: write it like 0000:3b:00.0 or ens1f0", name)
	case d.VFIO == (d.Functions != nil):
		return fmt.Errorf("device %s needs either vfio or functions: give exactly one", name)
	case d.Functions != nil && *d.Functions < 0:
		return fmt.Errorf("device %s has a negative number of functions: give 0 or more", name)
	}
	for _, index := range d.VFIOFunctions {
		if d.Functions == nil || index < 0 || index >= *d.Functions {
			return fmt.Errorf("device %s will have no function %d: they are counted from 0, so correct vfioFunctions", name, index)
		}
	}
	return nil
}
