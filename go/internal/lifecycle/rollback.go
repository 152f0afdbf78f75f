package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/reboot"
	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// announcePatience is how long a node that is about to roll back tries to pause the fleet. It may have no network.
const announcePatience = 10 * time.Second

// Systems are the machine's NixOS systems. reboot.Root is the real one, and documents each method.
type Systems interface {
	Survey() (reboot.Systems, error)
	Watch(ctx context.Context) <-chan struct{}
	Keep(system reboot.System) error
	SetNext(ctx context.Context, system reboot.System) error
}

// WatchBoot puts a newly booted system on trial. If the node is not healthy within a time, it boots the last system
// that was. It ends once the node is healthy, or is going down.
func (m *Machine) WatchBoot(ctx context.Context, within time.Duration) error {
	systems, err := m.Systems.Survey()
	if err != nil || systems.Booted.Path == "" {
		return errors.Join(err, errors.New("only a NixOS system can be rolled back"))
	}
	t := &trial{Machine: m, booted: systems.Booted, within: within, began: m.now(), deadline: m.now() + within}
	var log logonce.Logger
	err = retry.Do(ctx, retry.Backoff(healthInterval, healthInterval), func(ctx context.Context) error {
		err := t.look(ctx)
		if err != nil && ctx.Err() == nil && !retry.IsPermanent(err) {
			log.Info("The booted system has yet to prove itself: " + err.Error())
		}
		return err
	})
	if ctx.Err() != nil { // A shutdown or a deploy has stopped the unit.
		return nil
	}
	return err
}

// trial is that of the booted system. Its time does not count from the kernel's start: a soft-reboot has none, and a
// disk's passphrase may have come late.
type trial struct {
	*Machine
	booted                  reboot.System
	within, began, deadline time.Duration
	// refused says that the node stays, whether or not it gets healthy.
	refused bool
}

// look returns nil once the trial is over.
func (t *trial) look(ctx context.Context) error {
	view, err := t.Store.View()
	if err != nil {
		return retry.Permanent(err)
	}
	if view.Generations.Healthy.Path == t.booted.Path {
		return t.announceRollback(ctx)
	}
	trouble := t.health(ctx)
	if trouble == nil {
		return retry.Permanent(t.accept(ctx, t.booted))
	}
	// After the whole cluster was off, the API server and the other nodes get their time first.
	wasDown := slices.ContainsFunc(view.Debtors(state.OwesCordon), func(r *state.Request) bool { return r.Trigger == state.Down })
	if wasDown && view.Now < t.began+TogetherPatience {
		t.deadline = view.Now + t.within
	}
	if ctx.Err() != nil || t.now() < t.deadline || t.refused || view.Plan.Departing {
		return errors.New(trouble.Error())
	}
	if t.Gates.Etcd != nil {
		if members, err := t.Gates.Etcd(ctx); err == nil && members.Needs() {
			return errors.New("etcd has no quorum without this member, so the rollback waits: " + trouble.Error())
		}
	}
	if err = t.rollBack(ctx, trouble, t.within); err == nil {
		return nil
	}
	t.refused = true
	why := fmt.Sprintf("the system %s is not healthy (%v), and is not rolled back, since %v", t.booted, trouble, err)
	t.note(t.Store.SetProblem(state.RollbackStep, why))
	t.Notifier.Notify(notify.Event{Reason: "RollbackRefused", Warning: true, First: true, Message: fmt.Sprintf("Node %s stays: %s", t.name(), why)})
	return errors.New(trouble.Error())
}

// AwaitHealth waits until the booted system may be marked as good. One that must not be rolled back is so at once,
// or the boot loader would do that after a few boots.
func (m *Machine) AwaitHealth(ctx context.Context) error {
	systems, err := m.Systems.Survey()
	if err != nil {
		return err
	}
	return retry.Do(ctx, retry.Backoff(healthInterval, healthInterval), func(ctx context.Context) error {
		view, _ := m.Store.View() // One that cannot be read knows of no healthy system.
		healthy := view.Generations.Healthy
		if healthy.Path == systems.Booted.Path || m.Store.HasLeft() || m.crossesVersions(ctx, systems.Booted, healthy) != nil {
			return nil
		}
		return m.health(ctx)
	})
}

// health says why the node is not healthy in this boot.
func (m *Machine) health(ctx context.Context) error {
	node, err := kube.Node(ctx, m.Cluster)
	switch {
	case err != nil:
		return err
	case !kube.ReadyIn(node, m.Boot):
		return errors.New("kubelet has not reported it Ready")
	}
	problem := m.check(ctx, "uncordon check", m.UncordonChecks)
	// Health commands may need pods, which an operator's cordon keeps away.
	if mark, ours := cordon.Ours(node); problem == nil && !cordon.Foreign(node) && (!ours || !mark.Held()) {
		problem = m.check(ctx, "health command", m.HealthCommands)
	}
	if problem != nil {
		return problem
	}
	return nil
}

func (m *Machine) accept(ctx context.Context, booted reboot.System) error {
	if err := errors.Join(m.Systems.Keep(booted), m.Store.SetHealthy(booted, m.isControlPlane(ctx)), m.Store.SetProblem(state.RollbackStep, "")); err != nil {
		return fmt.Errorf("cannot remember the booted system as healthy: %w", err)
	}
	slog.Info(fmt.Sprintf("The system %s is healthy, and is now the one to roll back to", booted))
	return nil
}

// rollBack stores the rejection before it acts, so that no system is left twice.
func (m *Machine) rollBack(ctx context.Context, trouble error, within time.Duration) error {
	view, viewErr := m.Store.View()
	systems, surveyErr := m.Systems.Survey()
	booted, healthy := systems.Booted, view.Generations.Healthy
	rejected := view.Generations.Rejection(booted)
	switch {
	case viewErr != nil || surveyErr != nil:
		return errors.Join(viewErr, surveyErr)
	case m.Store.HasLeft():
		return errors.New("it has left the cluster")
	case healthy.Path == "":
		return errors.New("no earlier system is known to have been healthy")
	case rejected != nil && rejected.BootID != view.BootID:
		return errors.New("this system was rolled back once already: check the boot loader's default entry")
	case systems.Running.Path != booted.Path:
		return errors.New("someone has switched to another system since the boot")
	}
	if err := m.crossesVersions(ctx, booted, healthy); err != nil {
		return err
	}

	why := fmt.Sprintf("the system %s was not healthy within %s: %v", booted, within, trouble)
	if err := m.Store.Reject(state.Rejection{Path: booted.Path, For: healthy.Path, Why: why, BootID: view.BootID}); err != nil {
		return err
	}
	// A system that was deployed meanwhile may be the mended one. It gets a trial of its own.
	deployed := systems.Next.Path != booted.Path && systems.Next.Path != healthy.Path && view.Generations.Rejection(systems.Next) == nil
	if deployed {
		slog.Warn(fmt.Sprintf("Going on to the system %s, which was deployed meanwhile, since %s", systems.Next, why))
	} else {
		slog.Warn(fmt.Sprintf("Rolling back to the system %s, since %s", healthy, why))
	}
	announcing, cancel := context.WithTimeout(ctx, announcePatience)
	defer cancel()
	if err := m.announceRollback(announcing); err != nil {
		slog.Warn("The next boot tries again, since we " + err.Error())
	}
	if !deployed {
		if err := m.Systems.SetNext(context.WithoutCancel(ctx), healthy); err != nil {
			return fmt.Errorf("the system %s cannot be made the next: %w", healthy, err)
		}
	}
	return m.askForReboot(ctx, time.Minute)
}

// crossesVersions refuses to take a control plane back to programs that may not read what the newer ones have stored.
func (m *Machine) crossesVersions(ctx context.Context, booted, healthy reboot.System) error {
	if view, _ := m.Store.View(); !view.Generations.ControlPlane && !m.isControlPlane(ctx) {
		return nil
	}
	if booted.APIServer == "" && booted.Etcd == "" {
		return errors.New("it is a control plane, and reboot.versions knows neither its API server's version nor its etcd's")
	}
	for _, program := range []struct{ name, is, was string }{
		{"etcd", booted.Etcd, healthy.Etcd}, {"the API server", booted.APIServer, healthy.APIServer}, {"kubelet", booted.Kubelet, healthy.Kubelet},
	} {
		if order, known := reboot.CompareMinor(program.is, program.was); program.is != program.was && (order != 0 || !known) {
			return fmt.Errorf("it is a control plane, and %s would go from the version %q to %q: mend it by hand", program.name, program.is, program.was)
		}
	}
	return nil
}

func (m *Machine) isControlPlane(ctx context.Context) bool {
	if m.ControlPlane {
		return true
	}
	node, err := kube.Node(ctx, m.Cluster)
	return err == nil && IsControlPlane(node)
}

// Rejected is the refusal of a reboot into a system that was rolled back.
func Rejected(rejection *state.Rejection) error {
	return fmt.Errorf("the next system was rolled back, since %s: deploy a mended one, or run 'slipway rollback forget' on the node", rejection.Why)
}

// announceRollback pauses the fleet, once for each rollback. That includes one by the boot loader, which has given up
// on a system that does not boot.
func (m *Machine) announceRollback(ctx context.Context) error {
	view, _ := m.Store.View()        // One that cannot be read has no rollback.
	systems, _ := m.Systems.Survey() // What cannot be read was not missed.
	if healthy := view.Generations.Healthy.Path; healthy != "" && healthy == systems.Booted.Path && Missed(view, systems) {
		m.note(m.Store.Reject(state.Rejection{
			Path: systems.Next.Path, For: healthy, Why: fmt.Sprintf("the last reboot did not bring the system %s", systems.Next),
		}))
		view, _ = m.Store.View()
	}
	due := slices.IndexFunc(view.Generations.Rejected, func(r state.Rejection) bool { return !r.Announced })
	if due < 0 {
		return nil
	}
	message := fmt.Sprintf("Node %s has given up on its new system, since %.500s", m.name(), view.Generations.Rejected[due].Why)
	err := m.changeLock(ctx, func(r *lock.Record) {
		if r.Paused == "" {
			r.Pause(message)
		}
	})
	if err != nil {
		return fmt.Errorf("cannot pause the fleet for a rollback yet: %w", err)
	}
	m.note(m.Store.Announced())
	m.Notifier.Notify(notify.Event{Reason: "RolledBack", Warning: true, First: true, Message: message + ". The fleet's reboots are paused"})
	return nil
}
