package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"slipway/internal/fleet/gate"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// The gates are asked again after gatePause, and after pausePerNode more for each Node that they have to list.
const (
	gatePause    = 2 * time.Second
	pausePerNode = 20 * time.Millisecond
)

// Gates are the operator's choices of what holds a reboot.
type Gates struct {
	// Etcd, if set, asks this machine's member.
	Etcd func(context.Context) (gate.Members, error)
	// CountNotReady makes a worker count Nodes that are not Ready against its slots, as a control plane always does.
	CountNotReady bool
	Commands      []string
	Alerts        *gate.Alerts
}

// gatesOf returns a reboot's gates, the cheapest first.
func (r *run) gatesOf(self member.Member) (gates []gate.Gate) {
	if r.controlPlane = r.ControlPlane || self.IsControlPlane(); r.controlPlane {
		gates = []gate.Gate{gate.Quorum{Ask: r.Gates.Etcd}, gate.APIServer{}, gate.NotReady{Group: lock.ControlPlaneGroup, Slots: 1}}
	} else {
		gates = []gate.Gate{gate.Skew{Kubelet: r.nextKubelet(self)}}
		if r.Gates.CountNotReady || r.request.Asked != "" {
			gates = append(gates, gate.NotReady{Group: r.Group(), Slots: r.LockSlots})
		}
	}
	if r.Gates.Alerts != nil {
		gates = append(gates, r.Gates.Alerts)
	}
	for _, line := range r.Gates.Commands {
		gates = append(gates, gate.Command{Line: line, Run: r.runCheck})
	}
	return gates
}

func (r *run) nextKubelet(self member.Member) string {
	if !r.elsewhere() {
		systems, _ := r.Systems.Survey() // What cannot be read has no version.
		return systems.Next.Kubelet
	}
	if self.IsCurrent() {
		return self.Status.Next.Kubelet
	}
	return ""
}

// checkGates makes one round of checks. Its error is for a Node that will never be found.
func (r *run) checkGates(ctx context.Context, fleet *gate.Fleet, gatesOf func(member.Member) []gate.Gate) (*gate.Hold, error) {
	view, _ := r.Store.View() // The supervisor reports one that cannot be read.
	if slices.ContainsFunc(view.Standing(), func(other *state.Request) bool { return other.Trigger == state.Down }) {
		return &gate.Hold{Gate: "down", Cause: errors.New("the whole cluster is being powered off")}, nil
	}
	err := kube.Confirm(ctx, r.Cluster, func() error {
		node, err := kube.Node(ctx, r.Cluster)
		if err == nil {
			fleet.Self = member.Of(node)
		}
		return err
	})
	if errors.Is(err, kube.ErrNoNode) || retry.IsPermanent(err) {
		return nil, err
	} else if err != nil {
		return &gate.Hold{Gate: "api-server", Cause: fmt.Errorf("this Node %w: %w", gate.ErrUnread, err)}, nil
	}
	fleet.Cluster, fleet.Warn = r.Cluster, r.warnOnce
	hold := fleet.Check(ctx, gatesOf(fleet.Self))
	r.indispensable = fleet.Indispensable
	return hold, nil
}

func (r *run) warnOnce(message string) {
	if !slices.Contains(r.warnings, message) {
		r.warnings = append(r.warnings, message)
		slog.Warn(message)
	}
}

// awaitGates waits until no gate holds the reboot, for as long as it would wait for a slot.
func (r *run) awaitGates(ctx context.Context) error {
	for {
		fleet := &gate.Fleet{}
		hold, err := r.checkGates(ctx, fleet, r.gatesOf)
		if hold == nil || ctx.Err() != nil {
			r.sayHeld(nil)
			return cmp.Or(err, context.Cause(ctx))
		}
		if err := r.pauseAt(ctx, hold, fleet); err != nil {
			return err
		}
	}
}

// recheckGates gives the slot back and starts over, if a gate has closed during the wait for it.
func (r *run) recheckGates(ctx context.Context) error {
	fleet, wasIndispensable := &gate.Fleet{HasSlot: true}, r.indispensable
	hold, err := r.checkGates(ctx, fleet, r.gatesOf)
	if hold == nil && r.indispensable && !wasIndispensable { // The slot was taken beside other nodes' reboots.
		hold = &gate.Hold{Gate: "api-server", Cause: errors.New("the other nodes have come to need this one's API server")}
	}
	if hold == nil || ctx.Err() != nil {
		return cmp.Or(err, context.Cause(ctx))
	}
	err = r.retry(ctx, r.APIPatience, "giving back the slot", func(ctx context.Context) error {
		return r.changeLock(ctx, func(record *lock.Record) {
			record.End(r.name(), func(p lock.Purpose) bool { return p.Request == r.id })
		})
	})
	if err != nil {
		return err
	}
	return cmp.Or(r.pauseAt(ctx, hold, fleet), errReplanned)
}

// pauseAt waits until the gates are due again, and fails once the request's time is over.
func (r *run) pauseAt(ctx context.Context, hold *gate.Hold, fleet *gate.Fleet) error {
	if record, err := lock.Read(ctx, r.Cluster); err == nil && record.Paused != "" {
		return record.PausedError()
	}
	if r.left() <= 0 {
		err := fmt.Errorf("the gate %q holds the reboot: %w", hold.Gate, hold)
		r.tellBlocked(err)
		return err
	}
	r.sayHeld(hold)
	retry.Sleep(ctx, min(wait.Jitter(gatePause+pausePerNode*time.Duration(fleet.Size()), 0.2), r.left()))
	return context.Cause(ctx)
}

// sayHeld stores what holds the reboot, and logs each gate once in a row, since a command's output may differ each time.
func (r *run) sayHeld(hold *gate.Hold) {
	var waiting []state.Wait
	if hold != nil {
		waiting = []state.Wait{{Kind: "gate", Name: hold.Gate, Reason: hold.Error()}}
		if r.heldAt != hold.Gate {
			slog.Info(fmt.Sprintf("Waiting, for at most %s, at the gate %q: %v", r.left().Round(time.Second), hold.Gate, hold))
		}
		r.heldAt = hold.Gate
	}
	_ = r.Store.Wait(r.id, waiting) // Only `slipway status` would miss it.
}

// confirmSpare is a control plane's last look, since another may have died during its drain.
func (r *run) confirmSpare(ctx context.Context) error {
	for waited := false; ; waited = true {
		hold, err := r.checkGates(ctx, &gate.Fleet{HasSlot: true}, func(member.Member) []gate.Gate {
			return []gate.Gate{gate.Quorum{Ask: r.Gates.Etcd}, gate.APIServer{}}
		})
		if hold == nil && err == nil && waited {
			return r.lookAgain(ctx)
		}
		if hold == nil || ctx.Err() != nil {
			return cmp.Or(err, context.Cause(ctx))
		}
		if r.left() <= 0 {
			return fmt.Errorf("the gate %q holds the reboot: %w", hold.Gate, hold)
		}
		r.wait([]state.Wait{{Kind: "gate", Name: hold.Gate, Reason: hold.Error()}})
		retry.Sleep(ctx, min(gatePause, r.left()))
	}
}

// requireQuorum refuses to take a control plane out for good if etcd needs it.
func (r *run) requireQuorum(ctx context.Context) error {
	gatesOf := func(self member.Member) []gate.Gate {
		if r.ControlPlane || self.IsControlPlane() {
			return []gate.Gate{gate.Quorum{Ask: r.Gates.Etcd, ForGood: true}}
		}
		return nil
	}
	var hold *gate.Hold
	err := r.retry(ctx, min(r.APIPatience, r.left()), "checking the quorum", func(ctx context.Context) (err error) {
		if hold, err = r.checkGates(ctx, &gate.Fleet{}, gatesOf); hold != nil && errors.Is(hold.Cause, gate.ErrUnread) {
			return hold
		}
		return retry.Permanent(err)
	})
	switch {
	case errors.Is(err, kube.ErrNoNode): // It is half gone, and this finishes that.
		return nil
	case hold != nil:
		return fmt.Errorf("nothing was changed, since %w", hold)
	}
	return err
}
