package drain

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/lifecycle/state"
)

// First has a drain begin with the pods that are expected to block it, so that a failure costs the others nothing.
type First struct {
	Blockers []state.Blocker
	// Patience is how long the others wait for them. Some blockers yield only once the others have gone.
	Patience time.Duration
	// GiveUpOn are causes. If one of them still holds a pod after that time, the drain ends instead.
	GiveUpOn []string
}

// Includes reports whether a blocker is a pod, or another of its owner's.
func Includes(blocker state.Blocker, pod *corev1.Pod) bool {
	return blocker.Pod == nameOf(pod) || (blocker.Owner != "" && blocker.Owner == ownerOf(pod))
}

func asBlocker(pod *corev1.Pod, budget string) state.Blocker {
	owner := ownerOf(pod)
	return state.Blocker{Pod: nameOf(pod), Owner: owner, Cause: cmp.Or(budget, string(owner), nameOf(pod)), HasVolume: usesStorage(pod)}
}

// Decisive returns those blockers of a drain of which any one is enough to fail the next. A pod that was refused
// says more than one that was slow. One without a volume may be storage that only waited for a refused one with a volume.
func Decisive(blockers []state.Blocker) []state.Blocker {
	for _, saysLess := range []func(state.Blocker) bool{
		func(b state.Blocker) bool { return b.Terminating || !b.HasVolume },
		func(b state.Blocker) bool { return b.Terminating },
	} {
		if decisive := slices.DeleteFunc(slices.Clone(blockers), saysLess); len(decisive) > 0 {
			return decisive
		}
	}
	return blockers
}

// blockers returns the pods that hold up the drain by themselves, and not for their tier.
func (d *drain) blockers() (blockers []state.Blocker) {
	for _, p := range d.pending {
		switch {
		case p.Gone != 0:
		case p.Evicted != 0:
			blocker := asBlocker(p.object, "")
			blocker.Terminating = true
			blockers = append(blockers, blocker)
		case p.blocked() && p.held == "":
			blockers = append(blockers, asBlocker(p.object, p.budget))
		}
	}
	return blockers
}

// isFirst reports whether the others wait for a pod.
func (d *drain) isFirst(p *pod) bool {
	return slices.ContainsFunc(d.First.Blockers, func(blocker state.Blocker) bool {
		return Includes(blocker, p.object) && (blocker.Terminating || (p.Evicted == 0 && !p.cleared))
	})
}

// endFirst lets the others go once they have waited enough, or reports that the drain is known to fail.
func (d *drain) endFirst(now time.Duration) (giveUp bool) {
	if len(d.First.Blockers) == 0 || !d.listed() {
		return false
	}
	if slices.ContainsFunc(d.pending, d.isFirst) {
		if now < d.Began+d.First.Patience && !d.Hurry {
			return false
		}
		if slices.ContainsFunc(d.blockers(), func(blocker state.Blocker) bool { return slices.Contains(d.First.GiveUpOn, blocker.Cause) }) {
			return true
		}
	}
	d.First = First{}
	for _, p := range d.pending {
		p.cleared = false
	}
	return false
}
