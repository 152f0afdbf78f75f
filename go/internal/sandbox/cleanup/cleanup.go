// Package cleanup removes the sandboxes of a Node that is proven gone, and stops what still runs at the
// end of a shutdown.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
	"slipway/internal/sandbox/podnet"
)

// Unit runs the clean-up when kubelet starts and stops.
const Unit = "scuttle-clear-pods.service"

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
	// BundledUnit, if set, is kubelet's unit, which runs on through the clean-up because that needs it.
	BundledUnit  string
	ControlPlane bool

	Timeout time.Duration
	// APIPatience is how long to keep asking an API server that does not answer.
	APIPatience time.Duration
	// AwaitDeletion expects the Node to be deleted. It waits for finalizers, and fails without a record or with a new Node.
	AwaitDeletion bool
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
	leftUnrecorded := stored.Node == nil && doubt == nil && o.AwaitDeletion
	if stored.Node == nil && !o.Shutdown && !leftUnrecorded {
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

	var remains identity.Remains
	if stored.Node != nil {
		result.Finding, remains, doubt = o.judge(ctx, stored.Node, cri.IDs(sandboxes))
		if result.Verdict == identity.Replaced && !o.Keep {
			var err error
			if remains.Sandboxes, err = o.withoutLivePods(ctx, sandboxes, remains.Sandboxes); err != nil {
				result.Finding, doubt = identity.Doubt(o.Store.Node, err), errors.Join(doubt, err)
			}
		}
		if o.AwaitDeletion && (result.Verdict == identity.Present || result.Verdict == identity.Replaced) {
			doubt = errors.Join(doubt, fmt.Errorf("there is a Node %s again: find out what made it, and leave once more", o.Store.Node))
		}
		if len(sandboxes) == 0 {
			doubt = nil
		} else if view, _ := o.Store.View(); doubt != nil && view.Plan.Abrupt {
			slog.Info("The pods stay, as a power-off in place means them to: " + doubt.Error())
			doubt = nil
		}
	} else if leftUnrecorded && slices.ContainsFunc(sandboxes, o.mayRemove) {
		doubt = errors.New("no Node was recorded, so nothing proves its deletion: give the kubeconfig the cluster's CA, then join and leave again")
	}
	cleared := !o.Keep && (result.Verdict == identity.Replaced || (result.Verdict == identity.Deleted && !o.OnlyReplaced))
	var jobs []job
	for _, sandbox := range sandboxes {
		switch {
		case cleared && o.mayRemove(sandbox) && slices.Contains(remains.Sandboxes, sandbox.ID):
			jobs = append(jobs, job{Sandbox: sandbox, remove: true})
		// RKE2 exits when its etcd or its API server does, and takes the runtime with it.
		case o.Shutdown && sandbox.Running() && (!isProtected(sandbox) || o.BundledUnit == ""):
			jobs = append(jobs, job{Sandbox: sandbox})
		default:
			result.Kept = append(result.Kept, sandbox)
		}
	}

	err = o.carryOut(ctx, runtime, jobs, &result)
	if err == nil && cleared && !o.DryRun {
		releaseNetwork(remains.PodCIDRs, result.Kept)
		err = o.Store.UpdateRecord(identity.Forget)
	}
	return result, errors.Join(doubt, err)
}

// isProtected is true of a host-network static pod, which may be the API server, or the way to it.
func isProtected(sandbox cri.Sandbox) bool {
	return sandbox.Static && sandbox.HostNetwork
}

// mayRemove reports whether proof of the Node's deletion would let a sandbox be removed.
func (o Options) mayRemove(sandbox cri.Sandbox) bool {
	return !o.Keep && !isProtected(sandbox)
}

// releaseNetwork fails no clean-up, which could not do better at a second try.
func releaseNetwork(podCIDRs []string, kept []cri.Sandbox) {
	agentIsGone := !slices.ContainsFunc(kept, func(sandbox cri.Sandbox) bool { return !sandbox.Static && sandbox.Running() })
	if err := podnet.Release(podCIDRs, agentIsGone); err != nil {
		slog.Warn(fmt.Sprintf("The pod network still has the former Node's range %s: %v: if pods do not start, run 'slipway reboot'",
			strings.Join(podCIDRs, " or "), err))
	}
}
