// Package simulation runs the real lifecycle and daemon of several nodes in virtual time, inside testing/synctest.
// The cluster, the disks and systemd are stand-ins, and a referee checks the safety rules of docs/architecture.md.
package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"slipway/internal/fleet/lock"
	"slipway/internal/host/retry"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle/state"
)

// Outage is how the API server fails.
type Outage int

// The outages.
const (
	None       Outage = iota
	Refusing          // It refuses connections.
	Silent            // Requests time out.
	Starting          // It answers 403.
	NodeWrites        // A webhook on Nodes is down.
)

var errUnreachable = errors.New("cannot reach the API server")

// World is a cluster and its machines. Make it and close it inside a synctest bubble.
type World struct {
	API *kubetest.Server
	// Tamper, if set, changes each state that a process stores. It plants the faults that the referee must catch.
	Tamper func(*state.State)

	began     time.Time
	closing   context.Context
	close     context.CancelFunc
	activity  sync.WaitGroup
	processes sync.Map // By their *kubetest.Client.
	machines  []*Machine

	// mutex guards all below, and the mutable parts of machines and processes. Nothing blocks while it is held.
	mutex  sync.Mutex
	random *rand.Rand
	outage Outage
	// flakiness is the share of requests that fail or lose their answer, and fragility that of a process's actions
	// after which it is killed or suspended.
	flakiness, fragility float64
	// disturbed is when the API server last failed anyone.
	disturbed time.Time
	requests  int
	story     []line
	breaches  []string
}

type line struct {
	at     time.Duration
	format string
	args   []any
}

// New returns an empty world.
func New(seed uint64) *World {
	w := &World{API: kubetest.New(), began: time.Now(), random: rand.New(rand.NewPCG(seed, 13))}
	w.closing, w.close = context.WithCancel(context.Background())
	w.API.Observe = w.judgeWrite
	return w
}

// Close ends all that runs.
func (w *World) Close() {
	w.close()
	for _, machine := range w.machines {
		machine.powerOff()
	}
	w.activity.Wait()
	time.Sleep(time.Hour) // The pods' last timers.
}

func (w *World) locked(do func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	do()
}

func get[T any](w *World, value *T) T {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return *value
}

func (w *World) chance(share float64) (happens bool) {
	if share > 0 {
		w.locked(func() { happens = w.random.Float64() < share })
	}
	return happens
}

func (w *World) pick(count int) (n int) {
	w.locked(func() { n = w.random.IntN(count) })
	return n
}

func (w *World) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.pick(int(limit)))
}

// later does something after a time, unless the world ends first.
func (w *World) later(delay time.Duration, do func()) {
	w.activity.Go(func() {
		if retry.Sleep(w.closing, delay) {
			do()
		}
	})
}

func (w *World) note(format string, args ...any) {
	w.locked(func() { w.noteLocked(format, args...) })
}

func (w *World) noteLocked(format string, args ...any) {
	w.story = append(w.story, line{time.Since(w.began), format, args})
}

// Story returns all that has happened, a line each.
func (w *World) Story() string {
	var text strings.Builder
	for _, line := range get(w, &w.story) {
		fmt.Fprintf(&text, "%8.3f %s\n", line.at.Seconds(), fmt.Sprintf(line.format, line.args...))
	}
	return text.String()
}

// SetOutage begins or ends an outage of the API server.
func (w *World) SetOutage(outage Outage) {
	w.locked(func() {
		w.outage, w.disturbed = outage, time.Now()
		w.noteLocked("the API server's outage is %d", outage)
	})
	w.API.Interrupt()
}

// Requests returns how many the API server has been sent.
func (w *World) Requests() int { return get(w, &w.requests) }

// Lock returns the fleet lock.
func (w *World) Lock() lock.Record { return parseLock(w.API.Data()) }

func parseLock(data map[string]string) lock.Record {
	record, err := lock.Parse(data)
	if err != nil {
		panic(err)
	}
	return record
}

// carry is the network between a process and the API server.
func (w *World) carry(ctx context.Context, p *Process, verb kubetest.Verb, send func() error) error {
	var outage Outage
	var out, back time.Duration
	var fails, loses bool
	w.locked(func() {
		outage, out, back = w.outage, time.Duration(w.random.IntN(2e7)), time.Duration(w.random.IntN(2e7))
		if !w.hasQuorum() || p.on.lacks(NoNetwork) {
			outage = Refusing
		}
		fails, loses = w.random.Float64() < w.flakiness, w.random.Float64() < w.flakiness
		if fails || loses || outage != None {
			w.disturbed = time.Now()
		}
		if verb != kubetest.Watch {
			w.requests++
		}
	})
	if !p.runs() || !retry.Sleep(ctx, out) || !p.runs() || ctx.Err() != nil {
		return errors.Join(errUnreachable, ctx.Err())
	}
	switch {
	case outage == Silent:
		retry.Sleep(ctx, 10*time.Second)
		return errors.Join(errUnreachable, ctx.Err())
	case outage == Starting:
		return kubetest.ErrStarting
	case outage == Refusing || fails || (outage == NodeWrites && (verb == kubetest.UpdateNode || verb == kubetest.UpdateStatus || verb == kubetest.DeleteNode)):
		return errUnreachable
	}
	err := send()
	if verb != kubetest.Read && verb != kubetest.Watch && err == nil {
		p.risk()
	}
	if !retry.Sleep(ctx, back) || !p.runs() || loses {
		return errors.Join(errUnreachable, ctx.Err())
	}
	return err
}
