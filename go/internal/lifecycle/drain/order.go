package drain

import (
	"slices"
	"time"
)

const (
	// stopMargin is what kubelet needs, beyond a grace period, to report a pod gone.
	stopMargin = 3 * time.Second
	// stallPatience is how long critical pods wait for ordinary ones that are all blocked, and may be waiting for them.
	stallPatience = 3 * time.Second
	// leastStorageGrace is the least of its grace period that storage keeps, however long its users take.
	leastStorageGrace = 10 * time.Second
)

// Why a pod is not asked for yet.
const (
	afterBlockers = "it goes after the pods that may block the drain"
	afterOrdinary = "critical, so it goes after the other pods"
	afterVolumes  = "it goes last, after the other pods and their volumes"
)

// lastCall is the latest uptime at which a pod can be told to go and still get its grace period. No grace period
// takes more than half of the drain's time from a budget or a tier.
func (d *drain) lastCall(p *pod) time.Duration {
	if d.Hurry {
		return 0
	}
	return d.Deadline - min(p.grace()+stopMargin, (d.Deadline-d.Began)/2)
}

// ahead is what the pods of the earlier tiers are doing.
type ahead struct {
	// turn is the first tier that still has pods.
	turn Tier
	// stalled says that no ordinary pod has moved for a while.
	stalled bool
	// users says that a volume may still be in use, and waitingUsers that an ordinary pod with one is not even evicted.
	users, waitingUsers bool
}

func (d *drain) lookAhead(now time.Duration) ahead {
	a := ahead{turn: Storage, users: len(d.attachments.known) > 0 && !d.Hurry} // A volume outlasts its pod.
	for _, p := range d.pending {
		a.turn = min(a.turn, p.tier)
		if p.tier == Ordinary && !p.blocked() {
			d.moved = now
		}
		if p.tier < Storage && usesStorage(p.object) {
			a.users = a.users || !p.overdue(now)
			a.waitingUsers = a.waitingUsers || (p.tier == Ordinary && p.Evicted == 0)
		}
	}
	a.stalled = now >= d.moved+stallPatience
	return a
}

// hold says why a pod must wait for its tier, if it must.
func (d *drain) hold(p *pod, a ahead, now time.Duration) string {
	due := now >= d.lastCall(p)
	switch {
	case p.tier == Ordinary || (p.tier == Critical && a.turn == Critical):
		return ""
	case p.tier == Critical:
		// One without a volume of its own may be storage that we do not know.
		harmless := !a.waitingUsers || usesStorage(p.object)
		if (due && d.Force) || (harmless && (due || a.stalled)) {
			return ""
		}
		return afterOrdinary
	case d.released:
		return ""
	case due && d.Force && (!a.users || now >= d.Deadline-min(p.grace(), leastStorageGrace)-stopMargin):
		return ""
	}
	return afterVolumes
}

// stayingUser returns the first pod, by name, that stays and has a volume, if there is one.
func (d *drain) stayingUser() string {
	var names []string
	for _, p := range d.pods {
		if p.Stays != "" && p.tier != Storage && usesStorage(p.object) {
			names = append(names, p.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

func servesReason(user string) string {
	return "it may serve a volume of pod " + user + ", which stays"
}

// stayRemedy is for storage whose budget refuses while a pod with a volume stays. Longhorn's does so for ever.
func stayRemedy(user string) string {
	return "if it is waiting for the volume of pod " + user + ", which stays, let it stay too, with scuttle.neverEvict or --never-evict"
}
