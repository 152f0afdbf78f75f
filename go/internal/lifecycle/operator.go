package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/state"
)

const joinWhy = "an operator ran 'slipway join'"

// Uncordoned is what became of a cordon that an operator wanted lifted.
type Uncordoned struct {
	Node        string `json:"node"`
	Lifted      bool   `json:"lifted"`
	Schedulable bool   `json:"schedulable"`
}

// Uncordon calls off every departure by choice, and lifts our cordon whatever its reason.
func (m *Machine) Uncordon(ctx context.Context) (Uncordoned, error) {
	byChoice := func(r *state.Request) bool { return !r.Forced && r.Trigger != "" }
	if err := m.Withdraw("an operator ran 'slipway uncordon'", byChoice); err != nil {
		return Uncordoned{}, err
	}
	return m.putBack(ctx, func(cordon.Mark) bool { return true })
}

// Join undoes a `leave`, finished or not, and has kubelet register if the Node is missing.
func (m *Machine) Join(ctx context.Context, node *corev1.Node) error {
	forGood := func(r *state.Request) bool { return r.ForGood }
	if err := m.Withdraw(joinWhy, forGood); err != nil {
		return err
	}
	view, err := m.Store.View()
	if leaves := view.Find(forGood); err == nil && len(leaves) > 0 {
		err = m.Store.Pay(idsOf(leaves), state.OwesNode)
	}
	if err != nil {
		return err
	}
	if node == nil || m.Store.HasLeft() {
		if err := m.startKubelet(ctx); err != nil {
			return err
		}
	}
	if node != nil {
		if mark, _ := cordon.Marked(node); mark.Reason == state.Leave {
			_, err = m.putBack(ctx, func(mark cordon.Mark) bool { return mark.Reason == state.Leave })
			return err
		}
	}
	if d := view.Current(); d != nil && d.Trigger == state.Leave {
		return m.Store.Stay()
	}
	return nil
}

// startKubelet stands in for a leave that was called off, whose debt the daemon pays if this process dies half-way.
func (m *Machine) startKubelet(ctx context.Context) error {
	beat := m.beat(true)
	defer beat.close()
	request := state.Request{
		ID: newID(), Kind: Rejoin, Traits: state.Traits{ForGood: true}, Owner: beat.owner,
		Withdrawn: joinWhy, Outcome: state.Clean, Owes: []state.Debt{state.OwesNode},
	}
	if m.Store.HasLeft() {
		_ = m.Store.Add(request) // A directory that cannot be written is reported below.
		defer func() {
			_ = errors.Join(m.Store.Pay([]string{request.ID}, state.OwesNode), m.Store.End(request.ID, state.Clean))
		}()
	}
	if err := m.Store.SetLeft(false); err != nil {
		return fmt.Errorf("%w: run this as root", err)
	}
	if err := m.Host.RestartUnit(ctx, m.KubeletUnit); err != nil {
		return fmt.Errorf("cannot start %s: %w: check --kubelet-unit", m.KubeletUnit, err)
	}
	return nil
}

// putBack takes the return's steps around the lifting of a cordon that would otherwise stay.
func (m *Machine) putBack(ctx context.Context, lifts func(cordon.Mark) bool) (result Uncordoned, err error) {
	s := &settlement{Machine: m, by: operator}
	hookErr := hooksAfterDrain.undo(s, ctx)
	err = kube.OnConflict(ctx, func() error {
		node, err := kube.Node(ctx, m.Cluster)
		if err != nil {
			return err
		}
		lifted := node
		if mark, _ := cordon.Marked(node); lifts(mark) {
			if lifted, err = s.lift(ctx, node); err != nil {
				return fmt.Errorf("cannot uncordon Node %s: %w", node.Name, err)
			}
		}
		result = Uncordoned{node.Name, node.Spec.Unschedulable && !lifted.Spec.Unschedulable, !lifted.Spec.Unschedulable}
		return nil
	})
	if err != nil {
		return result, err
	}
	if hookErr == nil {
		hookErr = m.persist(ctx, operator)
	}
	if errors.Is(hookErr, ErrWaiting) {
		slog.Info("The daemon does the rest: " + hookErr.Error())
	} else if hookErr != nil {
		err = fmt.Errorf("the cordon is lifted, but %w: the daemon tries again, as does this command", hookErr)
	}
	return result, errors.Join(err, m.Store.Stay())
}
