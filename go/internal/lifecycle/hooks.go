package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/host/retry"
	"slipway/internal/host/shell"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// The points in the sequence at which hooks run.
const (
	BeforeCordon = "beforeCordon"
	AfterDrain   = "afterDrain"
)

// hookShare gives the hooks at each point at most a quarter of the time of a machine that is going anyway.
const hookShare = 4

// Hook is an operator's shell command, and the one that undoes it.
type Hook struct {
	Name, When string
	Run, Undo  string
	Timeout    time.Duration
}

func hasHooks(when string) func(*run) bool {
	return func(r *run) bool { return r.hookTime(when) > 0 }
}

func (m *Machine) hookTime(when string) (total time.Duration) {
	for _, hook := range m.Hooks {
		if hook.When == when {
			total += hook.Timeout
		}
	}
	return total
}

func (m *Machine) hookEnv(trigger state.Trigger) []string {
	return []string{"SLIPWAY_NODE=" + m.name(), "SLIPWAY_TRIGGER=" + string(trigger)}
}

// runHooks returns the step that runs the hooks of one point. A failure stops only a departure by choice.
func runHooks(when string) func(*run, context.Context) error {
	return func(r *run, ctx context.Context) error {
		end := r.now() + r.hookTime(when)
		if r.request.Forced {
			end = min(end, r.now()+(r.request.Deadline-r.request.Departure)/hookShare, r.request.Deadline)
		}
		for _, hook := range r.Hooks {
			if hook.When != when {
				continue
			}
			if r.request.Forced {
				hook.Timeout = min(hook.Timeout, max(end-r.now(), time.Second))
			}
			err := r.runHook(ctx, hook)
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case err == nil:
			case r.request.Forced:
				r.hookErr = fmt.Errorf("the hook %s failed, and the departure went on without it: %w", hook.Name, err)
			default:
				return fmt.Errorf("the hook %s failed: %w", hook.Name, err)
			}
		}
		if when == BeforeCordon && !r.request.Forced && r.left() == 0 {
			return errors.New("the deadline passed while the hooks ran: give it more time")
		}
		return nil
	}
}

func (r *run) runHook(ctx context.Context, hook Hook) error {
	waiting, cancel := context.WithTimeout(ctx, hook.Timeout)
	defer cancel()
	var begun bool
	stored := state.Hook{Name: hook.Name, When: hook.When, Undo: hook.Undo, Timeout: hook.Timeout, Trigger: r.request.Trigger}
	err := retry.Do(waiting, retry.Backoff(50*time.Millisecond, superviseInterval), func(context.Context) (refusal error) {
		var err error
		begun, refusal, err = r.Store.BeginHook(r.id, stored)
		if r.note(err); errors.Is(refusal, state.ErrHookBusy) {
			return refusal
		}
		return retry.Permanent(refusal)
	})
	if !begun {
		r.stands()
		return err
	}

	// It will not be run again, so only the request's end cuts it short, and no change of plan.
	running, stop := context.WithCancel(r.outer)
	defer stop()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrCalledOff) {
			stop()
		}
	})()
	slog.Info("Running the hook " + hook.Name)
	r.wait([]state.Wait{{Kind: "hook", Name: hook.Name, Reason: "it is running"}})
	env := append(r.hookEnv(r.request.Trigger), fmt.Sprint("SLIPWAY_RETURNS=", !r.request.ForGood && !r.request.Ends))
	if err = ErrCalledOff; r.stands() {
		err = r.Host.Shell(running, shell.Command{Line: hook.Run, Timeout: hook.Timeout, Env: env})
	}
	r.note(r.Store.EndHook(stored, r.owner, err))
	r.wait(nil)
	if err != nil && running.Err() == nil && !errors.Is(err, ErrCalledOff) {
		r.Notifier.Notify(notify.Event{
			Reason: "HookFailed", Warning: true, Quiet: !r.sequence.Lasting,
			Message: fmt.Sprintf("The hook %s of Node %s failed: %v", hook.Name, r.name(), err),
		})
	}
	return err
}

// undoHooks returns the step that undoes the hooks of one point, once the node is back at work or about to be.
func undoHooks(when string) func(*settlement, context.Context) error {
	return func(s *settlement, ctx context.Context) error {
		view, _ := s.Store.View()
		hooks := view.HooksToUndo(when)
		if len(hooks) == 0 || view.Plan.Departing || s.Store.HasLeft() {
			return nil
		}
		node, err := s.lookup(ctx)
		if err != nil {
			return err
		}
		if node != nil && s.by != operator {
			// A cordon that stays means that the departure does too.
			if mark, ours := cordon.Ours(node); (ours && (when == BeforeCordon || mark.Held())) || keptByAnother(node, view) {
				return nil
			}
		}
		for _, hook := range hooks {
			if err := s.undoHook(ctx, *hook); err != nil {
				return err
			}
		}
		return s.setProblem(ctx, when, nil)
	}
}

// keptByAnother reports whether someone else's cordon stands in for that of a drain which has run hooks.
func keptByAnother(node *corev1.Node, view state.View) bool {
	if !cordon.Foreign(node) {
		return false
	}
	if mark, marked := cordon.Marked(node); marked {
		return mark.Held()
	}
	// With another's exclusion too, the Node has no mark.
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	return excluded && slices.ContainsFunc(slices.Collect(maps.Values(view.Hooks)), func(hook *state.Hook) bool {
		return cordon.Mark{Reason: hook.Trigger}.Held()
	})
}

func (s *settlement) undoHook(ctx context.Context, hook state.Hook) error {
	// The present settings may have mended it, and the stored one's programs may be gone.
	i := slices.IndexFunc(s.Hooks, func(h Hook) bool { return h.Name == hook.Name })
	if i >= 0 {
		hook.Undo, hook.Timeout = s.Hooks[i].Undo, s.Hooks[i].Timeout
	}
	beating := s.beat(false)
	defer beating.close()
	begun, refusal, err := s.Store.BeginUndo(hook.Name, beating.owner, hook.Timeout)
	if s.note(err); refusal != nil {
		return fmt.Errorf("the hook %s cannot be undone yet: %w", hook.Name, refusal)
	} else if !begun {
		return nil
	}
	if err = nil; hook.Undo != "" {
		err = s.Host.Shell(ctx, shell.Command{Line: hook.Undo, Timeout: hook.Timeout, Env: s.hookEnv(hook.Trigger)})
	}
	if err != nil && i < 0 && ctx.Err() == nil { // Nothing can mend it any more.
		if s.by == operator {
			slog.Warn(fmt.Sprintf("Giving up the undo of the hook %s, which is no longer in the settings, and fails: %v", hook.Name, err))
			err, hook.Undo = nil, ""
		} else {
			err = fmt.Errorf("%w: it is no longer in the settings, so 'slipway uncordon' gives it up", err)
		}
	}
	if s.note(s.Store.EndUndo(hook.Name, beating.owner, err == nil)); err != nil {
		return s.setProblem(ctx, hook.When, &CheckError{What: "the undo of the hook " + hook.Name, Cause: err})
	}
	if hook.Undo != "" {
		slog.Info("Undid the hook " + hook.Name)
	}
	return nil
}
