// Package daemon is `slipway scuttle`. It turns shutdowns, signals and notices into requests and carries them out,
// and it finishes or undoes whatever an earlier boot, a crash or a command has left.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"slipway/internal/daemon/agent"
	"slipway/internal/daemon/notice"
	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

// The state is looked at upon each change, and at these intervals for what has lapsed: with a request, and without.
const (
	busyInterval = time.Second
	idleInterval = 10 * time.Second
)

// DeletePolicy says when the Node is deleted.
type DeletePolicy string

// The policies.
const (
	DeleteAlways      DeletePolicy = "true"
	DeleteNever       DeletePolicy = "false"
	DeleteTerminating DeletePolicy = "terminating"
)

// Config is the daemon's configuration.
type Config struct {
	Machine   *lifecycle.Machine
	Init      Init
	Sandboxes Sandboxes
	Agent     agent.Config
	// CheckKubeconfig says why the cluster cannot be asked, if it cannot.
	CheckKubeconfig func() error
	// CredentialNode, if set, returns the name of the Node that the credential is for, if it has one.
	CredentialNode func() string
	// SetAside moves an unreadable state file out of the way, and returns its new path.
	SetAside func() (string, error)

	Drain        bool
	Delete       DeletePolicy
	DrainTimeout time.Duration
	// PowerOffLimit, if set, is how long the hypervisor lets a power-off take.
	PowerOffLimit time.Duration
	// ShutdownOnly makes SIGTERM outside a shutdown a plain exit.
	ShutdownOnly bool
	// Notices, if set, tells the provider's current notices whenever they change.
	Notices <-chan []notice.Notice
	// Approve, if set, lets the provider begin an event before its time.
	Approve func(ctx context.Context, id string) error
}

type daemon struct {
	Config
	store *state.Store

	// shuttingDown and signalled say that the request of that kind should stand.
	shuttingDown, signalled bool
	// exitAfter is the kind of request whose end ends the daemon.
	exitAfter state.Kind
	// notices are the provider's, once noticesKnown.
	notices      []notice.Notice
	noticesKnown bool
	ignored      logonce.Logger
	// approving has the requests whose notices are approved, or being approved.
	approving map[string]bool

	// work outlasts the signal that asks us to stop.
	work     context.Context
	workers  sync.WaitGroup
	running  map[string]bool
	finished chan string

	// wake has the reconciler look again, because outstanding has changed.
	wake        chan struct{}
	outstanding string
	status      string
	// renamed has the loop look at the credential's name at once.
	renamed chan struct{}
}

// ErrRenamed is what Run returns once the credential is another Node's. The daemon must be started again.
var ErrRenamed = errors.New("the credential is for another Node")

// ErrDepartureFailed is what Run returns after a departure that failed. The log has said why.
var ErrDepartureFailed = errors.New("the departure was incomplete, and the next start repairs what it left: see 'slipway report'")

// Run runs the daemon. The end of the context is SIGTERM, upon which it may first drain the node.
func Run(signalled context.Context, config Config) error {
	work, cancel := context.WithCancel(context.WithoutCancel(signalled))
	d := &daemon{
		Config: config, store: config.Machine.Store, work: work, noticesKnown: config.Notices == nil,
		running: map[string]bool{}, finished: make(chan string), wake: make(chan struct{}, 1),
		approving: map[string]bool{}, renamed: make(chan struct{}, 1),
	}
	defer d.workers.Wait()
	defer cancel()

	d.showStatus(idleStatus)
	d.Init.Ready()
	changes := d.store.Watch(work)
	d.resume()
	d.workers.Go(func() { d.reconcile(work) })

	alive := time.NewTicker(d.Init.AliveInterval())
	defer alive.Stop()
	tick := time.NewTicker(idleInterval)
	defer tick.Stop()
	stop := signalled.Done()
	var stoppedAt time.Duration
	for interval := idleInterval; ; {
		// A signal would be lost with the process, where logind tells the next one of a shutdown.
		if name := d.otherName(); name != "" && signalled.Err() == nil && len(d.view().Standing()) == 0 {
			slog.Info("Starting again, since the credential is now that of Node " + name)
			return ErrRenamed
		}
		view := d.step()
		if done, err := d.finishedWith(view, d.exitAfter); done {
			return errors.Join(err, d.endShutdown(stoppedAt))
		}
		if next := intervalFor(view); next != interval {
			interval = next
			tick.Reset(interval)
		}
		select {
		case <-alive.C:
			d.Init.Alive()
		case <-changes:
		case <-d.renamed:
		case <-tick.C:
			if d.shuttingDown && d.exitAfter == "" { // logind sends no signal for `shutdown -c`.
				d.checkShutdown()
			}
		case <-d.Init.ShutdownChanged():
			d.checkShutdown()
		case d.notices = <-d.Notices:
			d.noticesKnown = true
		case id := <-d.finished:
			delete(d.running, id)
		case <-stop:
			stop, stoppedAt = nil, d.store.Clock()
			if leave, err := d.leaveOnSignal(); !leave {
				return err
			}
		}
	}
}

func intervalFor(view state.View) time.Duration {
	if len(view.Standing()) > 0 {
		return busyInterval
	}
	return idleInterval
}

// step makes the stored requests match the reasons to leave, and has those carried out that have steps left.
func (d *daemon) step() state.View {
	view := d.view()
	changed := d.requestForNotices(view)
	if d.requestShutdown(view) || changed || view.Untidy {
		_ = d.store.Tidy() // Every reader sees what has lapsed, stored or not.
		view = d.view()
	}
	for _, request := range view.Find(lifecycle.Resumable) {
		d.start(*request)
	}
	d.approveNotices(view)
	// A reboot that logind is delaying must not get ahead of a power-off, which needs no inhibitor gone.
	if done, _ := d.finishedWith(view, lifecycle.Shutdown); done && !view.Plan.Abrupt {
		d.Init.LetShutdownGo()
	}
	d.updateStatus(view)
	if now := fmt.Sprint(lifecycle.Outstanding(view), len(view.Requests), view.Plan.Departing); now != d.outstanding {
		d.outstanding = now
		signal(d.wake)
	}
	return view
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// view returns the state. One that cannot be read is set aside, since the node must still be protected.
func (d *daemon) view() state.View {
	view, err := d.store.View()
	if !errors.Is(err, state.ErrUnreadable) {
		return view
	}
	if aside, moveErr := d.SetAside(); moveErr == nil {
		slog.Error(fmt.Sprintf("Starting afresh, and keeping the old state file as %s: %v", aside, err))
	} else {
		slog.Error(errors.Join(err, moveErr).Error())
	}
	return view
}

func (d *daemon) start(request state.Request) {
	if d.running[request.ID] {
		return
	}
	d.running[request.ID] = true
	d.workers.Go(func() {
		d.Machine.Resume(d.work, request)
		if view, _ := d.store.View(); view.Requests[request.ID] != nil && lifecycle.Resumable(view.Requests[request.ID]) {
			retry.Sleep(d.work, 200*time.Millisecond) // It is about to be started again.
		}
		select {
		case d.finished <- request.ID:
		case <-d.work.Done():
		}
	})
}

// finishedWith reports whether the machine may go as a kind of request asks. Others that are at work, like a notice
// that deletes the Node, get the rest of its time.
func (d *daemon) finishedWith(view state.View, kind state.Kind) (bool, error) {
	request := view.StandingOf(kind)
	switch {
	case request == nil || request.Outcome == "" || d.running[request.ID]:
		return false, nil
	case request.Outcome == state.Failed:
		return true, ErrDepartureFailed
	}
	return (view.Plan.Leader == "" && len(d.running) == 0) || view.Plan.Abrupt || view.Now >= request.Deadline, nil
}

const idleStatus = "Waiting for a shutdown"

// updateStatus sets the unit's status line, unless a request is setting it.
func (d *daemon) updateStatus(view state.View) {
	ours := view.Find(func(r *state.Request) bool { return !r.Over && r.Forced })
	switch {
	case len(d.running) > 0 || slices.ContainsFunc(view.Standing(), func(r *state.Request) bool { return r.Asked != "" && !r.Lasting }):
		d.status = ""
	case len(ours) == 0:
		d.showStatus(idleStatus)
	case slices.ContainsFunc(ours, func(r *state.Request) bool { return r.Outcome == state.Failed }):
		d.showStatus("The departure failed: see 'slipway report'")
	default:
		d.showStatus("Ready for the machine to go")
	}
}

func (d *daemon) showStatus(line string) {
	if line != d.status {
		d.status = line
		d.Machine.Host.Status(line)
	}
}

func (d *daemon) withdraw(why string, match func(*state.Request) bool) {
	if err := d.Machine.Withdraw(why, match); err != nil {
		slog.Error(err.Error())
	}
}
