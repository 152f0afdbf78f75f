package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// backOutPatience is how long a command tries to undo its work, before it leaves that to the daemon.
const backOutPatience = 30 * time.Second

// ErrWaiting means that the return cannot go on until the Node changes.
var ErrWaiting = errors.New("the return waits")

// actor is who takes the steps of the return.
type actor int

const (
	daemon   actor = iota
	command        // One that is backing out.
	operator       // One that was told to put the node back to work, which no check holds up.
)

// settlement is one pass through the steps of the return.
type settlement struct {
	*Machine
	by actor
	// node is the Node, or nil, once it has been looked for.
	node    *corev1.Node
	looked  bool
	lineErr error
}

// Settle is the daemon's pass through the return. It asks the API server nothing unless something is owed.
func (m *Machine) Settle(ctx context.Context) error { return m.settle(ctx, daemon) }

func (m *Machine) settle(ctx context.Context, by actor) error {
	if _, err := m.Store.View(); err != nil {
		return retry.Permanent(err)
	}
	s := &settlement{Machine: m, by: by}
	for _, step := range returning {
		if err := step(s, ctx); err != nil && s.lineErr != nil {
			return s.lineErr // It must be tried again, even if the other only waits.
		} else if err != nil {
			return err
		}
	}
	return s.lineErr
}

// BackOut undoes what the commands of this boot have left, this one's or any that was killed. It also works once
// the context has ended, as it has after Ctrl-C.
func (m *Machine) BackOut(ctx context.Context) error {
	view, _ := m.Store.View() // The command has reported one that cannot be read.
	owed := view.Find(func(r *state.Request) bool {
		return r.Over && len(r.Owes) > 0 && !r.Forced && !m.fromEarlierBoot([]*state.Request{r})
	})
	hooked := slices.ContainsFunc(slices.Collect(maps.Values(view.Hooks)), func(h *state.Hook) bool { return h.BootID == view.BootID })
	if len(owed) == 0 && !hooked {
		return nil
	}
	return m.persist(context.WithoutCancel(ctx), command)
}

// persist repeats the return through an outage of the API server, but not through the node's own troubles.
func (m *Machine) persist(ctx context.Context, by actor) error {
	var told bool
	trying, cancel := context.WithTimeout(ctx, min(m.APIPatience, backOutPatience))
	defer cancel()
	return retry.Do(trying, retry.Backoff(100*time.Millisecond, 2*time.Second), func(context.Context) error {
		err := m.settle(ctx, by) // A hook's undo has a limit of its own.
		if errors.Is(err, ErrWaiting) || errors.As(err, new(*CheckError)) {
			return retry.Permanent(err)
		}
		if err != nil && !told && !errors.Is(err, state.ErrHookBusy) {
			told = true
			slog.Info("Still undoing: " + err.Error())
		}
		return err
	})
}

// Outstanding describes all that decides what Settle has to do, but for the Node. It is empty if there is nothing.
func Outstanding(view state.View) string {
	var parts []string
	for _, request := range view.Find(func(r *state.Request) bool { return r.Over && len(r.Owes) > 0 }) {
		parts = append(parts, fmt.Sprint(request.ID, request.Owes))
	}
	if parts = append(parts, slices.Sorted(maps.Keys(view.Hooks))...); len(parts) == 0 {
		return ""
	}
	return fmt.Sprint(strings.Join(parts, " "), view.Plan.Departing, view.Plan.ShuttingDown)
}

// due returns the requests that owe something on the Node, unless a departure is under way.
func (s *settlement) due(debt state.Debt) []*state.Request {
	if view, _ := s.Store.View(); !view.Plan.Departing {
		return view.Debtors(debt)
	}
	return nil
}

func (s *settlement) lookup(ctx context.Context) (*corev1.Node, error) {
	if !s.looked {
		found, err := s.Cluster.Lookup(ctx, s.name())
		if err != nil {
			return nil, err
		}
		s.node, s.looked = found.Node, true
	}
	return s.node, nil
}

// awaitReady holds the return of a machine that has gone down, or may have begun to.
func (s *settlement) awaitReady(ctx context.Context) error {
	view, _ := s.Store.View()
	debtors := s.due(state.OwesCordon)
	wentDown := s.fromEarlierBoot(debtors) || slices.ContainsFunc(debtors, func(r *state.Request) bool { return r.Forced })
	for _, hook := range view.Hooks {
		wentDown = wentDown || (hook.BootID != view.BootID && !view.Plan.Departing)
	}
	if !wentDown || s.by == operator || s.Store.HasLeft() {
		return nil
	}
	node, err := s.lookup(ctx)
	if err == nil && (node == nil || !kube.ReadyIn(node, s.Boot)) {
		return fmt.Errorf("%w until Node %s is Ready", ErrWaiting, s.name())
	}
	return err
}
