package doctor

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"slipway/internal/cli/duration"
	"slipway/internal/host/systemd"
	"slipway/internal/kube"
	"slipway/internal/sandbox/cleanup"
	"slipway/internal/sandbox/cri"
)

const (
	daemonUnit = "scuttle.service"
	clearUnit  = cleanup.Unit
	k3sSocket  = "/run/k3s/containerd/containerd.sock"
)

var kubeletUnits = []string{
	"kubelet.service", "k3s.service", "k3s-agent.service", "rke2-server.service", "rke2-agent.service",
	"docker-kubelet.service", "podman-kubelet.service",
}

// machine is what the checks share of what was found out.
type machine struct {
	// active is nil without systemd.
	active                              []string
	after                               map[string][]string
	daemon, clear, kubeletUnit, criUnit systemd.Unit
	daemonArgs                          arguments
	kubelet, runtime                    process
	drainTimeout, inhibitLimit          time.Duration
	kubeletConfig                       kubeletConfig
	// client is nil unless the Node was found.
	client *kube.Client
	// registries are the names that containerd has settings for.
	registries []string
}

func (e *exam) discover(ctx context.Context) {
	if os.Geteuid() != 0 {
		e.warn("run this as root", "other users cannot read kubelet's credential or reach the runtime")
	}
	var err error
	unit := func(name string) (found systemd.Unit) {
		if err == nil && name != "" && systemd.Running() {
			found, err = systemd.ReadUnit(ctx, name)
		}
		return found
	}
	if systemd.Running() {
		e.active, err = systemd.ActiveUnits(ctx)
	}
	e.daemon, e.clear, e.after = unit(daemonUnit), unit(clearUnit), map[string][]string{}
	e.daemonArgs, e.kubelet = e.daemon.Command("ExecStart"), findProcess("kubelet")
	e.adoptProxy()

	e.KubeletUnit = cmp.Or(e.KubeletUnit, e.daemonArgs.flag("kubelet-unit"))
	if i := slices.IndexFunc(kubeletUnits, func(name string) bool { return slices.Contains(e.active, name) }); i >= 0 {
		e.KubeletUnit = cmp.Or(e.KubeletUnit, kubeletUnits[i])
	} else if e.KubeletUnit == "" && e.kubelet.pid != 0 && e.active != nil {
		e.KubeletUnit, _ = systemd.UnitOf(ctx, e.kubelet.pid)
	}
	e.kubeletUnit = unit(e.KubeletUnit)
	if e.kubelet.pid == 0 {
		e.kubelet.arguments = e.kubeletUnit.Command("ExecStart")
	}

	host, _ := os.Hostname()
	e.Node = strings.ToLower(cmp.Or(e.Node, e.daemonArgs.flag("node"), e.kubelet.flag("hostname-override", "node-name"), host))
	kubelets := e.kubelet.flag("kubeconfig")
	if kubelets != "" {
		kubelets = e.kubelet.file(kubelets)
	}
	e.Kubeconfig = cmp.Or(e.Kubeconfig, e.daemonArgs.flag("kubeconfig"), kubelets, kube.UsualKubeconfig())
	if !e.NodeIsTyped {
		e.Node = cmp.Or(kube.New(e.Kubeconfig, e.Node).CredentialNode(), e.Node)
	}
	e.Socket = strings.TrimPrefix(cmp.Or(e.Socket, e.daemonArgs.flag("cri-socket"), e.kubelet.flag("container-runtime-endpoint"),
		existing(k3sSocket), cri.DefaultSocket), "unix://")
	if e.runtime = listener(e.Socket); e.runtime.pid > 1 && e.active != nil {
		name, _ := systemd.UnitOf(ctx, e.runtime.pid)
		e.criUnit = unit(name)
	}

	// The daemon does not run with a bad one, which is a finding.
	e.drainTimeout, _ = duration.Parse(cmp.Or(e.daemonArgs.flag("drain-timeout"), "10m"))
	if err != nil {
		e.active = nil
		e.fault("see that systemd and its bus are running", "%v", err)
	}
}

func existing(path string) string {
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// hasSystemd skips a check that needs systemd where there is none.
func (e *exam) hasSystemd() bool {
	if e.active == nil {
		e.skip("there is no systemd to ask")
	}
	return e.active != nil
}
