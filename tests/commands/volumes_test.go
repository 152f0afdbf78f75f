package commands

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

// claim gives a pod a CSI volume, whose name on the Node it returns.
func (n *node) claim(name string) (podOption, string) {
	n.t.Helper()
	handle := n.name + "-" + name
	n.Kubectl(n.t, "create", "-f", lab.WriteFile(n.t, n.t.TempDir()+"/volume.yaml", []byte(`---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: `+handle+`},
 spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: lab, volumeHandle: `+handle+`},
        claimRef: {namespace: `+n.name+`, name: `+name+`}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: `+n.name+`, name: `+name+`},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: `+handle+`}}`)))
	return volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}), "kubernetes.io/csi/lab^" + handle
}

// kubernetes/kubernetes#115148
func TestDrainWaitsForVolumesButNotForThoseOfPodsThatStay(t *testing.T) {
	n := newNode(t)
	agentClaim, agentVolume := n.claim("agent")
	dbClaim, dbVolume := n.claim("db")
	n.pod("agent", ofDaemonSet, agentClaim)
	n.pod("db", dbClaim)
	n.patch(`{"status": {"volumesInUse": ["`+agentVolume+`", "`+dbVolume+`"], "volumesAttached": [{"name": "`+dbVolume+`", "devicePath": ""}]}}`, "status")

	drain := n.start("drain")
	n.untilStatusSays(dbVolume + ": still mounted")
	n.patch(`{"status": {"volumesInUse": ["`+agentVolume+`"]}}`, "status")
	n.untilStatusSays(dbVolume + ": still attached")
	assert.Equal(t, "volumes", n.json("status")["phase"])
	n.patch(`{"status": {"volumesAttached": null}}`, "status")
	assert.Zero(t, drain.Wait(t))
}

func TestSelectorsMakeStorageOutliveItsUsers(t *testing.T) {
	n := newNode(t)
	dbClaim, dbVolume := n.claim("db")
	n.pod("db", dbClaim, critical)
	n.pod("osd")
	n.pod("manager")
	n.patch(`{"status": {"volumesInUse": ["`+dbVolume+`"]}}`, "status")

	drain := n.start("drain", "--evict-last", n.name+":app in (osd, mon)", "--never-evict", "app=manager", "--never-evict", "elsewhere:")
	n.untilStatusSays(dbVolume + ": still mounted")
	assert.Equal(t, []string{"manager", "osd"}, n.pods())
	n.patch(`{"status": {"volumesInUse": null}}`, "status")
	assert.Zero(t, drain.Wait(t))
	assert.Equal(t, []string{"manager"}, n.pods())
}

// useAttachDetach hands the Node's volumes to the real attach/detach controller.
func (n *node) useAttachDetach() {
	n.patch(`{"metadata": {"annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}}}`)
}

func (n *node) attachments() []storagev1.VolumeAttachment {
	list, err := n.StorageV1().VolumeAttachments().List(n.t.Context(), metav1.ListOptions{})
	require.NoError(n.t, err)
	return slices.DeleteFunc(list.Items, func(a storagev1.VolumeAttachment) bool { return a.Spec.NodeName != n.name })
}

func (n *node) patchAttachment(name, patch string, subresource ...string) {
	_, err := n.StorageV1().VolumeAttachments().Patch(n.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	assert.NoError(n.t, err)
}

// attach does the CSI attacher's work for each volume that the controller asks for. Its finalizer holds the detach.
func (n *node) attach(name string) {
	n.patchAttachment(name, `{"metadata": {"finalizers": ["lab/attacher"]}}`)
	n.patchAttachment(name, `{"status": {"attached": true}}`, "status")
}

func (n *node) finishDetach(name string) {
	n.patchAttachment(name, `{"metadata": {"finalizers": null}}`)
}

// podWithAttachedVolume returns the name of the VolumeAttachment.
func (n *node) podWithAttachedVolume(name string) string {
	n.useAttachDetach()
	claim, _ := n.claim(name)
	n.pod(name, claim)
	n.until("the controller to attach", func() bool { return len(n.attachments()) == 1 })
	attachment := n.attachments()[0].Name
	n.attach(attachment)
	n.until("the Node to list the volume", func() bool { return len(n.object().Status.VolumesAttached) == 1 })
	return attachment
}

func (n *node) untilTheDetachBegins() {
	n.until("the detach to begin", func() bool {
		return n.attachments()[0].DeletionTimestamp != nil && len(n.object().Status.VolumesAttached) == 0
	})
}

// kubernetes-sigs/vsphere-csi-driver#359
func TestStorageAndTheNodeOutliveADetachEvenAcrossACrash(t *testing.T) {
	n := newNode(t)
	attachment := n.podWithAttachedVolume("db")
	n.pod("osd", app("rook-ceph-osd"))
	daemon := n.daemon()
	daemon.Signal(syscall.SIGTERM)
	n.untilTheDetachBegins()
	n.untilStatusSays("still detaching, by the VolumeAttachment " + attachment)

	daemon.Kill()
	n.patchAttachment(attachment, `{"status": {"detachError": {"message": "the disk is busy"}}}`, "status")
	daemon = n.start("scuttle")
	n.untilStatusSays("which fails: the disk is busy")
	assert.Equal(t, []string{"osd"}, n.pods())
	assert.NotNil(t, n.object())

	n.finishDetach(attachment)
	assert.Zero(t, daemon.Wait(t))
	assert.Empty(t, n.pods())
	assert.Nil(t, n.object())
}

func TestADetachThatBeganBeforeTheDrainIsWaitedFor(t *testing.T) {
	n := newNode(t)
	attachment := n.podWithAttachedVolume("db")
	n.daemon("--shutdown-only")
	n.until("the daemon to see the volume", func() bool { return strings.Contains(lab.ReadFile(t, n.statePath()).Text, "csi/lab^") })
	n.release("db")
	n.untilTheDetachBegins()

	drain := n.start("drain")
	n.untilStatusSays("still detaching")
	n.finishDetach(attachment)
	assert.Zero(t, drain.Wait(t))
}

func instanceManager(pod *corev1.Pod) { pod.Labels["longhorn.io/component"] = "instance-manager" }

// longhorn/longhorn#1286
func TestLonghornDrainsWithoutSelectors(t *testing.T) {
	n := newNode(t)
	claim, name := n.claim("ingress")
	n.pod("ingress", claim, critical)
	n.blockedPod("engine", instanceManager)
	n.patch(`{"status": {"volumesInUse": ["`+name+`"]}}`, "status")

	drain := n.start("drain")
	n.untilStatusSays(name + ": still mounted")
	n.openBudget("engine")
	assert.Equal(t, []string{"engine"}, n.pods())
	n.patch(`{"status": {"volumesInUse": null}}`, "status")
	assert.Zero(t, drain.Wait(t))
	assert.Empty(t, n.pods())
}

func TestStorageNeverGoesBeforeAUserThatStays(t *testing.T) {
	for name, c := range map[string]struct {
		user func(*node, podOption)
		code int
	}{
		"one that a budget holds":  {func(n *node, claim podOption) { n.blockedPod("user", claim) }, 1},
		"one of a DaemonSet":       {func(n *node, claim podOption) { n.pod("user", claim, ofDaemonSet) }, 0},
		"one that is slow to stop": {func(n *node, claim podOption) { n.pod("user", claim, lingers) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			claim, _ := n.claim("user")
			c.user(n, claim)
			n.pod("osd", app("rook-ceph-osd"), critical)
			n.pod("engine", instanceManager)
			n.expect(c.code, "drain", "--timeout="+[]string{"1m", "5s"}[c.code])
			assert.Subset(t, n.pods(), []string{"engine", "osd"})
		})
	}
}

func TestAVolumeWithoutAPodIsToldOfAndFailsOnlyOneDrain(t *testing.T) {
	n := ownFleet(t, 1)[0]
	attachment := n.podWithAttachedVolume("db")
	assert.NotContains(t, n.expect(0, "drain", "--dry-run"), "which no pod here has")
	assert.Regexp(t, "still detaching.* run 'systemctl reboot'", n.tick(1, "--drain-timeout=8s"))

	n.pod("web")
	before := n.object()
	assert.Contains(t, n.expect(1, "reboot", "--reboot-command=true"), "would again wait for volume")
	n.requireUntouched(before)

	n.finishDetach(attachment)
	n.patch(`{"status": {"volumesInUse": ["kubernetes.io/csi/lab^lost"]}}`, "status")
	assert.Contains(t, n.expect(0, "drain", "--dry-run"), "lab^lost (still mounted), which no pod here has")
	n.patch(`{"status": {"volumesInUse": null}}`, "status")
	n.expect(0, "reboot", "--reboot-command=true")
}
