package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// heldVolumes are those of the pods that stay, which will never be released.
type heldVolumes struct {
	names []string
	// unnamed counts those that are not CSI volumes, whose names on the Node we cannot work out.
	unnamed int
}

// Listed returns the names of the volumes that a Node, which may be nil, has mounted or attached.
func Listed(node *corev1.Node) (names []string) {
	if node == nil {
		return nil
	}
	for _, name := range node.Status.VolumesInUse {
		names = append(names, string(name))
	}
	for _, volume := range node.Status.VolumesAttached {
		names = append(names, string(volume.Name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func volumesOf(ctx context.Context, client kube.Cluster, pods []*corev1.Pod) (heldVolumes, error) {
	var held heldVolumes
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			claim := pod.Name + "-" + volume.Name
			switch {
			case volume.ISCSI != nil || volume.FC != nil:
				held.unnamed++
				continue
			case volume.PersistentVolumeClaim != nil:
				claim = volume.PersistentVolumeClaim.ClaimName
			case volume.Ephemeral == nil:
				continue
			}
			bound, err := client.ClaimedVolume(ctx, pod.Namespace, claim)
			switch {
			case kube.IsGone(err): // A claim that does not exist holds nothing.
			case err != nil:
				return held, err
			case bound == nil || bound.Spec.NFS != nil || bound.Spec.HostPath != nil || bound.Spec.Local != nil:
			case bound.Spec.CSI != nil:
				held.names = append(held.names, csiPrefix+bound.Spec.CSI.Driver+"^"+bound.Spec.CSI.VolumeHandle)
			default:
				held.unnamed++
			}
		}
	}
	return held, nil
}

// unreleased returns the Node's volumes that no staying pod accounts for.
func (held heldVolumes) unreleased(node *corev1.Node) []state.Wait {
	var waits []state.Wait
	for _, name := range Listed(node) {
		if slices.Contains(held.names, name) {
			continue
		}
		reason := "still attached"
		if slices.Contains(node.Status.VolumesInUse, corev1.UniqueVolumeName(name)) {
			reason = "still mounted"
		}
		waits = append(waits, state.Wait{Kind: "volume", Name: name, Reason: reason})
	}
	if len(waits) <= held.unnamed {
		return nil
	}
	return waits
}

// Occupants returns the pods and volumes that a drain would wait for, without changing anything. Its last two
// arguments are as Options.Volumes, and the pods that the drain has left.
func Occupants(
	ctx context.Context, client kube.Cluster, node *corev1.Node, rules Rules, volumes func([]string) []string, stays func(*corev1.Pod) bool,
) ([]state.Wait, error) {
	a := attachments{client: client, remember: volumes, detached: map[string]bool{}}
	return a.occupants(ctx, node, rules, stays)
}

// VolumeRemedy is for a volume that its pod has left behind.
const VolumeRemedy = "see kubelet's and the CSI driver's logs, or run 'systemctl reboot', which goes ahead at its deadline or upon 'slipway hurry'"

// LeftBehind returns the volumes that are not released although no pod here has them: of those that the Node
// lists, and of some that it once did.
func LeftBehind(ctx context.Context, client kube.Cluster, former []string) ([]state.Wait, error) {
	found, err := client.Lookup(ctx, client.NodeName())
	if err != nil || len(former)+len(Listed(found.Node)) == 0 {
		return nil, err
	}
	known := func(listed []string) []string { return slices.Concat(listed, former) }
	return Occupants(ctx, client, found.Node, Rules{}, known, func(*corev1.Pod) bool { return true })
}

func (a *attachments) occupants(ctx context.Context, node *corev1.Node, rules Rules, stays func(*corev1.Pod) bool) ([]state.Wait, error) {
	a.see(node)
	a.awaited = ""
	pods, err := a.client.Pods(ctx)
	if err != nil {
		return nil, err
	}
	var waits []state.Wait
	var staying []*corev1.Pod
	for i := range pods {
		switch pod := &pods[i]; {
		case rules.Describe(pod).Stays != "" || stays(pod):
			staying = append(staying, pod)
		case !over(pod):
			waits = append(waits, state.Wait{Kind: "pod", Name: nameOf(pod), Reason: "still on the node"})
		}
	}
	if len(waits) > 0 || len(a.known) == 0 {
		return waits, nil
	}
	held, err := volumesOf(ctx, a.client, staying)
	if waits = held.unreleased(node); len(waits) > 0 || err != nil {
		return waits, err
	}
	return a.detaching(ctx, slices.Concat(held.names, Listed(node)))
}
