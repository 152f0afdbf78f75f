// Package agent is the daemon's side of the fleet. It publishes the node's status and conditions on its Node, and takes
// the requests that an operator's machine leaves there.
package agent

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/member"
	"slipway/internal/host/logonce"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

// lookInterval is how often the machine is looked at for what no watch tells: /run/reboot-required, a switch, or a
// request that has lapsed.
const lookInterval = 10 * time.Second

// Config is the agent's configuration.
type Config struct {
	Version string
	// Accepts are the requests that the node takes.
	Accepts []member.Word
	// LockTimeout is how long a reboot waits for its gates and its slot.
	LockTimeout  time.Duration
	DrainTimeout time.Duration
}

type agent struct {
	Config
	machine *lifecycle.Machine
	store   *state.Store
	node    *corev1.Node

	workers sync.WaitGroup
	// working is the ID of the request that a worker is carrying out, and finished tells of its end.
	working  string
	finished chan struct{}
	// dismissed is the last request that was ignored, as its text.
	dismissed string

	bootedAt time.Time
	// written is when the Node was last written, and again fires when a write is due that had to wait.
	written time.Time
	again   <-chan time.Time
	// failing says that the last write failed, so that the next waits for again.
	failing bool
	pauses  func() time.Duration
	// forbidden is the status that the credential was not allowed to write.
	forbidden string
	log       logonce.Logger
}

// Run runs until the context ends. It is told of the Node, or of nil, at each change.
func Run(ctx context.Context, config Config, machine *lifecycle.Machine, nodes <-chan *corev1.Node) {
	a := &agent{Config: config, machine: machine, store: machine.Store, finished: make(chan struct{}, 1), pauses: newPauses()}
	defer a.workers.Wait()
	changes, deploys := a.store.Watch(ctx), machine.Systems.Watch(ctx)
	look := time.NewTicker(lookInterval)
	defer look.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case a.node = <-nodes:
		case <-a.finished:
			a.working = ""
		case <-a.again:
			a.again = nil
		case <-changes:
		case <-deploys:
		case <-look.C:
		}
		if a.node != nil && ctx.Err() == nil {
			a.publish(ctx, a.follow(ctx))
		}
	}
}
