package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"slipway/internal/addons/manifest"
	"slipway/internal/host/retry"
)

const (
	atOnce      = 16
	doubtPeriod = 5 * time.Second
	reminder    = 15 * time.Second
)

// Task is something to be tried until it succeeds.
type Task struct {
	Object  manifest.Key
	Goal    string // Completes "waiting for OBJECT", as in "to be ready".
	Timeout time.Duration
	Try     func(context.Context) error
}

type attempt struct {
	Task
	err        error
	doubtSince time.Time
}

// Await tries tasks side by side, again and again, until all have succeeded, one fails for good, or the
// context ends. Meanwhile it logs what it waits for in the name of who. Its error is a *Failure.
func Await(ctx context.Context, who string, tasks ...Task) error {
	pending := make([]*attempt, len(tasks))
	for i, task := range tasks {
		pending[i] = &attempt{Task: task, err: NotYet("the API server has not answered")}
	}
	start := time.Now()
	said, saidAt := "", start
	for len(pending) > 0 {
		group, round := errgroup.WithContext(ctx)
		group.SetLimit(atOnce)
		for _, one := range pending {
			group.Go(func() error { return one.try(round, start) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		if pending = slices.DeleteFunc(pending, func(a *attempt) bool { return a.err == nil }); len(pending) == 0 {
			break
		}
		if now, quiet := describe(pending), time.Since(saidAt); now != said && quiet > time.Second/2 || quiet > reminder {
			Logf(slog.LevelInfo, who, "%s%s", now, timeLeft(ctx))
			said, saidAt = now, time.Now()
		}
		// Asking at a twentieth of the time waited so far costs a twentieth at most.
		if !retry.Sleep(ctx, min(max(time.Since(start)/20, 50*time.Millisecond), 2*time.Second)) {
			return &Failure{Object: pending[0].Object, error: fmt.Errorf("%w while %s", context.Cause(ctx), describe(pending))}
		}
	}
	return nil
}

// try returns an error only if the task has failed for good.
func (a *attempt) try(ctx context.Context, start time.Time) error {
	if ctx.Err() != nil {
		return nil
	}
	err := a.Try(ctx)
	if errors.As(err, new(*Failure)) {
		return err
	}
	if err != nil && ctx.Err() != nil {
		return nil // The reason from before says more than the cancellation.
	}
	if a.err = err; err == nil {
		return nil
	}
	outlook := Classify(err)
	if outlook != Doubtful || a.doubtSince.IsZero() {
		a.doubtSince = time.Now()
	}
	switch {
	case outlook == Lasting, time.Since(a.doubtSince) > doubtPeriod:
		return &Failure{Object: a.Object, error: fmt.Errorf("%s failed %s: %w", a.Object, a.Goal, WithRemedy(err))}
	case a.Timeout > 0 && time.Since(start) > a.Timeout:
		return &Failure{Object: a.Object, error: fmt.Errorf("its timeout of %s passed while %s", a.Timeout, describe([]*attempt{a}))}
	}
	return nil
}

func describe(pending []*attempt) string {
	first := pending[0]
	text := fmt.Sprintf("waiting for %s %s: %v", first.Object, first.Goal, first.err)
	switch len(pending) {
	case 1:
		return text
	case 2:
		return fmt.Sprintf("%s; also for %s", text, pending[1].Object)
	}
	return fmt.Sprintf("%s; also for %s and %d more", text, pending[1].Object, len(pending)-2)
}

// Logf logs in the name of an add-on.
func Logf(level slog.Level, addon, format string, args ...any) {
	slog.Log(context.Background(), level, addon+": "+fmt.Sprintf(format, args...), "addon", addon)
}

func timeLeft(ctx context.Context) string {
	if deadline, ok := ctx.Deadline(); ok {
		return fmt.Sprintf(" (%s left)", max(0, time.Until(deadline)).Round(time.Second))
	}
	return ""
}

// Within bounds a context by a named timeout, unless that is 0.
func Within(ctx context.Context, timeout time.Duration, name string) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%s of %s passed", name, timeout))
}

// Batches splits a list wherever the key changes.
func Batches[T any, K comparable](items []T, key func(T) K) (batches [][]T) {
	for i, item := range items {
		if i == 0 || key(item) != key(items[i-1]) {
			batches = append(batches, nil)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], item)
	}
	return batches
}
