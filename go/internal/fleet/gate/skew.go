package gate

import (
	"context"
	"fmt"

	"slipway/internal/fleet/reboot"
)

// Skew holds a worker whose next kubelet would be of a newer minor version than the API server, which Kubernetes forbids.
type Skew struct{ Kubelet string }

// Name implements Gate.
func (Skew) Name() string { return "version" }

// Check implements Gate.
func (s Skew) Check(ctx context.Context, fleet *Fleet) error {
	if order, known := reboot.CompareMinor(s.Kubelet, fleet.Self.Kubelet); s.Kubelet == "" || (known && order <= 0) {
		return nil
	}
	server, err := fleet.Cluster.Version(ctx)
	if err != nil {
		return fmt.Errorf("the API server does not tell its version at present: %w", err)
	}
	return CheckSkew(s.Kubelet, server)
}

// CheckSkew refuses a kubelet that is newer than an API server.
func CheckSkew(kubelet, server string) error {
	if order, _ := reboot.CompareMinor(kubelet, server); order > 0 {
		return fmt.Errorf("its next kubelet, %s, is newer than the API server, %s: upgrade the control planes first", kubelet, server)
	}
	return nil
}
