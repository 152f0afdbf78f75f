package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/host/retry"
)

const (
	maxInFlight = 32
	// kubelet's credential cannot watch budgets, so one pod behind each is asked for in turn: each
	// budget as often as minProbeInterval, and all together as often as probeSpacing.
	minProbeInterval = 250 * time.Millisecond
	probeSpacing     = 100 * time.Millisecond
	// stopMargin is what kubelet needs, beyond a grace period, to report a pod gone.
	stopMargin = 3 * time.Second
)

type answer struct {
	pod    *pod
	forced bool
	err    error
}

// lastCall is the latest uptime at which a pod can be told to go and still get its grace period.
func (d *drain) lastCall(p *pod) time.Duration {
	if d.Hurry {
		return 0
	}
	return d.Deadline - p.grace() - stopMargin
}

// turn returns the first tier that still has pods.
func (d *drain) turn() Tier {
	turn := Last
	for _, p := range d.pending {
		turn = min(turn, p.tier)
	}
	return turn
}

// dispatch sends the requests that are due.
func (d *drain) dispatch(ctx context.Context, now time.Duration) {
	turn := d.turn()
	behind := map[string][]*pod{}
	for _, p := range d.pending {
		due := now >= d.lastCall(p)
		switch {
		case p.Evicted != 0 || ((p.tier > turn || (p.tier == Last && !d.released)) && !due && p.Asked == 0):
		case d.Force && due && p.Blocker != "":
			d.send(ctx, p, now, true)
		case p.budget != "":
			behind[p.budget] = append(behind[p.budget], p)
		default:
			d.send(ctx, p, now, false)
		}
	}
	interval := max(minProbeInterval, time.Duration(len(behind))*probeSpacing)
	for budget, pods := range behind {
		if now < d.probed[budget]+interval || slices.ContainsFunc(pods, func(p *pod) bool { return p.inFlight }) {
			continue
		}
		if d.send(ctx, slices.MinFunc(pods, func(a, b *pod) int { return cmp.Compare(a.lastAsked, b.lastAsked) }), now, false) {
			d.probed[budget] = now
		}
	}
}

func (d *drain) send(ctx context.Context, p *pod, now time.Duration, force bool) bool {
	if p.inFlight || now < p.retry || d.inFlight >= maxInFlight {
		return false
	}
	p.inFlight, p.lastAsked, p.Asked = true, now, cmp.Or(p.Asked, now)
	d.inFlight++
	request, object := d.client.Evict, p.object
	if force {
		request = d.client.DeletePod
	}
	go func() { d.answers <- answer{p, force, request(ctx, object)} }()
	return true
}

// receive takes in the API server's answer to a request.
func (d *drain) receive(a answer) {
	p, now := a.pod, d.Clock()
	p.inFlight = false
	d.inFlight--
	if a.err == nil {
		delete(d.probed, p.budget) // The budget may have room for more.
		p.Evicted, p.Forced = now, a.forced
		d.announce(p)
		return
	}
	if p.Gone != 0 || errors.Is(a.err, context.Canceled) {
		return
	}
	if p.object.DeletionTimestamp != nil { // The request worked and only its answer was lost, or someone else deleted it.
		p.Evicted, p.Forced = now, a.forced
		return
	}

	if budget, blocker, ok := budgetRefusal(p.object, a.err); ok {
		if p.Blocker = blocker; budget != p.budget {
			p.budget, d.probed[budget] = budget, now
			slog.Info(fmt.Sprintf("Pod %s is blocked by the disruption budget %s", p.Name, budget), "pod", p.Name, "budget", budget)
		}
		return
	}

	if p.failures++; p.pauses == nil {
		p.pauses = retry.Backoff(200*time.Millisecond, 2*time.Second)
	}
	p.retry = now + p.pauses()
	switch {
	case apierrors.HasStatusCause(a.err, corev1.NamespaceTerminatingCause):
		p.Blocker = "its namespace is being deleted, which will delete it"
	case p.failures > 2: // A pod that has just gone earns a 403, 404 or 409 before the watch says so.
		p.Blocker = refusalPrefix + a.err.Error()
	}
}

const refusalPrefix = "the API server will not evict it: "

// budgetRefusal returns the budget that refused an eviction, and its reason, if one did.
func budgetRefusal(pod *corev1.Pod, err error) (budget, blocker string, ok bool) {
	cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	name, reason, _ := strings.Cut(strings.TrimPrefix(cause.Message, "The disruption budget "), " ")
	budget = pod.Namespace + "/" + name
	return budget, "blocked by the disruption budget " + budget + ", which " + reason, ok
}

func (d *drain) announce(p *pod) {
	if p.Forced {
		slog.Warn(fmt.Sprintf("Deleted pod %s with its grace period, because time is running out (%s)", p.Name, p.Blocker), "pod", p.Name)
		return
	}
	message := "Evicted pod " + p.Name
	if p.Note != "" {
		message += " (" + p.Note + ")"
	}
	slog.Info(message, "pod", p.Name)
}
