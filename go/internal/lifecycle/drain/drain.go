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
	// A drain that waits only for volumes looks afresh at each change of the Node, and at this interval.
	lookInterval = 2 * time.Second
)

// Pace is how closely a departure follows its Node and pods.
var Pace = kube.Pace{Relist: 15 * time.Second, MaxBackoff: time.Second}

// Options describe one drain.
type Options struct {
	Rules Rules
	Clock boot.Clock
	// Began and Deadline are uptimes. The first is that of an interrupted drain which this one continues.
	Began, Deadline time.Duration
	// Force deletes blocked pods just early enough for their grace period.
	Force bool
	// Hurry acts as though the deadline were near, and then waits only for pods that are terminating.
	Hurry bool
	// Earlier are the pods of an interrupted drain that this one continues.
	Earlier []state.Pod
	First   First
	// Volumes is told the volumes that the Node lists, and returns all whose detach may be under way.
	Volumes func(listed []string) []string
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
	// Blockers are the pods among those waits that hold it up by themselves.
	Blockers []state.Blocker
	// Volumes are the names of the volumes among them.
	Volumes []string
	// Spared says that it has so far asked only for the pods of Options.First.
	Spared bool
}

// ErrStuck matches the error of a drain that is complete but for pods that are stuck terminating.
var ErrStuck = errors.New("a reboot of the node ends such a pod, or remove its finalizers")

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
	// listedAt is the time of the first list of pods, by the API server's clock.
	listedAt time.Time
	err      error // Why pods or volumes cannot be seen at present.

	answers   chan answer
	inFlight  int
	probed    map[string]time.Duration // When each budget was last tried.
	vacancies map[types.UID][]vacancy  // By the pods' owner.
	// moved is when an ordinary pod was last anything but blocked.
	moved time.Duration

	phase       state.Phase
	volumes     []state.Wait
	attachments attachments
	// released says that the pods before the last tier are gone, and their volumes too.
	released bool
}

// Run drains the node. It returns nil only once a fresh look has found it empty.
func Run(ctx context.Context, client kube.Cluster, options Options) error {
	d := &drain{
		Options: options, client: client, phase: state.Evicting,
		pods: map[types.UID]*pod{}, earlier: map[types.UID]state.Pod{}, answers: make(chan answer, maxInFlight),
		probed: map[string]time.Duration{}, vacancies: map[types.UID][]vacancy{},
		attachments: attachments{client: client, remember: options.Volumes, detached: map[string]bool{}},
	}
	for _, earlier := range options.Earlier {
		d.earlier[earlier.UID] = earlier
	}
	errDeadline := errors.New("the deadline passed")
	ctx, cancel := context.WithTimeoutCause(ctx, options.Deadline-d.Clock(), errDeadline)
	defer cancel()

	err := d.loop(ctx)
	if err == nil {
		err = d.stuck()
	}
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
	pods, nodes := d.client.FollowPods(ctx, Pace), d.client.FollowNode(ctx, Pace)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	reported, nextLook := d.Clock(), time.Duration(0)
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
				d.attachments.see(kube.Current(update))
				nextLook = 0
			}
		case <-ticker.C:
		}
		if len(pods) > 0 || len(nodes) > 0 { // A pod that has just gone needs no request.
			continue
		}

		now := d.Clock()
		if d.prune(); d.endFirst(now) {
			return fmt.Errorf("%w: if it would yield once the others have gone, run 'slipway drain' first",
				IncompleteError{"no other pod was evicted, since a blocker of the last try has not yielded,", d.waiting()})
		}
		ahead := d.lookAhead(now)
		if ahead.turn < Storage {
			d.released = false
		}
		d.dispatch(ctx, ahead, now)
		if d.prune(); d.Hurry && len(d.pending) > 0 && !slices.ContainsFunc(d.pending, func(p *pod) bool { return d.worthWaiting(p, ahead) }) {
			return IncompleteError{hurried, d.waiting()}
		}
		if ahead.turn < Storage || (d.released && len(d.pending) > 0) {
			d.phase, d.volumes, nextLook = state.Evicting, nil, 0
		} else if d.listed() && d.inFlight == 0 && (now >= nextLook || d.attachments.moved(ctx, now)) {
			switch err := d.look(ctx); {
			case err != nil:
				return err
			case d.released && len(d.pending) == 0:
				return nil
			case d.released:
				d.dispatch(ctx, ahead, d.Clock())
			case d.Hurry && d.phase == state.Detaching && (len(d.pending) == 0 || !d.Force):
				return IncompleteError{hurried, d.waiting()}
			default:
				nextLook = now + lookInterval
			}
		}
		if d.phase == state.Detaching || slices.ContainsFunc(d.pending, func(p *pod) bool { return p.Evicted == 0 }) {
			ticker.Reset(tick)
		} else {
			ticker.Reset(idleTick) // The CPU is better spent on stopping the pods.
		}
		if now >= reported+reportInterval {
			reported = now
			d.report()
		}
	}
}

const hurried = "it was hurried"

// worthWaiting reports whether a hurried drain still waits for a pod.
func (d *drain) worthWaiting(p *pod, a ahead) bool {
	switch {
	case p.Evicted != 0:
		return !p.overdue(d.Clock())
	case d.Force:
		return true
	case p.held != "":
		return p.tier == a.turn
	}
	return !p.blocked()
}

// stuck returns an error if any pod was given up as stuck, and is still here.
func (d *drain) stuck() error {
	var waits []state.Wait
	for _, p := range d.records() {
		if p.Stuck && p.Gone == 0 {
			waits = append(waits, state.Wait{Kind: "pod", Name: p.Name, Reason: p.Stays})
		}
	}
	if len(waits) == 0 {
		return nil
	}
	return fmt.Errorf("the node still has %s: %w", Summarise(waits, 10), ErrStuck)
}

// look finds out whether nothing but storage is left. It asks afresh, since a watch can lag. Its error is the guard's.
func (d *drain) look(ctx context.Context) error {
	d.released = false
	found, err := d.client.Lookup(ctx, d.client.NodeName())
	var waits []state.Wait
	if err == nil {
		if err := d.Guard(found.Node); err != nil {
			return err
		}
		waits, err = d.attachments.occupants(ctx, found.Node, d.Rules, func(object *corev1.Pod) bool {
			p := d.pods[object.UID]
			return p != nil && (p.Stays != "" || (p.tier == Storage && p.Gone == 0))
		})
	}
	if ctx.Err() != nil {
		return nil
	}
	if d.err, d.volumes = err, waits; len(waits) > 0 && waits[0].Kind == "volume" {
		d.phase = state.Detaching
	}
	d.released = err == nil && len(waits) == 0
	return nil
}

// waiting lists blocked pods first, since those are what an operator can act on.
func (d *drain) waiting() []state.Wait {
	var blocked, leaving []state.Wait
	if d.err != nil {
		blocked = append(blocked, state.Wait{Kind: "api", Name: "server", Reason: d.err.Error()})
	} else if !d.listed() {
		blocked = append(blocked, state.Wait{Kind: "api", Name: "server", Reason: "listing the pods"})
	}
	for _, p := range d.pending {
		switch wait := (state.Wait{Kind: "pod", Name: p.Name, Reason: p.reason()}); {
		case p.Gone != 0:
		case p.blocked() && p.held == "":
			blocked = append(blocked, wait)
		default:
			leaving = append(leaving, wait)
		}
	}
	return slices.Concat(blocked, d.volumes, leaving)
}

func (d *drain) report() {
	progress := Progress{Phase: d.phase, Pods: d.records(), Waiting: d.waiting(), Blockers: d.blockers(), Spared: len(d.First.Blockers) > 0}
	for _, wait := range d.volumes {
		if wait.Kind == "volume" {
			progress.Volumes = append(progress.Volumes, wait.Name)
		}
	}
	d.Report(progress)
}
