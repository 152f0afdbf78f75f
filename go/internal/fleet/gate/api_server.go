package gate

import (
	"context"
	"fmt"
	"slices"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
)

// APIServer holds a control plane while another node is draining that has no other API server. It comes after Quorum.
type APIServer struct{}

// Name implements Gate.
func (APIServer) Name() string { return "api-server" }

// Check implements Gate.
func (APIServer) Check(ctx context.Context, fleet *Fleet) error {
	others, err := fleet.Others(ctx)
	if err != nil {
		fleet.Indispensable = true // The lock alone then keeps it apart from other nodes' reboots.
		return err
	}
	standsIn := func(m member.Member) bool { return m.RunsAPIServer() && m.IsReady() && !m.IsGoing() }
	dependents := others
	if !fleet.Indispensable && slices.ContainsFunc(others, standsIn) {
		dependents = member.Select(others, func(m member.Member) bool {
			return m.Status != nil && slices.Contains(fleet.Self.Addresses, m.Status.Server)
		})
	}
	fleet.Indispensable = fleet.Indispensable || len(dependents) > 0

	draining := member.Select(dependents, member.Member.IsDraining)
	if len(draining) > 0 && !fleet.HasSlot { // Those with a slot are waited for in the line, where we go before the next.
		holders, err := fleet.holders(ctx)
		if err != nil {
			return err
		}
		draining = slices.DeleteFunc(draining, func(m member.Member) bool {
			return lock.Record{Holders: holders}.Holder(m.Name).Has(lock.Purpose.IsReboot)
		})
	}
	if len(draining) > 0 {
		return fmt.Errorf("the drain of %s needs this node's API server", member.List(member.Names(draining)))
	}
	return nil
}
