package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"slipway/internal/fleet/lock"
	"slipway/internal/host/boot"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// Claim returns the node's wish for a slot in the fleet lock.
func (m *Machine) Claim(ctx context.Context, client *kube.Client, deletesNode bool) (lock.Claim, error) {
	claim := lock.Claim{Holder: lock.Holder{Node: m.Node, Group: m.LockGroup, Slots: m.LockSlots, BootID: m.BootID, DeletesNode: deletesNode}}
	node, err := client.Node(ctx)
	if err == nil && (m.ControlPlane || IsControlPlane(node)) {
		claim.Group, claim.Slots, claim.DeletesNode = lock.ControlPlaneGroup, 1, false
	}
	return claim, err
}

// takeSlot waits for a slot for at most half of a shutdown's time, and then goes on without.
func (a *attempt) takeSlot(ctx context.Context) {
	a.enter(state.Locking)
	limit := (a.start+a.plan.Deadline)/2 - boot.Uptime()
	ctx, cancel := context.WithTimeout(ctx, max(limit, time.Second))
	defer cancel()
	var claim lock.Claim
	client, err := a.Connect()
	if err == nil {
		claim, err = a.Claim(ctx, client, a.plan.Delete)
	}
	if err == nil {
		claim.DespitePause = true
		claim.Waiting = func(obstacle string) { a.wait([]state.Wait{{Kind: "slot", Name: claim.Group, Reason: obstacle}}) }
		err = lock.Take(ctx, client, claim)
	}
	a.save(func(d *state.Departure) { d.Waiting = nil })
	if err != nil && !errors.Is(context.Cause(ctx), errReplanned) {
		slog.Warn("The machine goes without a slot in the fleet lock: " + err.Error())
	}
}

// ReleaseSlot gives back the slot of a machine that will not return to do so.
func (m *Machine) ReleaseSlot(ctx context.Context) error {
	if m.LockGroup == "" {
		return nil
	}
	client, err := m.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exitReserve)
	defer cancel()
	_, err = lock.Release(ctx, client, m.Node)
	return err
}
