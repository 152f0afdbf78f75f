package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"slipway/internal/host/retry"
)

// kubeletStartup is how long a starting kubelet gets to write its kubeconfig, or to register, before the
// lack of either earns a warning.
const kubeletStartup = 2 * time.Minute

// awaitKubeconfig waits for a usable kubeconfig, and reports whether there is one.
func (r *reconciler) awaitKubeconfig(ctx context.Context) bool {
	stored, _ := r.store.Load() // The daemon's loop deals with one that cannot be read.
	// A unit passes --shutdown-only. On a first boot it starts before TLS bootstrap has ended.
	firstBoot, start := r.ShutdownOnly && stored.Node == nil, time.Now()
	err := retry.Do(ctx, retry.Backoff(time.Second, time.Second), func(context.Context) error {
		err := r.CheckKubeconfig()
		if firstBoot && errors.Is(err, fs.ErrNotExist) && time.Since(start) <= kubeletStartup {
			r.log.Info("Waiting for kubelet's credential, which does not exist yet")
		} else if err != nil {
			r.log.Warn("Waiting for a usable kubeconfig: " + err.Error())
		}
		return err
	})
	if r.otherName() != "" {
		signal(r.renamed)
	}
	return err == nil
}

// otherName returns the name in the credential, if that is not the one that the daemon began with. k3s writes its
// credential only after the daemon's first start, and may add an ID of its own to the name.
func (d *daemon) otherName() string {
	if d.CredentialNode == nil {
		return ""
	}
	if name := d.CredentialNode(); name != d.store.Node {
		return name
	}
	return ""
}

// awaitsRegistration reports whether the Node is missing only because kubelet has just started, as at the
// first boot after a deletion. If so, the reconciler looks again when that no longer explains it.
func (r *reconciler) awaitsRegistration(ctx context.Context) bool {
	if r.sawNode || r.Machine.KubeletUnit == "" {
		return false
	}
	started, active := r.Init.ActiveSince(ctx, r.Machine.KubeletUnit)
	left := kubeletStartup - time.Since(started)
	if !active || left <= 0 {
		return false
	}
	if r.registrationDue == nil {
		slog.Info("Waiting for kubelet to register Node " + r.store.Node)
	}
	r.registrationDue = time.After(left)
	return true
}
