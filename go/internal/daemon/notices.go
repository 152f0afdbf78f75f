package daemon

import (
	"log/slog"
	"time"

	"slipway/internal/daemon/notice"
	"slipway/internal/host/boot"
	"slipway/internal/lifecycle/state"
)

// lastMoments is the time that a drain gets when a notice's own has passed. A machine that still runs
// then usually has about as long again.
const lastMoments = 25 * time.Second

// heed acts on the provider's current notice, or on there being none.
func (d *daemon) heed(current *notice.Notice) {
	if current != nil && d.cameBackFrom(current) {
		slog.Info("Ignoring the notice that this machine has already come back from: " + current.String())
		current = nil
	}
	if d.notice = current; current == nil {
		if d.cause == state.Notice {
			d.stay("the provider withdrew its notice")
		}
		return
	}
	left := current.Left()
	if left <= 0 {
		left = lastMoments
	}
	d.leave(state.Plan{
		Trigger: state.Notice, Deadline: boot.Uptime() + left, Evict: d.Drain,
		Delete: current.Ends && d.Delete != DeleteNever, NoticeID: current.ID, Ends: current.Ends,
	}, current.String())
}

// cameBackFrom recognises an event that a provider still lists after the reboot that it announced.
func (d *daemon) cameBackFrom(current *notice.Notice) bool {
	last := d.load().Departure
	return last != nil && last.BootID != d.Machine.BootID && last.NoticeID == current.ID && !last.Stayed &&
		!current.Ends && current.Left() <= 0
}
