package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyThisProgramCarriesContainerdsClient(t *testing.T) {
	for program, carries := range map[string]assert.ComparisonAssertionFunc{".": assert.Contains, "../slipway": assert.NotContains} {
		packages, err := exec.Command("go", "list", "-deps", program).Output()
		require.NoError(t, err)
		carries(t, string(packages), "github.com/containerd/containerd/v2/")
	}
}
