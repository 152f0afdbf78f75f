package desk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/lifecycle/state"
)

// Power is which nodes go down or come up.
type Power struct {
	Workers       []string `json:"workers"`
	ControlPlanes []string `json:"controlPlanes"`
	// LeftOut cannot be asked, and may be running.
	LeftOut []string `json:"leftOut"`
}

func (p *Power) add(m member.Member) {
	if m.IsControlPlane() {
		p.ControlPlanes = append(p.ControlPlanes, m.Name)
	} else {
		p.Workers = append(p.Workers, m.Name)
	}
}

func newPower() Power {
	return Power{Workers: []string{}, ControlPlanes: []string{}, LeftOut: []string{}}
}

func (d *Desk) named(names []string) (members []member.Member) {
	for _, name := range names {
		if m := d.Members[name]; m.Status != nil {
			members = append(members, m)
		}
	}
	return members
}

// PlanDown works out a power-off of the whole cluster, and refuses one that would leave a node running.
func (d *Desk) PlanDown() (Power, error) {
	const inMotion = "%s is in a drain or a reboot: wait for that, and run 'slipway-fleet pause' so that no other begins"
	plan := newPower()
	var found problems
	for _, m := range d.Select(labels.Everything()) {
		switch cannot := unreachable(m, member.PowerOff); {
		case m.IsIgnored() && (!m.IsReady() || cannot != ""):
			plan.LeftOut = append(plan.LeftOut, m.Name)
		case m.IsDraining() || (d.Lock.Holder(m.Name).Has(lock.Purpose.IsReboot) && d.Describe(m.Name).State != string(member.Unhealthy)):
			found.add(m.Name, inMotion)
		case !m.IsReady():
			plan.LeftOut = append(plan.LeftOut, m.Name)
		case cannot != "":
			found.add(m.Name, cannot)
		default:
			plan.add(m)
		}
	}
	for _, holder := range d.absentInReboot() {
		found.add(holder.Node, inMotion)
	}
	return plan, found.refusal()
}

// Down cordons every node, and powers off the workers, and then the control planes. No pod is evicted.
func (d *Desk) Down(ctx context.Context, plan Power, timeout time.Duration) error {
	all := slices.Concat(plan.Workers, plan.ControlPlanes)
	boots := map[string]string{}
	for _, m := range d.named(all) {
		boots[m.Name] = m.Status.BootID
	}
	// A machine's firmware may switch it on again before the cluster has missed it.
	isOn := func(name string) bool { return d.Members[name].IsReady() && d.Members[name].InBoot(boots[name]) }
	// Some may be on their way down from an earlier run.
	listening := func(names []string) []member.Member {
		return member.Select(d.named(names), func(m member.Member) bool { return m.IsReady() && m.Status.Activity != member.GoingDown })
	}

	slog.Info("Cordoning every node")
	_, err := d.askAll(ctx, listening(all), member.Cordon)
	if err == nil {
		err = d.awaitCordons(ctx, member.Names(listening(all)), timeout)
	}
	if err != nil {
		undo := d.withdraw(ctx, all, func(request member.Request) bool { return request.Word == member.Cordon })
		return errors.Join(fmt.Errorf("no node was powered off: %w", err), undo)
	}

	const goOn = "run this again to go on, or 'slipway-fleet up' to put the rest back to work"
	if len(plan.Workers) > 0 {
		slog.Info("Powering off " + member.List(plan.Workers) + ". The cluster takes about a minute to see that a node is off")
	}
	id, err := d.askAll(ctx, listening(plan.Workers), member.PowerOff)
	refused := func(m member.Member) bool {
		return m.Status.Answer.ID == id && m.Status.Answer.Verdict == state.Refused
	}
	if err == nil {
		d.until(ctx, timeout, func() bool {
			return !slices.ContainsFunc(plan.Workers, isOn) || slices.ContainsFunc(d.named(plan.Workers), refused)
		})
	}
	if failed := member.Select(d.named(plan.Workers), refused); err == nil && len(failed) > 0 {
		err = fmt.Errorf("the Node %s refuses: %s", failed[0].Name, failed[0].Status.Answer.Error)
	} else if on := slices.DeleteFunc(slices.Clone(plan.Workers), func(name string) bool { return !isOn(name) }); err == nil && len(on) > 0 {
		err = fmt.Errorf("still Ready: %s", member.List(on))
	}
	if err != nil {
		return fmt.Errorf("the control planes stay on: %w: %s", err, goOn)
	}

	if len(plan.ControlPlanes) > 0 {
		slog.Info("Powering off " + member.List(plan.ControlPlanes))
	}
	if _, err := d.askAll(ctx, listening(plan.ControlPlanes), member.PowerOff); err != nil {
		return fmt.Errorf("%w: %s", err, goOn)
	}
	return nil
}

func (d *Desk) awaitCordons(ctx context.Context, names []string, timeout time.Duration) error {
	var open []member.Member
	hasFailed := func(m member.Member) bool { return m.Status.Answer.Verdict == state.Refused }
	d.until(ctx, timeout, func() bool {
		open = member.Select(d.named(names), func(m member.Member) bool { return m.Status.Answer.Verdict != state.Done || !m.Cordoned })
		return len(open) == 0 || slices.ContainsFunc(open, hasFailed)
	})
	if failed := member.Select(open, hasFailed); len(failed) > 0 {
		return fmt.Errorf("the Node %s refuses: %s", failed[0].Name, failed[0].Status.Answer.Error)
	} else if len(open) > 0 {
		return fmt.Errorf("%s did not get cordoned: see 'slipway status' there", member.List(member.Names(open)))
	}
	return nil
}

// Up puts the nodes that are back from Down to work at once, without waiting for the others.
func (d *Desk) Up(ctx context.Context, timeout time.Duration) (Power, error) {
	result := newPower()
	isDown := func(m member.Member) bool {
		return m.Mark.Reason == member.DownReason || (m.Request != nil && m.Request.Word == member.Cordon)
	}
	down := member.Select(d.Select(labels.Everything()), isDown)
	var back []member.Member
	for _, m := range down {
		if m.IsReady() && unreachable(m, member.Resume) == "" && m.Status.Activity != member.GoingDown {
			back = append(back, m)
			result.add(m)
		} else if !m.IsIgnored() {
			result.LeftOut = append(result.LeftOut, m.Name)
		}
	}
	if _, err := d.askAll(ctx, back, member.Resume); err != nil {
		return result, err
	}
	var held []member.Member
	if !d.until(ctx, timeout, func() bool {
		held = member.Select(d.named(member.Names(back)), isDown)
		return len(held) == 0
	}) {
		seen := d.Describe(held[0].Name)
		return result, fmt.Errorf("still cordoned: %s: %s is %s: %s", member.List(member.Names(held)), seen.Name, seen.State, seen.Detail)
	}
	if len(result.LeftOut) > 0 {
		return result, fmt.Errorf("not back yet: %s: once powered on, each goes back to work by itself", member.List(result.LeftOut))
	}
	return result, nil
}
