package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab/checkout"
)

func TestRenderedFilesComeFromTheCurrentSources(t *testing.T) {
	digest, err := checkout.SourceDigest()
	require.NoError(t, err)
	stored, err := os.ReadFile(checkout.Path("tests", "rendered", checkout.DigestFile))
	require.NoError(t, err)
	require.Equal(t, digest, string(stored), "tests/rendered is stale: run `make render`")
}

func TestVendorHashesAreCurrent(t *testing.T) {
	if _, err := os.Stat(checkout.Path("tests", "vendor")); err == nil {
		t.Skip("Nix has vendored the modules, and has compared them with these hashes itself")
	}
	require.NoError(t, vendorHashes(true))
}

func TestStorePathsLoseTheirHashAndVersion(t *testing.T) {
	const store = "/nix/store/0123456789abcdfghijklmnpqrsvwxyz-"
	require.Equal(t,
		"/nix/store/hash-util-linux/bin:/nix/store/hash-e2fsprogs/sbin /nix/store/hash-config-checked.toml",
		normalise(store+"util-linux-2.41.1-bin/bin:"+store+"e2fsprogs-1.47.3/sbin "+store+"config-checked.toml"))
}

func TestReferencesAreCurrent(t *testing.T) {
	require.NoError(t, reference(true))
}
