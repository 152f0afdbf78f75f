package drain

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

const (
	csiPrefix = "kubernetes.io/csi/"
	// detachInterval is how often one VolumeAttachment is asked for, since kubelet's credential can watch none.
	detachInterval = 150 * time.Millisecond
)

// attachments follows the node's volumes to the end of their detach. The Node ceases to list one as that begins.
type attachments struct {
	client   kube.Cluster
	remember func(listed []string) []string
	// known are the volumes that may be attached, once seen is set, and detached those found not to be.
	known    []string
	seen     bool
	detached map[string]bool
	// awaited is one that is still detaching, and asked is when we last asked about it.
	awaited string
	asked   time.Duration
}

// attachmentName is the name that the attach/detach controller gives a CSI volume's VolumeAttachment.
func attachmentName(volume, node string) string {
	driver, handle, _ := strings.Cut(strings.TrimPrefix(volume, csiPrefix), "^")
	return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(handle+driver+node)))
}

// see takes in the Node, which may be nil.
func (a *attachments) see(node *corev1.Node) {
	listed := Listed(node)
	for _, volume := range listed {
		delete(a.detached, volume)
	}
	if !a.seen || slices.ContainsFunc(listed, func(volume string) bool { return !slices.Contains(a.known, volume) }) {
		a.known, a.seen = slices.Concat(a.known, a.remember(listed)), true
		slices.Sort(a.known)
		a.known = slices.Compact(a.known)
	}
}

// moved reports whether the awaited volume's attachment has gone, so that another look at all is worthwhile.
func (a *attachments) moved(ctx context.Context, now time.Duration) bool {
	if a.awaited == "" || now < a.asked+detachInterval {
		return false
	}
	a.asked = now
	_, err := a.client.Attachment(ctx, attachmentName(a.awaited, a.client.NodeName()))
	return kube.IsGone(err)
}

// detaching returns the known volumes, but for some, that still have an attachment.
func (a *attachments) detaching(ctx context.Context, except []string) (waits []state.Wait, err error) {
	volumes := slices.DeleteFunc(slices.Clone(a.known), func(volume string) bool {
		return a.detached[volume] || !strings.HasPrefix(volume, csiPrefix) || slices.Contains(except, volume)
	})
	if len(volumes) == 0 {
		return nil, nil
	}
	// One that is starting refuses the attachments that it has not read yet, just as those that are gone.
	if !a.client.Serving(ctx) {
		return nil, errors.New("it is not ready, so it cannot tell whether the volumes are detached")
	}
	found := make([]*storagev1.VolumeAttachment, len(volumes))
	var requests errgroup.Group
	requests.SetLimit(maxInFlight)
	for i, volume := range volumes {
		requests.Go(func() error {
			attachment, err := a.client.Attachment(ctx, attachmentName(volume, a.client.NodeName()))
			if err == nil {
				found[i] = attachment
			} else if !kube.IsGone(err) {
				return err
			}
			return nil
		})
	}
	if err := requests.Wait(); err != nil {
		return nil, err
	}
	for i, volume := range volumes {
		if a.detached[volume] = found[i] == nil; a.detached[volume] {
			continue
		}
		reason := "still detaching, by the VolumeAttachment " + found[i].Name
		if failure := found[i].Status.DetachError; failure != nil {
			reason += ", which fails: " + failure.Message
		}
		a.awaited = volume
		waits = append(waits, state.Wait{Kind: "volume", Name: volume, Reason: reason})
	}
	return waits, nil
}
