package lab

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab/csi"
)

// pluginProgram is the node's copy of the test program, which under this name is the CSI plugin.
const pluginProgram = "/var/lib/lab-csi-plugin"

// StartCSIPlugin runs the lab's CSI node plugin in a DaemonSet, and waits until kubelet has registered it. The
// attacher's work is the test's, through Attach, WaitForDetach and FinishDetach.
func (l *Lab) StartCSIPlugin(t testing.TB) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	l.Node.Install(t, Files{pluginProgram: ReadFile(t, self)})
	l.Node.Run(t, "mkdir -p "+csi.VolumesDir)
	l.Create(t, Workload{Name: "csi", HostNetwork: true, Adapt: func(pod *corev1.PodTemplateSpec) {
		plugin := &pod.Spec.Containers[0]
		plugin.Command = []string{pluginProgram, l.Node.Name}
		plugin.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		for _, mount := range []corev1.VolumeMount{
			{Name: "program", MountPath: pluginProgram},
			{Name: "volumes", MountPath: csi.VolumesDir},
			{Name: "kubelet", MountPath: csi.KubeletDir, MountPropagation: new(corev1.MountPropagationBidirectional)},
		} {
			plugin.VolumeMounts = append(plugin.VolumeMounts, mount)
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
				Name: mount.Name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: mount.MountPath}},
			})
		}
	}})
	Eventually(t, Patience, "the CSI plugin's registration", func() bool {
		node, err := l.StorageV1().CSINodes().Get(t.Context(), l.Node.Name, metav1.GetOptions{})
		return err == nil && len(node.Spec.Drivers) > 0
	})
}

// Claim makes a volume of the lab's CSI driver, and a claim of the same name that is bound to it.
func (c *Cluster) Claim(t testing.TB, name string) corev1.Volume {
	t.Helper()
	c.Kubectl(t, "create", "-f", WriteFile(t, filepath.Join(t.TempDir(), "volume.yaml"), []byte(`---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: `+name+`},
 spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: `+csi.Driver+`, volumeHandle: `+name+`}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: `+name+`},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: `+name+`}}`)))
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	}}
}

// Attach waits until the controller asks for a volume's attachment, and grants it. A finalizer then holds its detach.
func (c *Cluster) Attach(t testing.TB, volume string) {
	t.Helper()
	name := c.waitForAttachment(t, volume, false)
	c.patchAttachment(t, name, `{"metadata": {"finalizers": ["`+csi.Driver+`/attacher"]}}`)
	c.patchAttachment(t, name, `{"status": {"attached": true}}`, "status")
}

// WaitForDetach waits until the controller asks for a volume's detach.
func (c *Cluster) WaitForDetach(t testing.TB, volume string) {
	t.Helper()
	c.waitForAttachment(t, volume, true)
}

// FinishDetach lets a volume's attachment go.
func (c *Cluster) FinishDetach(t testing.TB, volume string) {
	t.Helper()
	c.patchAttachment(t, c.waitForAttachment(t, volume, true), `{"metadata": {"finalizers": null}}`)
}

func (c *Cluster) waitForAttachment(t testing.TB, volume string, deleted bool) string {
	t.Helper()
	var found storagev1.VolumeAttachment
	Eventually(t, Patience, "the attach/detach controller to act on "+volume, func() bool {
		list, err := c.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for _, found = range list.Items {
			if *found.Spec.Source.PersistentVolumeName == volume && (found.DeletionTimestamp != nil) == deleted {
				return true
			}
		}
		return false
	})
	return found.Name
}

func (c *Cluster) patchAttachment(t testing.TB, name, patch string, subresource ...string) {
	t.Helper()
	_, err := c.StorageV1().VolumeAttachments().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	require.NoError(t, err)
}
