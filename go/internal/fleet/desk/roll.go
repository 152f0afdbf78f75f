package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/host/logonce"
)

// taintOverlap is the most that a node keeps its taint once it has been asked to reboot. Until its cordon, it would
// attract the pods of those asked with it. After that, the taint could outlive this process.
const taintOverlap = 2 * time.Second

// RollOptions are an operator's choices.
type RollOptions struct {
	// ID tells its taints from those of another roll.
	ID       string
	Selector labels.Selector
	// Timeout is how long a node may stay in one state, or the roll may wait for a free slot.
	Timeout time.Duration
	// Surge, if set, is called before some nodes are asked to reboot. Leaving are those, and all that are under way.
	Surge func(ctx context.Context, nodes, leaving []string) error
	// Planned is told of the plan before any node is asked to reboot.
	Planned func(Plan)
}

// Result is what a roll has done.
type Result struct {
	Plan Plan `json:"plan"`
	// Done are the nodes that it has seen back and healthy, and UnderWay those that go on by themselves.
	Done     []string `json:"done"`
	UnderWay []string `json:"underWay"`
	Failed   string   `json:"failed,omitempty"`
	Error    string   `json:"error,omitempty"`
	// Tainted says that its taints could not all be removed.
	Tainted bool `json:"-"`
}

type roll struct {
	*Desk
	RollOptions
	Result

	todo    []PlannedNode
	flights map[string]*flight
	// canaryPassed says that a worker has come back healthy.
	canaryPassed bool
	postponed    error
	tainted      map[string]bool
	log          logonce.Logger
	// idleSince is when a node last flew.
	idleSince time.Time
	// surging is the batch that Surge is at work for, and surged is closed when that ends with surgeErr.
	surging  []PlannedNode
	surged   chan struct{}
	wake     chan struct{}
	surgeErr error
}

// Roll brings every selected node to its next system, and stops at the first failure.
func (d *Desk) Roll(ctx context.Context, options RollOptions) (Result, error) {
	r := &roll{
		Desk: d, RollOptions: options, Result: Result{Done: []string{}, UnderWay: []string{}},
		flights: map[string]*flight{}, tainted: map[string]bool{}, idleSince: time.Now(), wake: make(chan struct{}, 1),
	}
	err := r.prepare(ctx)
	if err == nil {
		rolling, stop := context.WithCancel(ctx)
		err = r.run(rolling)
		if stop(); r.surged != nil {
			<-r.surged
		}
		if ctx.Err() != nil {
			err = errors.New("the roll was interrupted: run it again to go on")
		}
		err = errors.Join(err, r.tidy(ctx))
	}
	if err != nil {
		r.Error = err.Error()
	}
	return r.Result, err
}

// prepare has the nodes publish afresh, since a daemon that has died leaves its last status behind.
func (r *roll) prepare(ctx context.Context) (err error) {
	if r.Result.Plan, err = r.Desk.Plan(ctx, r.Selector); err != nil {
		return err
	}
	if err := untaint(ctx, r.cluster, r.Select(labels.Everything()), isAnyRolls); err != nil {
		return err
	}
	if r.Lock.Paused != "" && len(r.Result.Plan.Nodes) > 0 {
		return r.paused()
	}
	listening := member.Select(r.Select(r.Selector), func(m member.Member) bool {
		busy := m.Request != nil && m.Request.Word != member.Report
		return m.IsReady() && !m.IsIgnored() && !busy && !r.isUnderWay(m) && unreachable(m, member.Report) == ""
	})
	if id, err := r.askAll(ctx, listening, member.Report); err != nil {
		return errors.Join(err, r.withdraw(ctx, member.Names(listening), func(request member.Request) bool { return request.ID == id }))
	}
	if r.Result.Plan, err = r.Desk.Plan(ctx, r.Selector); err != nil {
		return err
	}
	r.Planned(r.Result.Plan)
	for _, node := range r.Result.Plan.Nodes {
		if node.UnderWay {
			r.flights[node.Name] = &flight{PlannedNode: node}
		} else {
			r.todo = append(r.todo, node)
		}
	}
	return r.requireRoom()
}

func (r *roll) paused() error {
	return fmt.Errorf("%w: run 'slipway-fleet resume' first", r.Lock.PausedError())
}

func (r *roll) run(ctx context.Context) error {
	for {
		if r.Away == nil {
			r.takeInReturned()
		}
		if err := r.land(); err != nil {
			return err
		}
		if len(r.todo) == 0 && len(r.flights) == 0 {
			return r.verify()
		}
		if r.Away == nil {
			if err := r.launch(ctx); err != nil {
				return err
			}
		} else if len(r.flights) == 0 && time.Since(r.idleSince) > r.Timeout {
			return fmt.Errorf("the API server has not answered for %s: %w", r.Timeout, r.Away)
		}
		if !r.waitFor(ctx, r.wake) {
			return context.Cause(ctx)
		}
	}
}

// takeInReturned adds the nodes that were away when the roll was planned.
func (r *roll) takeInReturned() {
	for _, name := range r.Result.Plan.Away {
		known := r.flights[name] != nil || slices.Contains(r.Done, name) || slices.ContainsFunc(r.todo, func(n PlannedNode) bool { return n.Name == name })
		if m := r.Members[name]; !known && m.IsReady() && objection(m) == "" && m.Status.IsOutdated() && r.postponed == nil {
			r.enlist(m)
		}
	}
}

// enlist adds a node to the list, in which control planes stay first.
func (r *roll) enlist(m member.Member) {
	r.todo = append(r.todo, r.plannedOf(m))
	slices.SortStableFunc(r.todo, func(a, b PlannedNode) int { return a.rank() - b.rank() })
}

// land ends the flights that are over, and returns the first failure.
func (r *roll) land() error {
	for _, name := range slices.Sorted(maps.Keys(r.flights)) {
		f := r.flights[name]
		err := f.outcome(r.Fleet, r.Timeout)
		if r.idleSince = time.Now(); errors.Is(err, errFlying) && !r.Members[name].IsIgnored() {
			continue
		}
		delete(r.flights, name)
		switch {
		case err == nil:
			r.Done, r.canaryPassed = append(r.Done, name), r.canaryPassed || f.Group != lock.ControlPlaneGroup
			slog.Info(fmt.Sprintf("Node %s is back and healthy, with the system %s", name, r.Members[name].Status.Booted))
		case errors.Is(err, errFlying):
			slog.Warn(fmt.Sprintf("Node %s is ignored now, and no longer waited for", name))
		case errors.Is(err, errStayed):
			r.enlist(r.Members[name])
		case errors.As(err, new(postponedError)) && f.Group != lock.ControlPlaneGroup:
			slog.Warn(fmt.Sprintf("Going on without Node %s, since %v", name, err))
			r.postponed = errors.Join(r.postponed, fmt.Errorf("the Node %s was not rebooted, since %w", name, err))
		default:
			r.Failed = name
			return fmt.Errorf("the roll stopped at Node %s: %w", name, err)
		}
	}
	return nil
}

// launch asks as many nodes to reboot as may go now.
func (r *roll) launch(ctx context.Context) error {
	r.renew(ctx)
	r.dropFinished()
	batch, obstacle := r.nextBatch()
	if r.Lock.Paused != "" && len(r.todo) > 0 {
		if len(r.flights) > 0 { // One of them may be about to say that it was rolled back.
			return r.retaint(ctx)
		}
		return r.paused()
	}
	if len(batch) == 0 && len(r.flights) == 0 && obstacle != nil {
		if time.Since(r.idleSince) > r.Timeout {
			return obstacle
		}
		r.log.Info("Waiting, since " + obstacle.Error())
	}
	if err := r.retaint(ctx); err != nil {
		return err
	}
	batch, err := r.surge(ctx, batch)
	if err != nil || len(batch) == 0 {
		return err
	}

	var members []member.Member
	for _, node := range batch {
		members = append(members, r.Members[node.Name])
	}
	id, err := r.ask(ctx, members, member.Reboot)
	for _, m := range members {
		r.todo = slices.DeleteFunc(r.todo, func(n PlannedNode) bool { return n.Name == m.Name })
		r.flights[m.Name] = &flight{PlannedNode: r.plannedOf(m), request: id, bootID: m.Status.BootID, began: time.Now(), renewed: time.Now()}
	}
	return err
}

// renew sends the open requests again.
func (r *roll) renew(ctx context.Context) {
	for name, f := range r.flights {
		if !f.wantsRenewing(r.Members[name], r.Timeout) {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, 5*tick)
		if r.resend(limited, name, f.request) == nil { // Otherwise the next look tries again.
			f.renewed = time.Now()
		}
		cancel()
	}
}

// dropFinished takes from the list the nodes that have been rebooted, removed or set aside by others meanwhile.
func (r *roll) dropFinished() {
	r.todo = slices.DeleteFunc(r.todo, func(node PlannedNode) bool {
		m, exists := r.Members[node.Name]
		if (!exists && r.Lock.Holder(node.Name).Has(lock.Purpose.IsReboot)) || r.isUnderWay(m) {
			r.flights[node.Name] = &flight{PlannedNode: node}
			return true
		}
		return !exists || m.IsIgnored() || (m.IsCurrent() && !m.Status.IsOutdated())
	})
}

// surge returns the nodes that are ready to be asked. While Surge is at work for one batch, no other is begun, so that
// no pod is moved to a node that is about to go.
func (r *roll) surge(ctx context.Context, batch []PlannedNode) ([]PlannedNode, error) {
	if r.Surge == nil {
		return batch, nil
	}
	if r.surged == nil && len(batch) > 0 {
		var names []string
		for _, node := range batch {
			names = append(names, node.Name)
		}
		leaving, surged := slices.AppendSeq(slices.Clone(names), maps.Keys(r.flights)), make(chan struct{})
		r.surging, r.surged = batch, surged
		go func() {
			r.surgeErr = r.Surge(ctx, names, leaving)
			close(surged)
			select {
			case r.wake <- struct{}{}:
			default:
			}
		}()
	}
	select {
	case <-r.surged:
		r.surged, r.idleSince = nil, time.Now()
		return slices.DeleteFunc(batch, func(node PlannedNode) bool { return !slices.Contains(r.surging, node) }), r.surgeErr
	default:
		return nil, nil
	}
}

// retaint gives the taint to the nodes that are still to go, and takes it from all others.
func (r *roll) retaint(ctx context.Context) error {
	wanted := map[string]bool{}
	for _, node := range r.todo {
		wanted[node.Name] = true
	}
	for name, f := range r.flights {
		if r.tainted[name] && !r.Members[name].Cordoned && time.Since(f.began) < taintOverlap {
			wanted[name] = true
		}
	}
	missingFrom := func(set, other map[string]bool) []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(other)), func(name string) bool { return set[name] })
	}
	add, remove := missingFrom(r.tainted, wanted), missingFrom(wanted, r.tainted)
	maps.Copy(r.tainted, wanted)
	if err := setTaint(ctx, r.cluster, add, awaitingReboot(r.ID), true); err != nil {
		return err
	}
	// A write can fail because the only API server has gone down as we asked. It is tried again.
	limited, cancel := context.WithTimeout(ctx, tick)
	defer cancel()
	if setTaint(limited, r.cluster, remove, awaitingReboot(r.ID), false) == nil {
		r.tainted = wanted
	}
	return nil
}

// verify is the last look, at every selected node.
func (r *roll) verify() error {
	var found []string
	for _, m := range r.Select(r.Selector) {
		seen := r.Describe(m.Name)
		well := m.IsReady() && objection(m) == "" && !m.Status.IsOutdated() && m.Status.Activity != member.Unhealthy
		if !well && !m.IsIgnored() {
			found = append(found, fmt.Sprintf("%s is %s (%s)", m.Name, seen.State, seen.Detail))
		}
	}
	if len(found) == 0 {
		return nil
	}
	return cmp.Or(r.postponed, fmt.Errorf("not every node runs its next system and is healthy: %s: mend that and run this again, or label a dead one %s=true",
		member.List(found), member.IgnoreLabel))
}

// tidy takes back the taints, and the requests of nodes that have not begun. Those that have go on by themselves.
func (r *roll) tidy(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(r.flights))
	for _, name := range names {
		if m := r.Members[name]; m.Status == nil || m.Status.Activity != member.Waiting {
			r.UnderWay = append(r.UnderWay, name)
		}
	}
	if r.Failed != "" {
		names = append(names, r.Failed)
	}
	withdrawErr := r.withdraw(ctx, names, func(request member.Request) bool { return request.Word == member.Reboot })
	err := setTaint(context.WithoutCancel(ctx), r.cluster, slices.Sorted(maps.Keys(r.tainted)), awaitingReboot(r.ID), false)
	if r.Tainted = err != nil; r.Tainted {
		err = fmt.Errorf("the taint %s is not removed yet, which a process in the background or the next roll does: %w", awaitingRebootKey, err)
	}
	return errors.Join(withdrawErr, err)
}
