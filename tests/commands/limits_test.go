package commands

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// Each file has a terabyte, so a program that read it to its end would never answer.
func TestAFilePastItsLimitIsRefusedUnread(t *testing.T) {
	n := newNode(t)
	dir := t.TempDir()
	huge := lab.WriteFile(t, filepath.Join(dir, "state.json"), nil)
	require.NoError(t, os.Truncate(huge, 1<<40))
	naming := func(content string) string {
		return lab.WriteFile(t, filepath.Join(t.TempDir(), "file"), []byte(content))
	}
	slipway, addons := lab.Tool(t, "slipway"), lab.Tool(t, "slipway-addons")

	for _, c := range []struct {
		code  int
		limit string
		words []string
	}{
		{1, "16 MiB", []string{slipway, "status", "--state-dir", dir}},
		{2, "4 MiB", []string{"SLIPWAY_FLAGS=" + huge, slipway, "status"}},
		{2, "4 MiB", append([]string{slipway}, n.args("drain", "--kubeconfig", huge)...)},
		{0, "4 KiB", append([]string{slipway}, n.args("drain", "--dry-run", "--webhook-file", huge)...)},
		{2, "4 MiB", []string{slipway, "prepare", "--dry-run", "--config", huge}},
		{2, "64 KiB", []string{slipway, "dns", "guard", "--nameserver=192.0.2.1", "--file", huge}},
		{2, "1 MiB", []string{slipway, "dns", "registry-auth", "--dir", t.TempDir(), "--plan", huge}},
		{1, "64 KiB", []string{slipway, "dns", "registry-auth", "--dir", t.TempDir(), "--plan",
			naming(`{"version": 1, "registries": {"r.test": [{"credentialsFile": "` + huge + `"}]}}`)}},
		{2, "32 MiB", []string{addons, "plan", huge}},
		{2, "32 MiB", []string{addons, "plan", naming("addons: [{name: a, pre: " + huge + "}]")}},
		{2, "4 MiB", []string{addons, "apply", naming("addons: []"), "--kubeconfig", huge}},
	} {
		result := lab.Run(t, "env", c.words...)
		assert.Equal(t, c.code, result.Code, "%v: %s", c.words, result.Stderr)
		assert.Contains(t, result.Stderr, " "+c.limit, "%v", c.words)
	}
}
