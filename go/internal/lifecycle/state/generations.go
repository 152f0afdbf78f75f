package state

import (
	"slices"

	"slipway/internal/fleet/reboot"
)

const keptRejections = 8

// RollbackStep is the step whose problem says why a node that is not healthy is not rolled back.
const RollbackStep = "rollback"

// Generations is what a rollback must know of the machine's systems.
type Generations struct {
	// Healthy is the last system in which the node booted and was healthy.
	Healthy reboot.System `json:"healthy,omitzero"`
	// ControlPlane says that it was one then, for a system that cannot reach the API server to ask.
	ControlPlane bool        `json:"controlPlane,omitempty"`
	Rejected     []Rejection `json:"rejected,omitempty"`
}

// Rejection is a system that the node has given up on.
type Rejection struct {
	Path string `json:"path"`
	// For is the path of the system that it went back to.
	For string `json:"for"`
	Why string `json:"why"`
	// BootID is the boot that gave up on it, unless the boot loader did.
	BootID string `json:"bootID,omitempty"`
	// Announced says that the fleet was paused for it, and Superseded that an operator has answered it.
	Announced  bool `json:"announced,omitempty"`
	Superseded bool `json:"superseded,omitempty"`
}

// Rejection returns that of a system, or nil.
func (g Generations) Rejection(system reboot.System) *Rejection {
	if i := slices.IndexFunc(g.Rejected, func(r Rejection) bool { return r.Path == system.Path }); i >= 0 {
		return &g.Rejected[i]
	}
	return nil
}

// Unmended returns the rejection that the node has acted on, and that no deploy of another system has answered, or nil.
func (g Generations) Unmended(booted, next reboot.System) *Rejection {
	if g.Rejection(booted) != nil {
		return nil
	}
	if last := len(g.Rejected) - 1; last >= 0 && g.Rejected[last].For == next.Path && !g.Rejected[last].Superseded {
		return &g.Rejected[last]
	}
	return g.Rejection(next)
}

func (s *Store) changeGenerations(transition func(*Generations)) error {
	return s.change(func(v View) {
		v.Generations.Rejected = slices.Clone(v.Generations.Rejected)
		transition(&v.Generations)
	})
}

// SetHealthy stores a system that has proven itself, even if it was rejected once.
func (s *Store) SetHealthy(system reboot.System, controlPlane bool) error {
	return s.changeGenerations(func(g *Generations) {
		g.Healthy, g.ControlPlane = system, controlPlane
		g.Rejected = slices.DeleteFunc(g.Rejected, func(r Rejection) bool { return r.Path == system.Path })
		for i := range g.Rejected {
			g.Rejected[i].Superseded = g.Rejected[i].Superseded || g.Rejected[i].For != system.Path
		}
	})
}

// Reject stores a rejection, unless its system has one. That takes the place of the last reboot's goal, which a mended
// system with the same kernel would share.
func (s *Store) Reject(rejection Rejection) error {
	return s.change(func(v View) {
		if g := &v.Generations; g.Rejection(reboot.System{Path: rejection.Path}) == nil {
			g.Rejected = append(slices.Clone(g.Rejected[max(len(g.Rejected)+1-keptRejections, 0):]), rejection)
		}
		if v.Departure != nil {
			v.Departure.Goal = ""
		}
	})
}

// Reverted records that an operator means the node to stay on the system that it went back to.
func (s *Store) Reverted() error {
	return s.changeGenerations(func(g *Generations) {
		for i := range g.Rejected {
			g.Rejected[i].Superseded = true
		}
	})
}

// Announced records that the fleet knows of every rejection.
func (s *Store) Announced() error {
	return s.changeGenerations(func(g *Generations) {
		for i := range g.Rejected {
			g.Rejected[i].Announced = true
		}
	})
}

// ForgetRejections lets every system be tried again.
func (s *Store) ForgetRejections() error {
	return s.changeGenerations(func(g *Generations) { g.Rejected = nil })
}
