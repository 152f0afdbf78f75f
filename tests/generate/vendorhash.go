package main

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/nix-community/go-nix/pkg/nar"

	"slipway/tests/lab/checkout"
)

// vendorHashes handles each module's vendor-hash file: the NAR hash of what `go mod vendor` writes,
// which is what buildGoModule compares its vendorHash with.
func vendorHashes(check bool) error {
	for _, module := range []string{"go", "tests"} {
		hash, err := vendorHash(checkout.Path(module))
		if err != nil {
			return err
		}
		if err := keep(check, module+"/vendor-hash", hash, "vendor-hashes"); err != nil {
			return err
		}
	}
	return nil
}

func vendorHash(module string) (string, error) {
	scratch, err := os.MkdirTemp("", "vendor")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	vendor := filepath.Join(scratch, "vendor")
	if out, err := exec.Command("go", "mod", "vendor", "-C", module, "-o", vendor).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go mod vendor: %w: %s", err, out)
	}
	hash := sha256.New()
	if err := nar.DumpPath(hash, vendor); err != nil {
		return "", err
	}
	return "sha256-" + base64.StdEncoding.EncodeToString(hash.Sum(nil)) + "\n", nil
}
