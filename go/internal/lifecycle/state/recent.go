package state

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// detachMemory is how long a volume is remembered once the Node no longer lists it.
const detachMemory = 30 * time.Minute

// Recent is what one departure learns for the next. Its times are uptimes in the boot BootID.
type Recent struct {
	BootID string `json:"bootID"`
	// Excluded is when the Node was taken out of load balancers.
	Excluded time.Duration `json:"excluded,omitempty"`
	// Volumes are those that the Node lists, with 0, and those that it has lately ceased to, with the time of that.
	// Their detach may be under way, and kubelet's credential can ask about it only by name.
	Volumes      map[string]time.Duration `json:"volumes,omitempty"`
	Postponement *Postponement            `json:"postponement,omitempty"`
	Setback      *Setback                 `json:"setback,omitempty"`
	// Held is why the last reboot got past no gate or slot in its time.
	Held string `json:"held,omitempty"`
	// Returned says that the slot is no longer held for an earlier boot's reboot.
	Returned bool `json:"returned,omitempty"`
}

// Postponement is a reboot's wait for work on the node.
type Postponement struct {
	// Since is the first time that the work was found, Seen the last, and Until when the wait ends regardless.
	Since   time.Duration `json:"since"`
	Seen    time.Duration `json:"seen"`
	Until   time.Duration `json:"until"`
	Waiting []Wait        `json:"waiting"`
}

// Began returns since when work has postponed a reboot. That is now if there is no postponement, or only one that has
// had no try for a long time. That time outlasts a weekly window.
func (p *Postponement) Began(now, limit time.Duration) time.Duration {
	const gap = 8 * 24 * time.Hour
	if p == nil || now-p.Seen >= max(gap, limit) {
		return now
	}
	return p.Since
}

// Setback is a reboot that backed out once it had begun to evict.
type Setback struct {
	Error    string    `json:"error"`
	Blockers []Blocker `json:"blockers,omitempty"`
	// Volumes are those that were not released, although their pods had gone.
	Volumes []string `json:"volumes,omitempty"`
	// Tries counts such reboots in a row, and FullTries those of them that evicted whatever they could.
	Tries     int `json:"tries"`
	FullTries int `json:"fullTries"`
	// Retry is when an unattended reboot may try again, and FullRetry when it may evict more than the blockers again.
	Retry     time.Duration `json:"retry"`
	FullRetry time.Duration `json:"fullRetry"`
}

// Blocker is a pod that held up a drain.
type Blocker struct {
	Pod   string    `json:"pod"` // namespace/name
	Owner types.UID `json:"owner,omitempty"`
	// Cause is the same for all pods that one thing holds: their budget, or else their owner.
	Cause string `json:"cause"`
	// Terminating says that it was evicted, and slow to go. Foreseen says that a dry run had been refused too.
	Terminating bool `json:"terminating,omitempty"`
	Foreseen    bool `json:"foreseen,omitempty"`
	// HasVolume says that it had a volume that another pod may serve.
	HasVolume bool `json:"hasVolume,omitempty"`
}

// Lately returns what is known from this boot.
func (v View) Lately() Recent {
	if v.Recent == nil || v.Recent.BootID != v.BootID {
		return Recent{BootID: v.BootID}
	}
	return *v.Recent
}

func (s *Store) changeRecent(transition func(*Recent, time.Duration)) error {
	return s.change(func(v View) {
		v.Recent = new(v.Lately())
		transition(v.Recent, v.Now)
	})
}

// Exclude comes before the Node is taken out of load balancers.
func (s *Store) Exclude() error {
	return s.changeRecent(func(r *Recent, now time.Duration) { r.Excluded = now })
}

// SeeVolumes is told the volumes that the Node lists. It returns those, and the ones that it listed lately.
func (s *Store) SeeVolumes(listed []string) (known []string, err error) {
	update := func(before map[string]time.Duration, now time.Duration) map[string]time.Duration {
		after := map[string]time.Duration{}
		for name, ceased := range before {
			if ceased == 0 {
				after[name] = now
			} else if now-ceased < detachMemory {
				after[name] = ceased
			}
		}
		for _, name := range listed {
			after[name] = 0
		}
		return after
	}
	v, err := s.View()
	volumes := update(v.Lately().Volumes, v.Now)
	if err == nil && !maps.Equal(volumes, v.Lately().Volumes) {
		err = s.changeRecent(func(r *Recent, now time.Duration) { r.Volumes = update(r.Volumes, now) })
	}
	return slices.Sorted(maps.Keys(volumes)), err
}

// SetPostponement stores a reboot's wait for work, or with nil that it has ended.
func (s *Store) SetPostponement(postponement *Postponement) error {
	if v, err := s.View(); err != nil || v.Lately().Postponement == postponement {
		return err
	}
	return s.changeRecent(func(r *Recent, _ time.Duration) { r.Postponement = postponement })
}

// SetSetback stores a reboot's failure, or with nil that it no longer counts.
func (s *Store) SetSetback(setback *Setback) error {
	if v, err := s.View(); err != nil || v.Lately().Setback == setback {
		return err
	}
	return s.changeRecent(func(r *Recent, _ time.Duration) { r.Setback = setback })
}

// SetHeld stores why a reboot never got to its departure, or with nothing that this no longer counts.
func (s *Store) SetHeld(why string) error {
	if v, err := s.View(); err != nil || v.Lately().Held == why {
		return err
	}
	return s.changeRecent(func(r *Recent, _ time.Duration) { r.Held = why })
}
