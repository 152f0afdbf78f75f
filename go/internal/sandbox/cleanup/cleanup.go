// Package cleanup removes the sandboxes of a Node that is proven gone, and stops what still runs at the
// end of a shutdown.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
)

const (
	// leastTimeout is what a clean-up still gets when the power should have gone already.
	leastTimeout = 5 * time.Second
	lockInterval = 50 * time.Millisecond
)

// Options say what a clean-up may do.
type Options struct {
	Store   *state.Store
	Cluster kube.Cluster
	Socket  string
	// LockFile keeps two clean-ups from removing the same sandboxes, at which both would fail.
	LockFile string
	// Rules say which pods are storage.
	Rules drain.Rules
	// RuntimeUnit, if set, is the systemd unit behind the socket.
	RuntimeUnit string

	Timeout time.Duration
	// APIPatience is how long to keep asking an API server that does not answer.
	APIPatience time.Duration
	// Shutdown says that the machine is going down, so that whatever is not removed is stopped.
	Shutdown bool
	// OnlyReplaced leaves a deleted Node's sandboxes alone, since its kubelet would start them again.
	OnlyReplaced bool
	Keep         bool
	DryRun       bool
}

// Result is what a clean-up found and did, or would do in a dry run.
type Result struct {
	identity.Finding
	DryRun    bool          `json:"dryRun"`
	Removed   []cri.Sandbox `json:"removed"`
	Stopped   []cri.Sandbox `json:"stopped"`
	Kept      []cri.Sandbox `json:"kept"`
	Survivors []Survivor    `json:"survivors"`
}

// Survivor is a sandbox that could not be stopped or removed.
type Survivor struct {
	cri.Sandbox
	Error string `json:"error"`
}

// Run carries out a clean-up. In a shutdown, no error but the runtime's keeps it from stopping containers.
func Run(ctx context.Context, o Options) (Result, error) {
	if !o.Shutdown || o.DryRun {
		return o.run(ctx)
	}
	// The clean-up itself reports a store that fails.
	if view, _ := o.Store.View(); view.Plan.StopBy != 0 {
		o.Timeout = min(o.Timeout, max(view.Plan.StopBy-view.Now, leastTimeout))
		o.APIPatience = min(o.APIPatience, o.Timeout/10)
		if view.Plan.Abrupt { // No pod should wait for an API server that may have lost its power.
			o.APIPatience = min(o.APIPatience, time.Second)
		}
	}
	_ = o.Store.BeginCleanup()
	result, err := o.run(ctx)
	_ = o.Store.EndCleanup(err)
	return result, err
}

func (o Options) run(ctx context.Context) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	result := Result{DryRun: o.DryRun, Removed: []cri.Sandbox{}, Stopped: []cri.Sandbox{}, Kept: []cri.Sandbox{}, Survivors: []Survivor{}}

	stored, doubt := o.Store.Load()
	if result.Finding = identity.Judge(nil, o.Store.Node, kube.Lookup{}); doubt != nil {
		result.Finding = identity.Doubt(o.Store.Node, doubt)
	}
	if stored.Node == nil && !o.Shutdown {
		return result, doubt
	}

	if !o.Shutdown && !o.DryRun { // A shutdown has no time to wait for the daemon's, which ends with the daemon.
		lock := flock.New(o.LockFile, flock.SetPermissions(0o600))
		defer lock.Close()
		// A state directory that cannot be written is reported below, and stops no clean-up.
		if _, _ = lock.TryLockContext(ctx, lockInterval); ctx.Err() != nil {
			err := fmt.Errorf("another clean-up has not ended: %w: run this again when it has", context.Cause(ctx))
			result.Finding = identity.Doubt(o.Store.Node, err)
			return result, err
		}
		if current, err := o.Store.Load(); err == nil && current.Node != nil {
			stored = current
		}
	}

	asked := time.Now()
	runtime, sandboxes, err := o.inspect(ctx)
	if err != nil {
		err = o.explainSilence(ctx, err, asked)
		result.Finding = identity.Doubt(o.Store.Node, err)
		return result, err
	}
	defer runtime.Close()

	var orphans []string
	if stored.Node != nil {
		result.Finding, orphans, doubt = o.judge(ctx, stored.Node, cri.IDs(sandboxes))
		if len(sandboxes) == 0 {
			doubt = nil
		} else if view, _ := o.Store.View(); doubt != nil && view.Plan.Abrupt {
			slog.Info("The pods stay, as a power-off in place means them to: " + doubt.Error())
			doubt = nil
		}
	}
	cleared := !o.Keep && (result.Verdict == identity.Replaced || (result.Verdict == identity.Deleted && !o.OnlyReplaced))
	var jobs []job
	for _, sandbox := range sandboxes {
		// A host-network static pod may be the API server, or the way to it.
		switch protected := sandbox.Static && sandbox.HostNetwork; {
		case cleared && !protected && slices.Contains(orphans, sandbox.ID):
			jobs = append(jobs, job{Sandbox: sandbox, remove: true})
		case o.Shutdown && sandbox.Running():
			jobs = append(jobs, job{Sandbox: sandbox})
		default:
			result.Kept = append(result.Kept, sandbox)
		}
	}

	err = o.carryOut(ctx, runtime, jobs, &result)
	if err == nil && cleared && !o.DryRun {
		err = o.Store.UpdateRecord(identity.Forget)
	}
	return result, errors.Join(doubt, err)
}

// judge asks about the Node, notes what the answer says of the listed sandboxes, and returns those of
// them that no longer have a Node.
func (o Options) judge(ctx context.Context, record *state.Node, listed []string) (identity.Finding, []string, error) {
	patience := o.APIPatience
	if len(listed) == 0 {
		patience = min(patience, time.Second) // Nothing depends on the answer.
	}
	seen, err := o.look(ctx, patience)
	finding := identity.Judge(record, o.Store.Node, seen)
	if err != nil {
		finding = identity.Doubt(o.Store.Node, err)
	}
	var orphans []string
	note := func(stored *state.Node) *state.Node {
		switch {
		case stored == nil || stored.UID != record.UID: // The daemon has recorded a newer Node meanwhile.
			finding = identity.Doubt(o.Store.Node, errors.New("the recorded Node changed during the check: run this again"))
		case finding.Verdict != identity.Unknown:
			identity.Attribute(stored, o.Store.Node, seen, listed)
			if seen.Node != nil {
				stored = identity.Record(stored, seen)
			}
			orphans = identity.Orphans(stored, seen)
		}
		return stored
	}
	var saveErr error
	if o.DryRun {
		note(record)
	} else {
		saveErr = o.Store.UpdateRecord(note)
	}

	if finding.Verdict != identity.Unknown {
		slog.Info(finding.Reason, "verdict", finding.Verdict)
		return finding, orphans, saveErr
	}
	if err == nil {
		err = errors.New(finding.Reason)
	}
	return finding, nil, errors.Join(fmt.Errorf("nothing is removed without proof that Node %s was deleted: %w", o.Store.Node, err), saveErr)
}

func (o Options) look(ctx context.Context, patience time.Duration) (found kube.Lookup, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = retry.Do(ctx, retry.Backoff(400*time.Millisecond, 400*time.Millisecond), func(ctx context.Context) error {
		err := kube.Confirm(ctx, o.Cluster, func() (err error) {
			found, err = o.Cluster.Lookup(ctx, o.Store.Node)
			return err
		})
		if errors.Is(err, kube.ErrKubeconfig) { // Only kubelet would write one, and it is not running.
			return retry.Permanent(err)
		}
		return err
	})
	return found, err
}
