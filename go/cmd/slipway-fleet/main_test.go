package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Compiling for macOS takes minutes. These are the packages that have been seen to, so do that before you add one:
//
//	GOOS=darwin GOARCH=arm64 go build ./cmd/slipway-fleet
func TestItCarriesOnlyWhatCompilesForMacOS(t *testing.T) {
	const portable = "cli cli/colour cli/duration fleet/command fleet/desk fleet/gate fleet/lock fleet/member fleet/reboot fleet/surge " +
		"host/atomicfile host/boot host/bootentry host/logonce host/printable host/retry host/systemd host/textfile kube lifecycle/cordon lifecycle/state"
	list := exec.Command("go", "list", "-deps", ".")
	list.Env = append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0")
	packages, err := list.Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "slipway/internal/fleet/desk")
	for path := range strings.FieldsSeq(string(packages)) {
		if name, ours := strings.CutPrefix(path, "slipway/internal/"); ours {
			assert.Contains(t, strings.Fields(portable), name)
		}
	}
}
