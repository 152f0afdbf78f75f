package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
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
)

// verb is a way of asking for a pod.
type verb int

const (
	evict verb = iota
	remove
	dryRun
)

type answer struct {
	pod  *pod
	verb verb
	err  error
}

// dispatch sends the requests that are due.
func (d *drain) dispatch(ctx context.Context, a ahead, now time.Duration) {
	user := sync.OnceValue(d.stayingUser)
	behind, verbs := map[string][]*pod{}, map[*pod]verb{}
	for _, p := range d.pending {
		if p.Evicted != 0 {
			continue
		}
		how := evict
		if p.tier == Storage {
			p.serves = user()
		}
		switch p.held = d.hold(p, a, now); {
		case len(d.First.Blockers) > 0 && !d.isFirst(p):
			p.held = afterBlockers
		case len(d.First.Blockers) > 0 && p.tier != Ordinary && (p.tier == Storage || !usesStorage(p.object)):
			p.held, how = "", dryRun // The others may need it.
		case p.held != "":
		case p.serves != "":
			// It is stopped after its user, at the end of the shutdown. Its budget must allow that too.
			if how = dryRun; p.cleared || (d.Force && now >= d.lastCall(p)) {
				d.leave(p, servesReason(p.serves))
				continue
			}
		case d.Force && now >= d.lastCall(p) && p.Blocker != "":
			how = remove
		}
		switch {
		case p.held != "":
		case p.budget != "" && how != remove:
			behind[p.budget], verbs[p] = append(behind[p.budget], p), how
		default:
			d.send(ctx, p, now, how)
		}
	}
	interval := max(minProbeInterval, time.Duration(len(behind))*probeSpacing)
	for budget, pods := range behind {
		if now < d.probed[budget]+interval || slices.ContainsFunc(pods, func(p *pod) bool { return p.inFlight }) {
			continue
		}
		if next := slices.MinFunc(pods, func(a, b *pod) int { return cmp.Compare(a.lastAsked, b.lastAsked) }); d.send(ctx, next, now, verbs[next]) {
			d.probed[budget] = now
		}
	}
}

func (d *drain) send(ctx context.Context, p *pod, now time.Duration, how verb) bool {
	if p.inFlight || now < p.retry || d.inFlight >= maxInFlight {
		return false
	}
	p.inFlight, p.lastAsked, p.Asked = true, now, cmp.Or(p.Asked, now)
	d.inFlight++
	request, object := d.client.Evict, p.object
	switch how {
	case remove:
		request = d.client.DeletePod
	case dryRun:
		request = d.client.TryEviction
	}
	go func() { d.answers <- answer{p, how, request(ctx, object)} }()
	return true
}

// receive takes in the API server's answer to a request.
func (d *drain) receive(a answer) {
	p, now := a.pod, d.Clock()
	p.inFlight = false
	d.inFlight--
	if a.err == nil {
		delete(d.probed, p.budget) // The budget may have room for more.
		if p.cleared = a.verb == dryRun; !p.cleared {
			p.Evicted, p.Forced = now, a.verb == remove
			d.announce(p)
		}
		return
	}
	if p.Gone != 0 || errors.Is(a.err, context.Canceled) {
		return
	}
	if p.object.DeletionTimestamp != nil { // The request worked and only its answer was lost, or someone else deleted it.
		p.Evicted, p.Forced = now, a.verb == remove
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
	// A pod that has just gone earns a 403, 404 or 409 before the watch says so.
	if p.failures > 2 || apierrors.HasStatusCause(a.err, corev1.NamespaceTerminatingCause) {
		p.Blocker = otherRefusal(a.err)
	}
}

func otherRefusal(err error) string {
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return "its namespace is being deleted, which will delete it"
	}
	return "the API server will not evict it: " + err.Error()
}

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
