// Package drain evicts a cordoned node's pods, and waits until they and their volumes are gone.
package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/host/boot"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

const (
	tick           = 50 * time.Millisecond
	idleTick       = 500 * time.Millisecond
	reportInterval = 250 * time.Millisecond
	// overdue is how long after its grace period a pod may hold up a machine that is going anyway.
	overdue = 2 * time.Minute
)

var pace = kube.Pace{Relist: 15 * time.Second, MaxBackoff: time.Second}

// Options describe one drain.
type Options struct {
	Rules Rules
	Clock boot.Clock
	// Deadline is an uptime.
	Deadline time.Duration
	// Force deletes blocked pods just early enough for their grace period.
	Force bool
	// Hurry acts as though the deadline were near, and then waits only for pods that are terminating.
	Hurry bool
	// Earlier are the pods of an interrupted drain that this one continues.
	Earlier []state.Pod
	// Guard is told of each change to the Node, nil if there is none, and can end the drain.
	Guard func(*corev1.Node) error
	// Report is told the progress several times a second, and at the end.
	Report func(Progress)
}

// Progress is how far a drain has come.
type Progress struct {
	Phase   state.Phase
	Pods    []state.Pod
	Waiting []state.Wait
}

// IncompleteError says what a drain was still waiting for when it gave up.
type IncompleteError struct {
	Why     string
	Waiting []state.Wait
}

func (e IncompleteError) Error() string {
	return fmt.Sprintf("%s while waiting for %s", e.Why, Summarise(e.Waiting, 10))
}

// Summarise names the first few waits.
func Summarise(waits []state.Wait, most int) string {
	var names []string
	for _, wait := range waits[:min(most, len(waits))] {
		names = append(names, wait.String())
	}
	if len(waits) > most {
		names = append(names, fmt.Sprintf("and %d more", len(waits)-most))
	}
	return strings.Join(names, ", ")
}

// drain belongs to the one goroutine that runs it. Requests run beside it, and answer on a channel.
type drain struct {
	Options
	client kube.Cluster

	pods    map[types.UID]*pod
	pending []*pod // The pods that must go and are not gone.
	earlier map[types.UID]state.Pod
	listed  bool
	err     error // Why pods or volumes cannot be seen at present.

	answers      chan answer
	inFlight     int
	probed       map[string]time.Duration // When each budget was last tried.
	replacements map[types.UID]int        // For each owner, its late pods less its first ones.

	phase   state.Phase
	volumes []state.Wait
	// released says that the pods before the last tier are gone, and their volumes too.
	released bool
}

// Run drains the node. It returns nil only once a fresh look has found it empty.
func Run(ctx context.Context, client kube.Cluster, options Options) error {
	d := &drain{
		Options: options, client: client, phase: state.Evicting,
		pods: map[types.UID]*pod{}, earlier: map[types.UID]state.Pod{}, answers: make(chan answer, maxInFlight),
		probed: map[string]time.Duration{}, replacements: map[types.UID]int{},
	}
	for _, earlier := range options.Earlier {
		d.earlier[earlier.UID] = earlier
	}
	errDeadline := errors.New("the deadline passed")
	ctx, cancel := context.WithTimeoutCause(ctx, options.Deadline-d.Clock(), errDeadline)
	defer cancel()

	err := d.loop(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errDeadline) {
		err = IncompleteError{errDeadline.Error(), d.waiting()}
	}
	cancel()
	for d.inFlight > 0 {
		d.receive(<-d.answers)
	}
	d.report()
	return err
}

func (d *drain) loop(ctx context.Context) error {
	pods, nodes := d.client.FollowPods(ctx, pace), d.client.FollowNode(ctx, pace)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var reported, nextLook time.Duration
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case update := <-pods:
			d.observe(update)
		case a := <-d.answers:
			d.receive(a)
		case update := <-nodes:
			if update.Err == nil {
				if err := d.Guard(kube.Current(update)); err != nil {
					return err
				}
				nextLook = 0
			}
		case <-ticker.C:
		}
		if len(pods) > 0 { // A pod that has just gone needs no request.
			continue
		}

		now := d.Clock()
		d.pending = slices.DeleteFunc(d.pending, func(p *pod) bool { return p.Gone != 0 })
		d.dispatch(ctx, now)
		if slices.ContainsFunc(d.pending, func(p *pod) bool { return p.Evicted == 0 }) {
			ticker.Reset(tick)
		} else {
			ticker.Reset(idleTick) // The CPU is better spent on stopping the pods.
		}
		if why := d.hopeless(now); why != "" && len(d.pending) > 0 {
			return IncompleteError{why, d.waiting()}
		}
		if d.turn() < Last || (d.released && len(d.pending) > 0) {
			d.phase, d.volumes, nextLook = state.Evicting, nil, 0
		} else if d.listed && d.inFlight == 0 && now >= nextLook {
			d.released = d.isEmpty(ctx)
			switch {
			case len(d.pending) > 0:
			case d.released:
				return nil
			case d.Hurry && d.phase == state.Detaching:
				return IncompleteError{"it was hurried", d.waiting()}
			}
			nextLook = now + 2*time.Second
		}
		if now >= reported+reportInterval {
			reported = now
			d.report()
		}
	}
}

// hopeless says why waiting for the pending pods has no more point, if it has none.
func (d *drain) hopeless(now time.Duration) string {
	why := "it was hurried"
	for _, p := range d.pending {
		switch {
		case p.Evicted != 0 && d.Hurry && now > p.Evicted+p.grace()+stopMargin:
		case p.Evicted != 0 && d.Force && now > p.Evicted+p.grace()+overdue:
			why = "pods outlasted their grace period by two minutes"
		case p.Evicted == 0 && d.Hurry && !d.Force && p.Blocker != "":
		default:
			return ""
		}
	}
	return why
}

// isEmpty reports whether nothing but the last tier is left. It asks afresh, since a watch can lag.
func (d *drain) isEmpty(ctx context.Context) bool {
	found, err := d.client.Lookup(ctx, d.client.NodeName())
	var waits []state.Wait
	if err == nil {
		waits, err = Occupants(ctx, d.client, found.Node, d.Rules, func(object *corev1.Pod) bool {
			p := d.pods[object.UID]
			return p != nil && (p.Stays != "" || (p.tier == Last && p.Gone == 0))
		})
	}
	if ctx.Err() != nil {
		return false
	}
	if d.err, d.volumes = err, waits; len(waits) > 0 && waits[0].Kind == "volume" {
		d.phase = state.Detaching
	}
	return err == nil && len(waits) == 0
}

// waiting lists blocked pods first, since those are what an operator can act on.
func (d *drain) waiting() []state.Wait {
	var blocked, leaving []state.Wait
	if d.err != nil {
		blocked = append(blocked, state.Wait{Kind: "api", Name: "server", Reason: d.err.Error()})
	} else if !d.listed {
		blocked = append(blocked, state.Wait{Kind: "api", Name: "server", Reason: "listing the pods"})
	}
	for _, p := range d.pending {
		switch wait := (state.Wait{Kind: "pod", Name: p.Name, Reason: p.reason()}); {
		case p.Gone != 0:
		case p.Evicted == 0 && p.Blocker != "":
			blocked = append(blocked, wait)
		default:
			leaving = append(leaving, wait)
		}
	}
	return slices.Concat(blocked, d.volumes, leaving)
}

func (d *drain) report() { d.Report(Progress{d.phase, d.records(), d.waiting()}) }
