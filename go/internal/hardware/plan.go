package hardware

import (
	"strings"
	"sync"

	"slipway/internal/hardware/cpulist"
	"slipway/internal/hardware/kernelargs"
)

// plan is how a machine differs from a declaration. Making one changes nothing.
type plan struct {
	machine
	differences
	config Config
	// before and after are what Slipway manages in this boot, until now and from now on.
	before, after managed

	absent  []string        // Declared devices that were not found.
	missing []string        // Required arguments that the running kernel lacks.
	growth  map[int64]int64 // Bytes that are added, by page size.

	holders func() map[string]string // vfioHolders, which is slow, at most once.
}

func (m machine) plan(config Config, before managed) *plan {
	p := &plan{machine: m, config: config, before: before, growth: map[int64]int64{}, holders: sync.OnceValue(m.vfioHolders)}
	p.planHugepages()
	p.checkCPUs()
	p.checkArguments()
	p.planDevices()
	return p
}

// settings reads kernel arguments as this machine's kernel would.
func (m machine) settings(arguments ...string) kernelargs.Settings {
	last := cpulist.Highest
	if possible, _ := cpulist.Parse(m.text("sys/devices/system/cpu/possible"), last); !possible.IsEmpty() {
		last = possible.List()[possible.Size()-1]
	}
	return kernelargs.Read(strings.Join(arguments, " "), last)
}

func (p *plan) checkCPUs() {
	const remedy = "take the numbers from `lscpu`"
	present, _ := cpulist.Parse(p.text("sys/devices/system/cpu/present"), cpulist.Highest)
	isolated, _ := cpulist.Parse(p.config.CPUs.Isolated, cpulist.Highest)
	reserved, _ := cpulist.Parse(p.config.CPUs.Reserved, cpulist.Highest)
	if unknown := isolated.Union(reserved).Difference(present); !unknown.IsEmpty() {
		p.add(Invalid, remedy, "CPUs %s are declared, but this machine has only %s", unknown, present)
	} else if !isolated.IsEmpty() && isolated.Equals(present) {
		p.add(Invalid, "leave one for the system", "every CPU is declared isolated")
	}
}

func (p *plan) checkArguments() {
	running := p.settings(p.text("proc/cmdline"))
	if p.missing = running.Lacks(p.settings(p.config.KernelArguments.Required...)); len(p.missing) > 0 {
		p.add(Missing, "reboot into a system that has them", "the running kernel lacks the required arguments %s", strings.Join(p.missing, " "))
	}
	if pending := running.Lacks(p.settings(p.config.KernelArguments.Optional...)); len(pending) > 0 {
		p.add(Pending, "reboot when it suits you", "the running kernel lacks %s", strings.Join(pending, " "))
	}
}
