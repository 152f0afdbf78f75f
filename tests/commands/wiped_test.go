package commands

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func TestLosingTheStateAndTheNodeAtEachBootCausesNoLoop(t *testing.T) {
	n := ownFleet(t, 1)[0]
	root := t.TempDir()
	setArguments := func(system, arguments string) {
		lab.WriteFile(t, filepath.Join(root, "run", system, "kernel-params"), []byte(arguments))
	}
	setArguments("booted-system", "quiet")
	setArguments("current-system", "iommu=pt")
	timer := n.rebootFlags("--if-needed", "--root", root, "--delete=true")
	boot := func() {
		n.nextBoot()
		require.NoError(t, os.RemoveAll(n.stateDir))
		n.delete()
		n.register()
		n.expect(0, "lock return", "--root", root)
		require.False(t, n.holdsSlot())
	}

	n.expect(0, "reboot", timer...)
	assert.True(t, n.rebooted())
	n.pod("web")
	for range 2 {
		boot()
		assert.Contains(t, n.expect(1, "reboot", timer...), "the last reboot did not bring it")
		assert.False(t, n.rebooted())
		assert.False(t, n.holdsSlot())
		assert.Empty(t, n.line())
		assert.Equal(t, []string{"web"}, n.pods())
	}

	setArguments("current-system", "iommu=on")
	n.expect(0, "reboot", timer...)
	assert.True(t, n.rebooted(), "another system gets a try of its own")
	setArguments("booted-system", "iommu=on")
	boot()
	assert.NotContains(t, n.lock().Data, "attempts")
}

func TestAStateInMemoryIsWarnedOf(t *testing.T) {
	n := newNode(t)
	n.useSmallDisk()
	assert.Contains(t, n.run("doctor").Stdout, "warning state: "+n.stateDir+" is in memory")
	assert.Contains(t, n.expect(0, "leave"), "joins again at its next boot")
}
