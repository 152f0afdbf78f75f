package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"slipway/internal/fleet/lock"
	"slipway/internal/host/shell"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

const (
	checkTimeout = time.Minute
	// problemInterval is how often a problem is stored again only because its command's output has changed.
	problemInterval = time.Minute

	// The steps that store a problem, besides the undo of each point's hooks.
	uncordonStep = "uncordon"
	healthStep   = "health"
)

// CheckError means that an operator's command keeps the node from returning.
type CheckError struct {
	What  string
	Cause error
}

func (e *CheckError) Error() string { return fmt.Sprintf("%s fails: %v", e.What, e.Cause) }

// runCheck runs one of the operator's gates or checks.
func (m *Machine) runCheck(ctx context.Context, line string) error {
	return m.Host.Shell(ctx, shell.Command{Line: line, Timeout: checkTimeout, Env: []string{"SLIPWAY_NODE=" + m.name()}})
}

// check runs commands until one fails.
func (m *Machine) check(ctx context.Context, kind string, lines []string) *CheckError {
	for _, line := range lines {
		if err := m.runCheck(ctx, line); err != nil {
			return &CheckError{What: fmt.Sprintf("the %s %q", kind, line), Cause: err}
		}
	}
	return nil
}

// passUncordonChecks holds the cordon of an earlier boot.
func (s *settlement) passUncordonChecks(ctx context.Context) error {
	view, _ := s.Store.View()
	failing := view.Problem(uncordonStep)
	if len(s.UncordonChecks) == 0 && failing == "" {
		return nil
	}
	node, lift, debtors, err := s.dueCordon(ctx)
	switch {
	case err != nil || view.Plan.Departing:
		return err
	case !lift || cordon.Stale(node) || s.by == operator:
	case !s.fromEarlierBoot(debtors) && !s.markedInEarlierBoot(node):
	case len(s.UncordonChecks) == 0 && s.by != daemon: // The daemon has checks that we were not given.
		return fmt.Errorf("%w, since %s", ErrWaiting, failing)
	default:
		s.looked = false // The checks take time.
		return s.setProblem(ctx, uncordonStep, s.check(ctx, "uncordon check", s.UncordonChecks))
	}
	return s.setProblem(ctx, uncordonStep, nil)
}

// setProblem stores and publishes what a step of the return has found wrong, or that it has passed. It returns that.
func (m *Machine) setProblem(ctx context.Context, step string, problem *CheckError) error {
	view, _ := m.Store.View()
	last := view.Problem(step)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case problem == nil && last == "":
		return nil
	case problem == nil:
		m.note(m.Store.SetProblem(step, ""))
		m.publishProblems(ctx)
		return nil
	}
	known := strings.HasPrefix(last, problem.What+" fails")
	if !known || (last != problem.Error() && view.Now > view.Problems[step].Found+problemInterval) {
		m.note(m.Store.SetProblem(step, problem.Error()))
	}
	if !known {
		m.Notifier.Notify(notify.Event{
			Reason: "ReturnBlocked", Warning: true, Message: fmt.Sprintf("Node %s is not healthy yet: %v", m.name(), problem),
		})
	}
	m.publishProblems(ctx)
	return problem
}

// publishProblems shows them in the fleet lock, where whoever waits for this node looks.
func (m *Machine) publishProblems(ctx context.Context) {
	view, _ := m.Store.View()
	if m.LockGroup == "" && len(m.HealthCommands) == 0 && (view.Departure == nil || !view.Departure.HoldsSlot) {
		return
	}
	err := m.changeLock(ctx, func(r *lock.Record) {
		if holder := r.Holder(m.name()); holder != nil {
			holder.Problem = fmt.Sprintf("%.500s", strings.Join(view.AllProblems(), "; "))
		}
	})
	if err != nil && !errors.Is(err, context.Canceled) {
		slog.Debug("Cannot show the node's problems in the fleet lock: " + err.Error())
	}
}

func (m *Machine) fromEarlierBoot(requests []*state.Request) bool {
	for _, request := range requests {
		if request.BootID != m.Store.BootID {
			return !m.elsewhere() // A desk's boots say nothing of the node's.
		}
	}
	return false
}
