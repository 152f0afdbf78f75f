// Package gate decides whether the cluster can spare a node. Each reason to hold a reboot is a Gate, in a file of its own.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
)

// Gate is one reason to hold a reboot.
type Gate interface {
	// Name is one word.
	Name() string
	// Check says why the node cannot go now. A gate that cannot be asked holds it too, unless the error is ErrUnchecked.
	Check(ctx context.Context, fleet *Fleet) error
}

// ErrUnchecked means that the credential may not see what a gate needs.
var ErrUnchecked = errors.New("this credential may not list Nodes: apply Slipway's manifests/reboot-lock.yaml again")

// ErrUnread means that the API server has failed a gate in a way that may pass.
var ErrUnread = errors.New("cannot be read at present")

// Hold is a gate's refusal.
type Hold struct {
	Gate  string
	Cause error
}

func (h *Hold) Error() string { return h.Cause.Error() }

// Fleet is the cluster as one round of checks finds it. Nothing is read until a gate asks.
type Fleet struct {
	Cluster kube.Cluster
	Self    member.Member
	// HasSlot says that the request has taken its slot.
	HasSlot bool
	// Warn is told of what was not checked.
	Warn func(string)
	// Indispensable is found by the gates: the API server, or some node's way to it, goes down with this node.
	Indispensable bool

	others []member.Member
	listed bool
	err    error
}

// Check returns the first hold, or nil.
func (f *Fleet) Check(ctx context.Context, gates []Gate) *Hold {
	for _, gate := range gates {
		if err := gate.Check(ctx, f); errors.Is(err, ErrUnchecked) {
			f.Warn(fmt.Sprintf("Going on without the gate %q, since %v", gate.Name(), err))
		} else if err != nil {
			return &Hold{gate.Name(), err}
		}
	}
	return nil
}

// Size returns how many Nodes the checks had to read.
func (f *Fleet) Size() int { return len(f.others) }

// Others returns every Node but ours.
func (f *Fleet) Others(ctx context.Context) ([]member.Member, error) {
	if f.listed {
		return f.others, f.err
	}
	f.listed = true
	err := kube.Confirm(ctx, f.Cluster, func() (err error) {
		f.others, err = member.All(ctx, f.Cluster)
		return err
	})
	if retry.IsPermanent(err) && apierrors.IsForbidden(err) {
		f.err = ErrUnchecked
	} else if err != nil {
		f.err = fmt.Errorf("the other Nodes %w: %w", ErrUnread, err)
	}
	f.others = slices.DeleteFunc(f.others, func(m member.Member) bool { return m.Name == f.Self.Name })
	return f.others, f.err
}

// holders returns those that have a slot, in the order in which they took it. A lock that cannot be used has none,
// and the wait for a slot reports it.
func (f *Fleet) holders(ctx context.Context) ([]lock.Holder, error) {
	record, err := lock.Read(ctx, f.Cluster)
	if err != nil && !errors.Is(err, lock.ErrUnusable) {
		return nil, fmt.Errorf("the fleet lock %w: %w", ErrUnread, err)
	}
	return record.Holders, nil
}
