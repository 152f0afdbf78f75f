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

	"slipway/internal/host/boot"
	"slipway/internal/host/pause"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
)

// Options say what a clean-up may do.
type Options struct {
	Node    string
	BootID  string
	Store   *state.Store
	Connect func() (*kube.Client, error)
	Socket  string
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
	o.note(func(d *state.Departure) { d.Enter(state.Clearing, boot.Uptime()) })
	result, err := o.run(ctx)
	o.note(func(d *state.Departure) {
		if d.Enter("", boot.Uptime()); err != nil && d.Phase() == state.Clearing {
			d.Steps[len(d.Steps)-1].Error = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
	})
	return result, err
}

// note adds a shutdown's clean-up to the timeline of its departure. The clean-up reports a store that fails.
func (o Options) note(change func(*state.Departure)) {
	if o.Shutdown && !o.DryRun {
		_, _ = o.Store.Update(func(s *state.State) {
			if d := s.Current(o.BootID); d != nil && d.Trigger == state.Shutdown && d.Outcome != "" {
				change(d)
			}
		})
	}
}

func (o Options) run(ctx context.Context) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	result := Result{DryRun: o.DryRun, Removed: []cri.Sandbox{}, Stopped: []cri.Sandbox{}, Kept: []cri.Sandbox{}, Survivors: []Survivor{}}

	stored, doubt := o.Store.Load()
	if result.Finding = identity.Judge(nil, o.Node, kube.Sighting{}); doubt != nil {
		result.Finding = identity.Doubt(o.Node, doubt)
	}
	if stored.Node == nil && !o.Shutdown {
		return result, doubt
	}

	runtime, err := cri.Open(o.Socket)
	if err != nil {
		return result, err
	}
	defer runtime.Close()
	asked := time.Now()
	sandboxes, err := runtime.List(ctx)
	if err == nil {
		err = runtime.Inspect(ctx, sandboxes)
	}
	if err != nil {
		err = o.explainSilence(ctx, err, asked)
		result.Finding = identity.Doubt(o.Node, err)
		return result, err
	}

	var orphans []string
	if stored.Node != nil {
		result.Finding, orphans, doubt = o.judge(ctx, stored.Node, cri.IDs(sandboxes))
		if len(sandboxes) == 0 {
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
		_, err = o.Store.Update(func(s *state.State) { identity.Forget(s.Node) })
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
	finding := identity.Judge(record, o.Node, seen)
	if err != nil {
		finding = identity.Doubt(o.Node, err)
	}
	var orphans []string
	note := func(s *state.State) {
		switch {
		case s.Node == nil || s.Node.UID != record.UID: // The daemon has recorded a newer Node meanwhile.
			finding = identity.Doubt(o.Node, errors.New("the recorded Node changed during the check: run this again"))
		case finding.Verdict != identity.Unknown:
			identity.Attribute(s.Node, o.Node, seen, listed)
			if seen.Node != nil {
				identity.Record(s, seen)
			}
			orphans = identity.Orphans(s.Node, seen)
		}
	}
	var saveErr error
	if o.DryRun {
		note(&state.State{Node: record})
	} else {
		_, saveErr = o.Store.Update(note)
	}

	if finding.Verdict != identity.Unknown {
		slog.Info(finding.Reason, "verdict", finding.Verdict)
		return finding, orphans, saveErr
	}
	if err == nil {
		err = errors.New(finding.Reason)
	}
	return finding, nil, errors.Join(fmt.Errorf("nothing is removed without proof that Node %s was deleted: %w", o.Node, err), saveErr)
}

func (o Options) look(ctx context.Context, patience time.Duration) (kube.Sighting, error) {
	client, err := o.Connect()
	if err != nil {
		return kube.Sighting{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		seen, err := client.Look(ctx)
		if err == nil || kube.IsRefusal(err) {
			return seen, err
		}
		if !pause.For(ctx, 400*time.Millisecond) {
			return seen, err
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < 100*time.Millisecond {
			return seen, err // Its cause says more than a last attempt's timeout would.
		}
	}
}
