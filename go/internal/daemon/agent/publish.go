package agent

import (
	"context"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/report"
	"slipway/internal/lifecycle/state"
)

// detailInterval is the least time between writes that change only the detail, which a drain changes for each pod.
const detailInterval = 3 * time.Second

func newPauses() func() time.Duration { return retry.Backoff(200*time.Millisecond, 10*time.Second) }

func (a *agent) status(view state.View) member.Status {
	m := a.machine
	if a.bootedAt.IsZero() { // A restart of the daemon must not cost a write.
		a.bootedAt = m.Cluster.ServerTime().Add(-view.Now).UTC().Truncate(time.Second)
		if last := member.StatusOf(a.node); last != nil && last.BootID == view.BootID && !last.BootedAt.IsZero() {
			a.bootedAt = last.BootedAt
		}
	}
	status := member.Status{
		Version: a.Version, BootID: view.BootID, BootedAt: a.bootedAt, Server: m.Cluster.Server(), ControlPlane: m.ControlPlane,
		Group: m.Group(), Slots: m.LockSlots, Accepts: a.Accepts, Answer: view.LastAnswer(),
	}
	systems, err := m.Systems.Survey()
	if status.Booted, status.Next, status.Need = systems.Booted, systems.Next, systems.Need.Reason; err != nil {
		status.Fault = err.Error()
	}
	if rejection := view.Generations.Unmended(systems.Booted, systems.Next); rejection != nil {
		status.RolledBack = rejection.Why
	}
	status.NotRolledBack = view.Problem(state.RollbackStep)
	mark, ours := cordon.Ours(a.node)
	if !ours {
		mark = cordon.Mark{}
	}
	status.Activity, status.Detail = report.ActivityOf(view, mark.Reason)
	return status
}

// publish writes the Node if it differs from what it should show. The write fails if the Node has changed since we
// saw it, so that no newer request is removed.
func (a *agent) publish(ctx context.Context, removeRequest bool) {
	view, err := a.store.View()
	if err != nil || (a.failing && a.again != nil) {
		return
	}
	status, want := a.status(view), a.node.DeepCopy()
	request, _ := member.RequestOf(a.node) // follow has dismissed one that is malformed.
	if answer := status.Answer; request != nil && request.ID == answer.ID && answer.Verdict != state.Accepted && request.Word != member.Cordon {
		removeRequest = true
	}
	if removeRequest {
		delete(want.Annotations, member.RequestAnnotation)
	}
	setConditions(want, conditionsOf(view, status), a.machine.Cluster.ServerTime())
	onlyDetail := reflect.DeepEqual(want, a.node)
	if last := member.StatusOf(a.node); last != nil {
		last.Detail = status.Detail
		onlyDetail = onlyDetail && last.Encode() == status.Encode()
	} else {
		onlyDetail = false
	}
	text := status.Encode()
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, member.StatusAnnotation, text)

	switch early := time.Until(a.written.Add(detailInterval)); {
	case reflect.DeepEqual(want, a.node) || text == a.forbidden:
	case onlyDetail && early > 0:
		a.again, a.failing = time.After(early), false
	default:
		a.write(ctx, want)
	}
}

func (a *agent) write(ctx context.Context, want *corev1.Node) {
	err := kube.Confirm(ctx, a.machine.Cluster, func() error {
		written, err := a.machine.Cluster.UpdateNodeStatus(ctx, a.node, want)
		if err == nil {
			a.node = written
		}
		return err
	})
	switch a.failing = false; {
	case err == nil:
		a.written, a.pauses = time.Now(), newPauses()
		a.log.Reset()
	case ctx.Err() != nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err): // The watch will tell.
	case retry.IsPermanent(err):
		a.forbidden = want.Annotations[member.StatusAnnotation]
		a.log.Info("slipway-fleet cannot see this node, since its credential may not patch nodes/status")
	default: // The reconciler reports an API server that is away.
		a.again, a.failing = time.After(a.pauses()), true
	}
}
