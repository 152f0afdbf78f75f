package hardware

import (
	"cmp"
	"context"
	"fmt"

	"slipway/internal/host/boot"
	"slipway/internal/host/volatile"
)

// run is one look at the machine, with all that it knows.
type run struct {
	machine
	services services
	volatile func(dir string) bool
	boot     string
	stateDir string
	config   Config

	record     record
	recordErr  error // The record can be neither trusted nor written.
	kubelet    unitStatus
	kubeletErr error
}

func liveRun(config Config, stateDir string) (*run, error) {
	id, err := boot.KernelID()
	return &run{machine: liveMachine(), services: liveServices{}, volatile: volatile.Is, boot: id, stateDir: stateDir, config: config}, err
}

// look reads the record and kubelet's state, and compares the machine with the declaration.
func (r *run) look(ctx context.Context) *plan {
	var err error
	r.record, err = loadRecord(r.stateDir)
	r.recordErr = cmp.Or(r.recordErr, err)
	if r.record.Managed.Boot != r.boot {
		r.record.Managed = managed{}
	}
	r.kubelet, r.kubeletErr = r.services.status(ctx, r.config.Kubelet.Unit)
	p := r.plan(r.config, r.record.Managed)
	p.after.Boot = r.boot
	return p
}

func (r *run) save() error {
	if r.recordErr != nil {
		return r.recordErr
	}
	return r.record.save(r.stateDir)
}

// inService reports whether kubelet has run in this boot, so that there may be pods to protect.
func (r *run) inService() bool {
	return r.kubelet.hasRun || (r.record.Kubelet != nil && r.record.Kubelet.Boot == r.boot)
}

// kubeletIsStale reports whether the hugepages have changed since kubelet read them, at its start.
func (r *run) kubeletIsStale() bool {
	start := r.record.Kubelet
	return r.kubelet.running && start != nil && start.Boot == r.boot && start.Capacity != r.capacity()
}

// Compare returns how the live machine differs from the hardware declared at configPath, which is
// usually ConfigPath. It changes nothing, and does not use the network. Without a declaration, the
// error is fs.ErrNotExist.
func Compare(ctx context.Context, configPath, stateDir string) ([]Difference, error) {
	config, err := Load(configPath)
	if err != nil {
		return nil, err
	}
	r, err := liveRun(config, stateDir)
	if err != nil {
		return nil, err
	}
	return r.compare(ctx), nil
}

func (r *run) compare(ctx context.Context) differences {
	p := r.look(ctx)
	if r.kubeletIsStale() {
		p.change("the hugepages have changed since kubelet started, so the Node's capacity is wrong", "", nil)
	}
	if r.recordErr != nil {
		p.add(Refused, fmt.Sprintf("move %s aside", recordPath(r.stateDir)), "the hardware's state file is damaged, or from a newer Slipway")
	}
	return p.differences
}
