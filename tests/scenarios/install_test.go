package scenarios

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

// The archive comes from a clone, so this tests what is committed.
func TestFleetInstallsFromTheArchiveWithoutNixOS(t *testing.T) {
	clone, root := t.TempDir(), t.TempDir()
	lab.MustRun(t, "git", "clone", "--quiet", "file://"+checkout.Path(), clone)
	lab.MustRun(t, "make", "-C", clone, "dist", "install", "ARCHES=amd64", "PROGRAMS=slipway", "DESTDIR="+root)
	archives, err := filepath.Glob(clone + "/build/dist/*.tar.gz")
	require.NoError(t, err)
	require.Len(t, archives, 1)

	l := lab.Join(t, "plain")
	l.Node.Install(t, lab.Files{
		"/root/" + filepath.Base(archives[0]): lab.ReadFile(t, archives[0]),
		"/root/SHA256SUMS":                    lab.ReadFile(t, clone+"/build/dist/SHA256SUMS"),
		"/root/cloned":                        lab.ReadFile(t, root+"/usr/local/bin/slipway"),
		"/etc/slipway/flags.json":             {Text: `{"kubeconfig": "/etc/slipway/kubeconfig", "delete": true}`},
	})
	l.Deploy(t, web, agent)
	advice := l.Node.Run(t, "rm /usr/bin/slipway && sha256sum --check --quiet SHA256SUMS && tar -xzf *.tar.gz && slipway-*/install")
	_, commands, _ := strings.Cut(strings.TrimSuffix(advice, " && slipway doctor"), "then run:")
	l.Node.Run(t, "set -e"+commands)
	waitForRecord(t, l)
	requireHealthy(t, l)

	l.Node.Reboot(t, "systemctl reboot")
	requireCleanDeparture(t, l.Node.Journal(t, -1))
	waitForSchedulable(t, l)
	assert.Contains(t, l.Node.Run(t, "/root/cloned drain"), "Node worker-1 is drained")
	assert.True(t, l.WaitForReady(t).Spec.Unschedulable)
}
