package cleanup

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
)

// teardownReserve is the time that a tier keeps, after its containers' grace, to stop the sandboxes.
const teardownReserve = 5 * time.Second

// Why the tiers go in this order: a volume can need a storage pod, tearing down a pod's network can need a CNI
// agent, which is a host-network pod, and that can need the API server, which may be a static one.
const (
	userTier = iota
	storageTier
	hostTier
	staticTier
	tiers
)

type job struct {
	cri.Sandbox
	remove bool
	tier   int
	manner cri.Manner
	err    error
}

// assignTiers orders the jobs.
func (o Options) assignTiers(ctx context.Context, runtime *cri.Runtime, jobs []job) {
	isStorage := func(j job) bool { return o.Rules.IsStorage(j.Namespace(), j.Labels) }
	hasStorage := slices.ContainsFunc(jobs, isStorage)
	for i, job := range jobs {
		switch {
		case job.Static && job.HostNetwork:
			jobs[i].tier = staticTier
		case isStorage(job):
			jobs[i].tier = storageTier
		case job.HostNetwork && (!hasStorage || !runtime.UsesStorage(ctx, job.Sandbox)):
			jobs[i].tier = hostTier
		}
	}
}

// flush writes out what the volumes' users have left in the page cache, while their storage still runs. No kubelet
// is there to unmount them.
func flush(ctx context.Context) {
	deadline, _ := ctx.Deadline()
	done := make(chan struct{})
	go func() {
		defer close(done)
		unix.Sync()
	}()
	select {
	case <-done:
	case <-time.After(time.Until(deadline) / 4):
		slog.Warn("Stopping the storage pods although the file systems are not synced yet")
	}
}

func (o Options) carryOut(ctx context.Context, runtime *cri.Runtime, jobs []job, result *Result) error {
	removals := 0
	for _, job := range jobs {
		if job.remove {
			removals++
		}
	}
	if !o.DryRun {
		if removals > 0 {
			slog.Info("Removing " + Count(removals))
		}
		if len(jobs) > removals {
			slog.Info("Stopping " + Count(len(jobs)-removals))
		}
		o.assignTiers(ctx, runtime, jobs)
		o.findManners(ctx, jobs, result.Verdict != identity.Unknown)
		defer o.suspendKubelet(ctx, jobs)()
		for tier := range tiers {
			if tier == storageTier && slices.ContainsFunc(jobs, func(j job) bool { return j.tier == tier }) {
				flush(ctx)
			}
			o.runTier(ctx, runtime, jobs, tier)
		}
	}

	var survivors []string
	for _, job := range jobs {
		switch {
		case job.err != nil:
			result.Survivors = append(result.Survivors, Survivor{job.Sandbox, job.err.Error()})
			survivors = append(survivors, job.Pod)
			slog.Error(fmt.Sprintf("Sandbox %.12s of pod %s remains: %v", job.ID, job.Pod, job.err), "pod", job.Pod)
		case job.remove:
			result.Removed = append(result.Removed, job.Sandbox)
		default:
			result.Stopped = append(result.Stopped, job.Sandbox)
		}
	}
	if len(survivors) > 0 {
		return fmt.Errorf("left %s behind (%s): repair the runtime or the CNI, and run 'slipway clear-pods' again",
			Count(len(survivors)), strings.Join(survivors, ", "))
	}
	return nil
}

// runTier runs one tier's jobs side by side, and leaves later tiers the time that they need, up to a third.
// They hold agents, which seldom use their grace periods.
func (o Options) runTier(ctx context.Context, runtime *cri.Runtime, jobs []job, tier int) {
	var later time.Duration
	for _, job := range jobs {
		if job.tier > tier {
			later = max(later, job.Grace()+teardownReserve)
		}
	}
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	left -= min(later, left/3)
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()

	// A machine that stays can try again later, so only a shutdown cuts a grace period short.
	maxGrace := time.Duration(math.MaxInt64)
	if o.Shutdown {
		maxGrace = left - min(teardownReserve, left/2)
	}
	var group sync.WaitGroup
	teardowns := newThrottle()
	for i := range jobs {
		job := &jobs[i]
		if job.tier != tier {
			continue
		}
		if job.Grace() > maxGrace {
			slog.Warn(fmt.Sprintf("Pod %s gets only %s of its grace period of %s", job.Pod, maxGrace.Truncate(time.Second), job.Grace()), "pod", job.Pod)
		}
		group.Go(func() {
			slow := time.AfterFunc(5*time.Second, func() {
				message := "Waiting for the runtime to take down pod " + job.Pod
				if job.Grace() > 0 {
					message += fmt.Sprintf(", whose grace period is %s", job.Grace())
				}
				slog.Info(message, "pod", job.Pod)
			})
			defer slow.Stop()
			job.manner.MaxGrace = maxGrace
			if job.err = runtime.StopContainers(ctx, job.Sandbox, job.manner); job.err != nil {
				return
			}
			defer teardowns.enter(ctx)()
			if job.err = runtime.Stop(ctx, job.Sandbox); job.err == nil && job.remove {
				job.err = runtime.Remove(ctx, job.Sandbox)
			}
		})
	}
	group.Wait()
}

// Count says how many sandboxes.
func Count(sandboxes int) string {
	if sandboxes == 1 {
		return "1 pod sandbox"
	}
	return fmt.Sprintf("%d pod sandboxes", sandboxes)
}

// Summary says in one line what a clean-up without survivors did.
func (r Result) Summary() string {
	switch {
	case r.DryRun && len(r.Removed)+len(r.Stopped) > 0:
		return fmt.Sprintf("Would remove %s, stop %d and keep %d", Count(len(r.Removed)), len(r.Stopped), len(r.Kept))
	case len(r.Removed) > 0 && len(r.Stopped)+len(r.Kept) == 0:
		return "All pod sandboxes removed"
	case len(r.Removed) > 0:
		return fmt.Sprintf("Removed %s; stopped %d and kept %d that are static or may be the current Node's",
			Count(len(r.Removed)), len(r.Stopped), len(r.Kept))
	case len(r.Stopped) > 0:
		return fmt.Sprintf("Stopped %s, and removed none", Count(len(r.Stopped)))
	}
	return "Nothing to clear: " + r.Reason
}
