package desk

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/lock"
)

var outOfService = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}

// CheckDead refuses a node whose kubelet still speaks, since its pods may still be writing to their volumes.
func (f *Fleet) CheckDead(name string) error {
	switch m, exists := f.Members[name]; {
	case !exists && f.Lock.Holder(name) == nil:
		return RefusalError{fmt.Errorf("the cluster has no Node %s: see 'slipway-fleet status'", name)}
	case exists && m.Ready != corev1.ConditionUnknown:
		return RefusalError{fmt.Errorf("the kubelet of Node %s still reports: power the machine off, and wait a minute", name)}
	}
	return nil
}

// SetOutOfService has the cluster delete a dead node's pods and detach their volumes, and frees its slot. It reports
// whether there was one.
func SetOutOfService(ctx context.Context, cluster Cluster, name string) (freed bool, err error) {
	fleet, err := Read(ctx, cluster) // The operator may have taken a while to confirm.
	if err == nil {
		err = fleet.CheckDead(name)
	}
	if err == nil {
		err = setTaint(ctx, cluster, []string{name}, outOfService, true)
	}
	if err != nil || fleet.Lock.Holder(name) == nil {
		return false, err
	}
	return lock.Release(ctx, cluster, name)
}

// SetInService undoes SetOutOfService.
func SetInService(ctx context.Context, cluster Cluster, name string) error {
	return setTaint(ctx, cluster, []string{name}, outOfService, false)
}
