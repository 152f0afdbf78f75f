package internal

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers are from the bottom up. A package imports only those of the lines above its own.
var layers = []string{
	"host/atomicfile host/logonce host/printable host/retry host/systemd host/textfile host/volatile cli/colour cli/duration hardware/cpulist sandbox/cri sandbox/podnet",
	"host/boot host/bootentry host/shell",
	"fleet/reboot",
	"daemon/notice dns/resolvconf doctor/carrier hardware/kernelargs images kube lifecycle/state registry/auth addons/source",
	"dns/guard hardware kube/kubetest lifecycle/cordon lifecycle/drain lifecycle/notify sandbox/identity addons/manifest addons/spec",
	"fleet/lock sandbox/cleanup addons/chart addons/cluster",
	"fleet/member addons/write",
	"fleet/gate fleet/surge lifecycle/report",
	"daemon/metrics fleet/desk lifecycle addons/lease addons/plan addons/ready addons/webhook",
	"daemon/agent addons/release",
	"daemon doctor addons/inventory",
	"simulation addons/apply addons/diff",
	"cli",
	"command addons/command fleet/command images/command",
}

func layerOf(name string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return slices.Contains(strings.Fields(layer), name) })
}

func TestImportsPointOneWay(t *testing.T) {
	listed, err := exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./...").Output()
	require.NoError(t, err)
	require.Contains(t, string(listed), "slipway/internal/command ")
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], "slipway/internal/")
		assert.NotEqual(t, -1, layerOf(name), "give %s a place in layers", name)
		for _, path := range paths[1:] {
			if imported, ours := strings.CutPrefix(path, "slipway/internal/"); ours {
				assert.Less(t, layerOf(imported), layerOf(name), "%s imports %s", name, imported)
			}
		}
	}
}
