package doctor

import (
	"context"

	"slipway/internal/host/volatile"
	"slipway/internal/lifecycle/state"
)

func (e *exam) checkState(context.Context) {
	const remedy = "keep it on a disk that outlasts the boot, as services.slipway.persistentStorage does"
	const cost = "a boot forgets 'slipway leave', the undo of hooks, the system to roll back to, and the proof that the Node was deleted"
	stored, _ := state.At(e.StateDir).Load() // The credential's check reports one that cannot be read.
	switch {
	case volatile.Is(e.StateDir):
		e.warn(remedy, "%s is in memory or on an overlay, so %s", e.StateDir, cost)
	case stored.Node != nil && stored.Node.LostIn != "" && stored.Node.LostIn == e.BootID:
		e.warn(remedy, "%s was empty at this boot. If it always is, %s", e.StateDir, cost)
	}
}
