package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab/checkout"
	"slipway/tests/lab/rendered"
)

func TestTheProgramAcceptsEveryFileOfFlagsThatWeWrite(t *testing.T) {
	hosts, err := rendered.Read()
	require.NoError(t, err)
	paths := []string{checkout.Path("packaging", "flags.json")}
	for host, files := range hosts {
		if file, has := files["etc/slipway/flags.json"]; has {
			path := filepath.Join(t.TempDir(), host+".json")
			require.NoError(t, os.WriteFile(path, []byte(file.Text), 0o644))
			paths = append(paths, path)
		}
	}
	require.Greater(t, len(paths), 1, "no rendered host has a file of flags")
	for _, path := range paths {
		out, err := exec.Command(checkout.Path("build", "slipway"), "check-settings", path).CombinedOutput()
		assert.NoError(t, err, "%s", out)
	}
}
