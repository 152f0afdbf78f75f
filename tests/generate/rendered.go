package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"slipway/tests/lab/checkout"
)

// storePath matches a store path's hash, name and version. Another nixpkgs changes the first and last.
var storePath = regexp.MustCompile(`/nix/store/[a-z0-9]{32}-([\w+.-]+?)(-\d[\w+.-]*)?([^\w+.-]|$)`)

func normalise(text string) string {
	return storePath.ReplaceAllString(text, "/nix/store/hash-$1$3")
}

// rendered handles tests/rendered and the option reference, from a real evaluation.
func rendered(check bool, hosts string) error {
	want, err := evaluate(cmp.Or(hosts, ".*"))
	if err != nil {
		return err
	}
	if hosts == "" {
		digest, err := checkout.SourceDigest()
		if err != nil {
			return err
		}
		want[checkout.DigestFile] = checkout.File{Text: digest}
		if err := optionReference(check); err != nil {
			return err
		}
	}
	root := checkout.Path("tests", "rendered")
	if check {
		return compare(root, want)
	}
	if hosts == "" {
		if err := os.RemoveAll(root); err != nil {
			return err
		}
	}
	for name, file := range want {
		if err := write(filepath.Join(root, name), file); err != nil {
			return err
		}
	}
	return nil
}

func nix(into any, args ...string) error {
	cmd := exec.Command("nix-instantiate", append([]string{"--eval", "--strict", "--json", "--readonly-mode"}, args...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("evaluating (this needs Nix 2.18 or newer, and NIXPKGS=<a checkout> when offline): %w", err)
	}
	return json.Unmarshal(out, into)
}

func evaluate(hosts string) (map[string]checkout.File, error) {
	var byHost map[string]map[string]checkout.File
	if err := nix(&byHost, "--argstr", "hosts", hosts, checkout.Path("tests", "nix", "render")); err != nil {
		return nil, err
	}
	all := map[string]checkout.File{}
	for host, files := range byHost {
		for path, file := range files {
			all[filepath.Join(host, normalise(path))] = checkout.File{Text: normalise(file.Text), Link: file.Link}
		}
	}
	return all, nil
}

func compare(root string, want map[string]checkout.File) error {
	have, err := checkout.ReadTree(root)
	if err != nil {
		return err
	}
	var stale []error
	names := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(have))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if want[name] != have[name] {
			stale = append(stale, fmt.Errorf("tests/rendered/%s is not what Nix evaluates to: run `make render`", name))
		}
	}
	return errors.Join(stale...)
}

func write(path string, file checkout.File) error {
	if err := errors.Join(os.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	if file.Link != "" {
		return os.Symlink(file.Link, path)
	}
	return os.WriteFile(path, []byte(file.Text), 0o644)
}
