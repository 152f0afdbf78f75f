package hardware

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// gatePatience is well within the 90 s that systemd gives kubelet's unit to start.
const gatePatience = 30 * time.Second

// Gate runs before each start of kubelet, and returns an error if kubelet must not start. It never
// holds back a kubelet that has run in this boot: its pods would be evicted.
func Gate(ctx context.Context, options Options) error {
	config, configErr := Load(options.ConfigPath)
	r, err := liveRun(config, options.StateDir)
	if err != nil {
		return err
	}
	return r.gate(ctx, configErr)
}

func (r *run) gate(ctx context.Context, configErr error) error {
	waiting, cancel := context.WithTimeout(ctx, gatePatience)
	defer cancel()
	unlock, err := lock(waiting, r.stateDir)
	defer unlock()
	r.recordErr = err

	problem := r.look(ctx).of(Invalid, Refused, Missing, Change).err()
	if configErr != nil {
		problem = configErr
	}
	if problem != nil {
		if !r.inService() {
			return fmt.Errorf("kubelet is held back, for the reason in `systemctl status slipway-prepare`: %w", problem)
		}
		slog.Warn(fmt.Sprintf("kubelet restarts although the hardware is not as declared: %v", problem))
	}
	r.record.Kubelet = &kubeletStart{Boot: r.boot, Capacity: r.capacity()}
	if err := r.save(); err != nil {
		slog.Warn(fmt.Sprintf("kubelet's start is not recorded: %v", err))
	}
	return nil
}
