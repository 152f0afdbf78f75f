package lifecycle

import (
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/member"
	"slipway/internal/host/boot"
	"slipway/internal/host/shell"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// Machine carries out one Node's lifecycle, for one process.
type Machine struct {
	Settings
	Store    *state.Store
	Cluster  kube.Cluster
	Host     Host
	Systems  Systems
	Boot     boot.Boot
	Notifier interface{ Notify(notify.Event) }

	unsaved sync.Once
}

// Settings are the operator's choices.
type Settings struct {
	Rules drain.Rules
	// Work postpones a reboot, and Gates hold one.
	Work  drain.Work
	Gates Gates
	// DrainDelay is the time that load balancers get to let go of the node, before the first eviction.
	DrainDelay time.Duration
	Hooks      []Hook
	// UncordonChecks must pass after a boot before the cordon is lifted, and HealthCommands before the slot is given back.
	UncordonChecks, HealthCommands []string
	// KeepCordon leaves the cordon of a machine that has gone down, or was about to, for an operator to lift.
	KeepCordon bool
	// APIPatience is how long an API server that does not answer may delay a departure, in all.
	APIPatience time.Duration
	// ControlPlane says that the Node must never be deleted, whatever its labels.
	ControlPlane bool
	// LockGroup, if set, is the group of the fleet lock in which the node takes one of LockSlots.
	LockGroup string
	LockSlots int
	// ShutdownDeletes says that the daemon deletes the Node at a shutdown, which the fleet lock must know.
	ShutdownDeletes bool
	// RebootCommand and PowerOffCommand, if set, are run in place of asking systemd.
	RebootCommand, PowerOffCommand string
	KubeletUnit                    string
	// Bundled says that this unit also carries the runtime, or the way to the API server.
	Bundled bool
}

// Host is the machine that the process runs on.
type Host interface {
	Shell(ctx context.Context, command shell.Command) error
	// Reboot asks for a reboot, and GoingDown reports whether any shutdown has begun.
	Reboot(ctx context.Context) error
	GoingDown(ctx context.Context) bool
	// PowerOff begins that whatever inhibits it, and has it forced after some time.
	PowerOff(ctx context.Context, forceAfter time.Duration) error
	RestartUnit(ctx context.Context, unit string) error
	StopUnit(ctx context.Context, unit string) error
	// IsStopped reports whether a unit is known not to run.
	IsStopped(ctx context.Context, unit string) bool
	// Status is told in one line what the departure is doing.
	Status(line string)
}

func (m *Machine) name() string { return m.Store.Node }

func (m *Machine) now() time.Duration { return m.Store.Clock() }

// elsewhere reports whether the Node is another machine's.
func (m *Machine) elsewhere() bool { return m.Store.Place == state.Elsewhere }

// note reports a transition that could not be stored. A full disk stops nothing that has begun.
func (m *Machine) note(err error) {
	if err != nil {
		m.unsaved.Do(func() { slog.Error("Going on, but this could not be resumed or undone after a crash: " + err.Error()) })
	}
}

// IsControlPlane reports whether a Node is part of the control plane or of etcd, by its labels or its daemon's word.
func IsControlPlane(node *corev1.Node) bool { return member.Of(node).IsControlPlane() }

func idsOf(requests []*state.Request) (ids []string) {
	for _, request := range requests {
		ids = append(ids, request.ID)
	}
	return ids
}
