package hardware

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"

	"slipway/internal/lifecycle/state"
)

// maxReboots bounds the record, and a loop through ever new declarations.
const maxReboots = 16

// wantedState names the required arguments, however they are spelled.
func (r *run) wantedState() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(r.settings(r.config.KernelArguments.Required...).String())))
}

// whyNoReboot returns the reason against a reboot with its remedy, or "" if there is none.
func (r *run) whyNoReboot(ctx context.Context) string {
	ended, tried := r.record.Reboots[r.wantedState()]
	switch {
	case !r.config.AllowReboot:
		return "Slipway may not reboot this machine: reboot it yourself"
	case r.recordErr != nil:
		return "a reboot could not be remembered: " + r.recordErr.Error()
	case tried && ended != r.boot:
		return "one reboot did not bring them, and there will be no second: find what sets this machine's command line, then reboot it yourself"
	case !tried && len(r.record.Reboots) >= maxReboots:
		return fmt.Sprintf("Slipway has rebooted this machine %d times already: reboot it yourself", maxReboots)
	case r.volatile(r.stateDir):
		return fmt.Sprintf("a reboot could not be remembered in %s: put it on a disk, or reboot the machine yourself", r.stateDir)
	}
	if sign := r.signOfJoining(ctx); sign != "" {
		return fmt.Sprintf("this node may have joined a cluster (%s): reboot it yourself", sign)
	}
	lines, err := r.config.BootLoader.Next(r.root)
	if err != nil {
		return fmt.Sprintf("the next boot entry is unknown (%v): check it, and reboot the machine yourself", err)
	}
	running := r.settings(r.text("proc/cmdline")).Value("init")
	for _, line := range lines {
		next := r.settings(line)
		if lacking := next.Lacks(r.settings(r.config.KernelArguments.Required...)); len(lacking) > 0 {
			return fmt.Sprintf("the next boot entry lacks %s too: deploy with `switch` or `boot`, not `test`", strings.Join(lacking, " "))
		}
		// This ends a loop even where each boot wipes the state directory.
		if strings.HasPrefix(running, "/nix/store/") && next.Value("init") == running {
			return "the next boot entry is the one that is running, so something else sets the command line: correct that, then reboot the machine yourself"
		}
	}
	return ""
}

// signOfJoining errs on the side of having joined: a kubelet that has run may have registered.
func (r *run) signOfJoining(ctx context.Context) string {
	if r.record.Kubelet != nil || r.kubelet.hasRun {
		return "kubelet has run"
	}
	if r.kubeletErr != nil {
		return r.kubeletErr.Error()
	}
	if departures, err := state.At(r.stateDir).Load(); err != nil {
		return err.Error()
	} else if departures.Node != nil {
		return "it was Node " + departures.Node.Name
	}
	for _, dir := range []string{"/var/lib/kubelet/pods", "/var/lib/kubernetes/pods"} {
		if r.exists(dir) {
			return "kubelet has made " + dir
		}
	}
	// By now nothing on this disk has met a cluster, so a silent API server is no reason to stay down.
	_, node, err := r.config.lookUpNode(ctx)
	if err != nil {
		slog.Warn(fmt.Sprintf("going by this machine's own records, which show no kubelet: %v", err))
	}
	if node != nil && node.Status.NodeInfo.BootID != "" {
		return "the cluster has Node " + node.Name
	}
	return ""
}

// reboot has the attempt on disk before it asks for it.
func (r *run) reboot(ctx context.Context) error {
	if r.record.Reboots == nil {
		r.record.Reboots = map[string]string{}
	}
	r.record.Reboots[r.wantedState()] = r.boot
	if err := r.record.save(r.stateDir); err != nil {
		return err
	}
	// The shutdown signals us, perhaps before systemd has answered.
	return r.services.reboot(context.WithoutCancel(ctx))
}
