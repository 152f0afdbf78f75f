package scenarios

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

func TestNotice(t *testing.T) {
	l := lab.New(t)
	metadata := lab.StartMetadata(t, lab.ControlPlaneAddress+":1338")
	l.Boot(t, "cloud", lab.GuestOptions{})
	before := l.WaitForReady(t)
	// A hurried drain waits no longer than the grace period, and an emulated kubelet is slow to report.
	web := lab.Workload{Name: "web", Replicas: 2, Grace: 180}
	l.Deploy(t, web, agent)
	l.Budget(t, "web", 2)
	blocked := func(t *testing.T) { l.Node.Until(t, "slipway status | grep 'blocked by the disruption budget'") }

	t.Run("withdrawn", func(t *testing.T) {
		running := sandboxes(t, l, "")
		metadata.Set(lab.AWSMaintenance, lab.MaintenanceNotice("system-reboot", "active", 14*time.Minute))
		blocked(t)
		assert.Contains(t, l.Node.Run(t, "journalctl --boot --output=cat SLIPWAY_EVENT=Cordoned"), "Cordoned Node worker-1")
		assert.Contains(t, l.Node.Run(t, "busybox wget -qO- http://127.0.0.1:9753/metrics"), "slipway_inhibitor_held 1")
		metadata.Set(lab.AWSMaintenance, "[]")
		assert.Equal(t, before.UID, waitForSchedulable(t, l).UID)
		assert.ElementsMatch(t, running, sandboxes(t, l, "--state ready"))
	})

	t.Run("cut off by a power loss", func(t *testing.T) {
		// The kernel's own write-back, after half a minute, would hide a missing sync on a slow machine.
		l.Node.Run(t, "echo 0 > /proc/sys/vm/dirty_writeback_centisecs")
		// The import syncs the whole file system, so it comes before the departure, whose state must reach the disk by itself.
		image := lab.Image(t, "localhost/late:1", lab.Files{"late": {Text: "whole"}})
		l.Node.Install(t, lab.Files{"/run/late.tar": {Text: string(image)}})
		l.Node.Run(t, "slipway-images import localhost/late:1=/run/late.tar")
		metadata.Set(lab.AWSMaintenance, lab.MaintenanceNotice("system-reboot", "active", 14*time.Minute))
		blocked(t)

		// The machine stays off until the notice is gone, or its next boot would begin another departure.
		l.Node.Begin(t, "poweroff --force --force --no-sync")
		l.Node.WaitForPowerOff(t)
		metadata.Set(lab.AWSMaintenance, "[]")
		l.Node.PowerOn(t)
		assert.Equal(t, "whole", l.Node.Run(t, "cat /var/lib/containerd/*.overlayfs/snapshots/*/fs/late"), "the imported image's file")
		assert.Regexp(t, `Cut off after \S+, in the phase evict`, l.Node.Run(t, "slipway report"))
		assert.Equal(t, before.UID, waitForSchedulable(t, l).UID)
	})

	t.Run("to power-off", func(t *testing.T) {
		l.WaitForWorkloads(t, web, agent)
		metadata.Set(lab.AWSSpot, lab.SpotNotice("terminate", 10*time.Minute))
		blocked(t)
		l.Node.Run(t, "slipway hurry")
		l.Node.Until(t, "systemctl show --property=StatusText scuttle | grep -E 'Ready for the machine to go|failed'")
		_, err := l.CoreV1().Nodes().Get(t.Context(), lab.NodeName, metav1.GetOptions{})
		require.True(t, apierrors.IsNotFound(err), l.Node.Run(t, "slipway report"))

		l.Node.Begin(t, "systemctl poweroff")
		l.Node.WaitForPowerOff(t)
		metadata.Handle(lab.AWSSpot, nil)
		l.Node.PowerOn(t)
		l.Node.Journal(t, -1).RequireOrder(t, `is leaving .*AWS will terminate this spot instance`, `slipway: Deleted pod default/web-\S+ with its grace period`,
			`pod: web-\S+ finished with the network up`, `slipway: Deleted Node worker-1`, `systemd: Stopped kubelet\.service`,
			`slipway: Node worker-1 was deleted`, `slipway: All pod sandboxes removed`, networkStopped)
		assert.Contains(t, l.Node.Run(t, "slipway report"), "Forced")
	})
}
