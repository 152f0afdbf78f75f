package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/host/retry"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

func (r *run) deletes() bool { return r.request.Delete && r.stuckErr == nil }

func (r *run) delete(ctx context.Context) error {
	return r.retry(ctx, r.left(), "deleting the Node", r.tryDelete)
}

// tryDelete deletes the Node as it was when it was found empty, so that any change meanwhile is a conflict.
func (r *run) tryDelete(ctx context.Context) error {
	node, same, err := r.observe(ctx)
	switch {
	case err != nil:
		return err
	case node == nil:
		r.note(r.Store.EndDelete(r.id, ""))
		return r.setLeft()
	}
	if reason := r.reasonToKeep(node, same); reason != "" {
		r.note(r.Store.EndDelete(r.id, reason))
		r.Notifier.Notify(notify.Event{Reason: "NodeKept", Message: fmt.Sprintf("Node %s is kept: %s", r.name(), reason)})
		if r.request.ForGood {
			return retry.Permanent(errors.New("the Node is kept: " + reason))
		}
		return nil
	}
	if err := r.requireEmpty(ctx, node); err != nil {
		return err
	}

	_, err = r.storeAnnouncements(node) // The daemon may not have seen them.
	r.note(err)
	wanted, err := r.Store.BeginDelete(r.id)
	if r.note(err); !wanted {
		r.stands()
		return retry.Permanent(ErrCalledOff)
	}
	r.incurred = append(r.incurred, state.OwesNode)
	if err := r.setLeft(); err != nil {
		return err
	}
	if err := r.Cluster.DeleteNode(ctx, node); apierrors.IsForbidden(err) {
		return fmt.Errorf("kubelet's credential may not delete its Node: apply Slipway's manifests/delete-node.yaml, or turn deleting off: %w", err)
	} else if err != nil {
		return err
	}
	message := "Deleted Node " + r.name()
	if len(node.Finalizers) > 0 {
		message += ", which remains until its finalizers have run: " + strings.Join(node.Finalizers, ", ")
	}
	r.note(r.Store.EndDelete(r.id, ""))
	r.Notifier.Notify(notify.Event{Reason: "NodeDeleted", Message: message})
	return nil
}

// reasonToKeep says why a Node must not be deleted, if it must not.
func (r *run) reasonToKeep(node *corev1.Node, same bool) string {
	mark, ours := cordon.Ours(node)
	view, _ := r.Store.View() // One that cannot be read fails BeginDelete.
	switch {
	case !same:
		return "it is a new Node, not the one that was drained"
	case r.request.ForGood:
		return ""
	case r.ControlPlane || IsControlPlane(node):
		return "it belongs to the control plane"
	case slices.ContainsFunc(r.progress.Pods, func(pod state.Pod) bool { return pod.InPlace && pod.Gone == 0 }):
		return "deleting it would lose the pods that stop in place"
	case cordon.Foreign(node):
		return "deleting it would lose someone else's cordon"
	case ((ours && mark.Held()) || view.Plan.Held) && !r.request.Ends:
		return "deleting it would lose the cordon of 'slipway drain'"
	}
	return ""
}

// setLeft comes before the deletion, so that no crash lets kubelet register a Node that has left for good.
func (r *run) setLeft() error {
	if !r.request.ForGood {
		return nil
	}
	r.note(r.Store.Owe(r.id, state.OwesNode))
	r.incurred = append(r.incurred, state.OwesNode)
	return r.Store.SetLeft(true)
}

// stopKubelet is the last step of leaving for good.
func (r *run) stopKubelet(ctx context.Context) error {
	view, _ := r.Store.View() // The supervisor reports one that cannot be read.
	err := r.finishLeaving(ctx)
	if err == nil {
		if err := r.retry(ctx, r.APIPatience, "checking that the Node stays deleted", r.confirmGone); err != nil {
			return err
		}
	}
	if ctx.Err() == nil { // Another try with the same unit would end the same.
		r.note(r.Store.Pay(idsOf(view.Find(func(*state.Request) bool { return true })), state.OwesNode))
	}
	return err
}

// giveUpPatience is how long the lock may keep the kubelet of a deleted Node running.
const giveUpPatience = 5 * time.Second

func (m *Machine) finishLeaving(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, giveUpPatience)
	defer cancel()
	if err := retry.Do(limited, retry.Backoff(100*time.Millisecond, time.Second), m.giveUpSlot); err != nil {
		slog.Warn("Any slot in the fleet lock is kept until 'slipway lock release': " + err.Error())
	}
	if err := m.Host.StopUnit(ctx, m.KubeletUnit); err != nil {
		return fmt.Errorf("the Node is deleted, but %s could not be stopped: %w: check --kubelet-unit", m.KubeletUnit, err)
	}
	if !m.Store.HasLeft() && m.KubeletUnit != "" { // A `join` has come meanwhile.
		return errors.Join(fmt.Errorf("%w, since an operator ran 'slipway join'", ErrCalledOff), m.Host.RestartUnit(ctx, m.KubeletUnit))
	}
	return nil
}

// confirmGone catches a kubelet that was just starting, and has registered between the deletion and its stop.
func (m *Machine) confirmGone(ctx context.Context) error {
	found, err := m.Cluster.Lookup(ctx, m.name())
	if found.Node != nil && found.Node.DeletionTimestamp == nil {
		return retry.Permanent(errors.New("kubelet registered it again before it stopped, so the node stays"))
	}
	if m.wentWithKubelet(err) {
		return nil
	}
	return err
}

// wentWithKubelet reports whether a request may have failed only because kubelet's unit is stopped. k3s and RKE2 reach the
// API server through a balancer of their own on loopback, so waiting for an answer would be for ever.
func (m *Machine) wentWithKubelet(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) && (m.Bundled || isLoopback(m.Cluster.Server()))
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// restoreNode has kubelet register again, since the machine stays. A `leave` that got as far as the deletion is
// finished instead.
func (s *settlement) restoreNode(ctx context.Context) error {
	view, _ := s.Store.View()
	debtors := view.Debtors(state.OwesNode)
	if len(debtors) == 0 || (s.by != daemon && s.KubeletUnit == "") {
		return nil
	}
	var leave *state.Request
	for _, request := range view.Find(func(r *state.Request) bool { return r.ForGood && (r.Owing(state.OwesNode) || !r.Over) }) {
		leave = request
	}
	if (leave != nil && !leave.Over) || (leave == nil && view.Plan.Departing) {
		return nil
	}
	node, err := s.lookup(ctx)
	if err != nil && (leave == nil || !s.wentWithKubelet(err) || !s.Host.IsStopped(ctx, s.KubeletUnit)) {
		return err
	}

	gone := node == nil || node.DeletionTimestamp != nil
	if err != nil { // Only the state can tell.
		gone, err = view.Departure != nil && view.Departure.NodeDeleted, nil
	}
	thisBoot := slices.ContainsFunc(debtors, func(r *state.Request) bool { return r.BootID == view.BootID })
	switch {
	case leave != nil && leave.Withdrawn == "" && gone && s.Store.HasLeft():
		slog.Info("Finishing a 'slipway leave' that ended after it had deleted the Node")
		if err = s.finishLeaving(ctx); err == nil {
			err = s.confirmGone(ctx)
		}
	case leave != nil:
		// At a boot, the file has kept kubelet from starting.
		stopped := leave.BootID != view.BootID || s.Store.HasLeft()
		if err = s.Store.SetLeft(false); err == nil && (gone || stopped) {
			err = s.restartKubelet(ctx)
		}
	case node == nil && thisBoot && !s.Store.HasLeft(): // kubelet registers only when it starts.
		err = s.restartKubelet(ctx)
	case gone && thisBoot && node != nil:
		return fmt.Errorf("%w until the finalizers of Node %s have run", ErrWaiting, s.name())
	}
	if err == nil {
		s.note(s.Store.Pay(idsOf(debtors), state.OwesNode))
	}
	return err
}

func (s *settlement) restartKubelet(ctx context.Context) error {
	if s.KubeletUnit == "" {
		return nil
	}
	if err := s.Host.RestartUnit(ctx, s.KubeletUnit); err != nil {
		return fmt.Errorf("cannot restart %s, so that it registers again: %w", s.KubeletUnit, err)
	}
	slog.Info(fmt.Sprintf("Restarting %s, because the machine stays after its Node was deleted", s.KubeletUnit))
	return nil
}
