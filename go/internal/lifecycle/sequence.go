// Package lifecycle is the one sequence by which a node leaves and returns. This file has every way of both.
//
// A command or the daemon stores a request, and takes that request's steps and no others. Where several stand,
// the plan says whose turn it is. Every step can be repeated. Before a step changes anything, the request stores
// a debt, and once the request is over, whoever finds the debt takes the steps of the return.
package lifecycle

import (
	"context"

	"slipway/internal/lifecycle/state"
)

// The kinds of request.
const (
	Shutdown    state.Kind = "shutdown"    // A shutdown or reboot, which logind or systemd has begun.
	Signal      state.Kind = "signal"      // SIGTERM or SIGINT to a daemon that drains on them.
	Notice      state.Kind = "notice"      // A provider's warning that it will take the machine.
	Advice      state.Kind = "advice"      // A provider's guess that it may.
	Drain       state.Kind = "drain"       // `slipway drain`
	Reboot      state.Kind = "reboot"      // `slipway reboot`, and `slipway-fleet roll`
	Leave       state.Kind = "leave"       // `slipway leave`
	PowerOff    state.Kind = "power-off"   // `slipway power-off`
	Down        state.Kind = "down"        // `slipway-fleet down`, which then asks for a PowerOff.
	Maintenance state.Kind = "maintenance" // `slipway lock take`
	Rejoin      state.Kind = "join"        // `slipway join`, which has only the debt of the leave that it undoes.
)

// leaving has the ways of leaving.
var leaving = map[state.Kind]sequence{
	Shutdown: {
		Traits: state.Traits{Trigger: state.Shutdown, Forced: true, Lasting: true},
		steps:  []step{trySlot, hooksBeforeCordon, cordonNode, awaitBalancers, evictPods, hooksAfterDrain, confirmEmpty, deleteNode},
	},
	Signal: {
		Traits: state.Traits{Trigger: state.Signal, Forced: true, Lasting: true},
		steps:  []step{hooksBeforeCordon, cordonNode, awaitBalancers, evictPods, hooksAfterDrain, confirmEmpty, deleteNode},
	},
	Notice: {
		Traits: state.Traits{Trigger: state.Notice, Forced: true, Lasting: true}, outlastsAPI: true,
		steps: []step{hooksBeforeCordon, cordonNode, awaitBalancers, evictPods, hooksAfterDrain, confirmEmpty, deleteNode},
	},
	Advice: {
		Traits: state.Traits{Trigger: state.Notice, Lasting: true}, outlastsAPI: true, movesAll: true,
		steps: []step{hooksBeforeCordon, cordonNode, awaitBalancers, evictPods, hooksAfterDrain, confirmEmpty},
	},
	Drain: {
		Traits: state.Traits{Trigger: state.Drain, Held: true}, movesAll: true,
		steps: []step{hooksBeforeCordon, cordonNode, awaitBalancers, evictPods, hooksAfterDrain, confirmEmpty},
	},
	Reboot: {
		Traits: state.Traits{Trigger: state.Reboot}, endsInBoot: true, backsOff: true,
		steps: []step{
			yieldToWork, backOff, awaitGates, announce, awaitSlot, recheckGates, yieldToWork,
			hooksBeforeCordon, cordonNode, awaitBalancers, evictPods, hooksAfterDrain, retract, confirmEmpty,
			renewSlot, confirmSpare, rebootMachine,
		},
	},
	Leave: {
		Traits: state.Traits{Trigger: state.Leave, Held: true, ForGood: true}, movesAll: true,
		steps: []step{
			requireQuorum,
			hooksBeforeCordon, cordonNode, awaitBalancers, evictPods, hooksAfterDrain, confirmEmpty, deleteNode, stopKubelet,
		},
	},
	PowerOff: {
		Traits: state.Traits{Trigger: state.Shutdown, Forced: true, Abrupt: true},
		steps:  []step{powerOffMachine},
	},
	Down: {
		Traits: state.Traits{Trigger: state.Down, Lasting: true}, movesAll: true,
		steps: []step{hooksBeforeCordon, cordonNode},
	},
	Maintenance: {
		steps: []step{awaitSlot, keepSlot},
	},
}

// returning undoes the steps, in reverse, once their requests are over: after the boot, a call-off or a crash.
// Each waits for those before it, and does nothing where nothing is owed or a standing request still needs it.
var returning = []func(*settlement, context.Context) error{
	(*settlement).leaveLine,
	deleteNode.undo,
	(*settlement).awaitReady,
	hooksAfterDrain.undo,
	(*settlement).passUncordonChecks,
	(*settlement).awaitOthers,
	cordonNode.undo,
	hooksBeforeCordon.undo,
	awaitSlot.undo,
	announce.undo,
}

// afterBoot is what `slipway lock return` waits for, before it gives back the slot of an earlier boot.
var afterBoot = []func(*slotReturn, context.Context) error{
	(*slotReturn).awaitReady,
	(*slotReturn).awaitUncordon,
	(*slotReturn).awaitUndoneHooks,
	(*slotReturn).passHealthChecks,
	(*slotReturn).release,
}

// The steps.
var (
	yieldToWork = step{name: "work", stage: queueing, run: (*run).yieldToWork}
	backOff     = step{name: "back-off", stage: queueing, run: (*run).backOff}

	awaitGates    = step{name: "gates", stage: queueing, run: (*run).awaitGates}
	recheckGates  = step{name: "gates", stage: queueing, run: (*run).recheckGates}
	requireQuorum = step{name: "quorum", stage: queueing, run: (*run).requireQuorum}

	announce = step{ // By this the node's own daemon frees the slot of a desk that is killed before the cordon.
		name: "announce", stage: queueing, only: (*run).elsewhere,
		run: (*run).announce, owes: []state.Debt{state.OwesAnnouncement}, undo: (*settlement).retract,
	}
	retract = step{name: "retract", stage: working, only: (*run).elsewhere, run: (*run).retract}

	awaitSlot = step{
		name: "slot", stage: queueing,
		run: (*run).awaitSlot, owes: slotDebts, undo: (*settlement).releaseSlot,
	}
	renewSlot = step{ // The slot is lost if the Node is deleted in mid-drain, or boots under a desk's.
		name: "slot", stage: working, only: (*run).staysUp,
		run: (*run).renewSlot, owes: slotDebts,
	}
	trySlot = step{
		name: "slot", stage: opening, phase: state.Locking, only: (*run).takesTurns,
		run: (*run).trySlot, owes: slotDebts, undo: (*settlement).releaseSlot,
	}
	hooksBeforeCordon = step{
		name: BeforeCordon, stage: working, phase: state.Hooking, only: hasHooks(BeforeCordon),
		run: runHooks(BeforeCordon), undo: undoHooks(BeforeCordon),
	}
	cordonNode = step{
		name: "cordon", stage: working, phase: state.Cordoning, only: (*run).evicts,
		run: (*run).cordon, owes: []state.Debt{state.OwesCordon}, undo: (*settlement).uncordon,
	}
	awaitBalancers = step{
		name: "delay", stage: working, phase: state.Delaying, only: (*run).delays,
		run: (*run).awaitBalancers,
	}
	evictPods = step{ // It waits for their volumes too. The pods' owners undo it.
		name: "evict", stage: working, phase: state.Evicting, only: (*run).evicts,
		run: (*run).evict,
	}
	hooksAfterDrain = step{
		name: AfterDrain, stage: working, phase: state.Hooking, only: hasHooks(AfterDrain),
		run: runHooks(AfterDrain), undo: undoHooks(AfterDrain),
	}
	confirmEmpty = step{
		name: "confirm", stage: working, only: (*run).needsConfirming,
		run: (*run).confirmEmpty,
	}
	confirmSpare = step{name: "spare", stage: working, only: func(r *run) bool { return r.controlPlane }, run: (*run).confirmSpare}
	deleteNode   = step{ // It stores its debt itself, once the Node is found empty.
		name: "delete", stage: working, phase: state.Deleting, only: (*run).deletes,
		run: (*run).delete, undo: (*settlement).restoreNode,
	}
	rebootMachine   = step{name: "reboot", stage: acting, run: (*run).reboot}
	powerOffMachine = step{name: "power-off", stage: acting, run: (*run).powerOff}
	stopKubelet     = step{name: "stop", stage: acting, run: (*run).stopKubelet}
	keepSlot        = step{name: "keep", stage: acting, run: (*run).keepSlot}

	slotDebts = []state.Debt{state.OwesPlace, state.OwesSlot}
)

// sequence is one way of leaving.
type sequence struct {
	state.Traits
	steps []step
	// outlastsAPI says that it has nothing better to do with its time than to wait for a silent API server.
	outlastsAPI bool
	// endsInBoot says that it stands on after its command, until the machine has gone down.
	endsInBoot bool
	// movesAll says that it is meant to empty the node, so that no pod stops in place.
	movesAll bool
	// backsOff says that a failure is remembered, so that the next try costs less.
	backsOff bool
}

// step is one thing that a request does.
type step struct {
	name  string
	stage stage
	// phase is its name in the report's timeline.
	phase state.Phase
	// only, if set, says whether the settings ask for it.
	only func(*run) bool
	run  func(*run, context.Context) error
	owes []state.Debt
	undo func(*settlement, context.Context) error
}

// stage says how a step gets on with other requests.
type stage int

const (
	queueing stage = iota // Before the departure, beside any other.
	opening               // In the departure, beside any other.
	working               // On the Node, one request at a time. A request that loses its turn starts these over.
	acting                // After the departure has its outcome.
)
