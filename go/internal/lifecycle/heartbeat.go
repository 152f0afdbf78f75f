package lifecycle

import (
	"sync"
	"time"

	"slipway/internal/lifecycle/state"
)

// heartbeat shows that an owner runs.
type heartbeat struct {
	owner string
	close func()
}

// beat makes an owner. If it lapses, it stays silent for good after a silence as long as the lease, since others
// may have undone its work by then.
func (m *Machine) beat(lapses bool) heartbeat {
	owner, last := newID(), m.now()
	release := m.Store.Own(owner, last)
	stop := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		ticker := time.NewTicker(state.Heartbeat)
		defer ticker.Stop()
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
			}
			if now := m.now(); !lapses || now-last <= state.Lease-state.Heartbeat {
				last = now
				m.Store.Beat(owner, now)
			}
		}
	})
	return heartbeat{owner, func() {
		close(stop)
		beating.Wait()
		release()
	}}
}
