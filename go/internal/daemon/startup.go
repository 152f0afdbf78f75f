package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"slipway/internal/host/pause"
	"slipway/internal/host/systemd"
)

// kubeletStartup is how long a starting kubelet gets to write its kubeconfig, or to register, before the
// lack of either earns a warning.
const kubeletStartup = 2 * time.Minute

// connect waits for a usable kubeconfig, and reports whether there is one.
func (k *keeper) connect(ctx context.Context) bool {
	// A unit passes --shutdown-only. On a first boot it starts before TLS bootstrap has ended.
	firstBoot := k.ShutdownOnly && k.load().Node == nil
	for start, announced := time.Now(), false; ; {
		var err error
		switch k.client, err = k.Machine.Connect(); {
		case err == nil:
			return true
		case !firstBoot || !errors.Is(err, fs.ErrNotExist) || time.Since(start) > kubeletStartup:
			k.warn("Waiting for a usable kubeconfig: " + err.Error())
		case !announced:
			slog.Info("Waiting for kubelet's credential, which does not exist yet")
			announced = true
		}
		if !pause.For(ctx, time.Second) {
			return false
		}
	}
}

// awaitsRegistration reports whether the Node is missing only because kubelet has just started, as at the
// first boot after a deletion. If so, the keeper looks again when that no longer explains it.
func (k *keeper) awaitsRegistration(ctx context.Context) bool {
	if k.sawNode || k.KubeletUnit == "" || !systemd.Running() {
		return false
	}
	unit, err := systemd.ReadUnit(ctx, k.KubeletUnit)
	left := kubeletStartup - time.Since(unit.Moment("InactiveExitTimestamp"))
	if err != nil || !unit.Active() || left <= 0 {
		return false
	}
	if k.registrationDue == nil {
		slog.Info("Waiting for kubelet to register Node " + k.client.Name)
	}
	k.registrationDue = time.After(left)
	return true
}
