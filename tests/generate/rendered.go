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
	"strings"

	"slipway/tests/lab/checkout"
	"slipway/tests/lab/rendered"
)

// storePath matches a store path's hash, name and version. Another nixpkgs changes the first and last.
var storePath = regexp.MustCompile(`/nix/store/[a-z0-9]{32}-([\w+.-]+?)(-\d[\w+.-]*)?([^\w+.-]|$)`)

func normalise(text string) string {
	return storePath.ReplaceAllString(text, "/nix/store/hash-$1$3")
}

// example is stored as a plain tree: it is the example's control plane, which shares no unit with the lab's hosts.
const example = "example"

// render handles tests/rendered and the option reference, from a real evaluation.
func render(check bool, pattern string) error {
	hosts, err := evaluate(cmp.Or(pattern, ".*"))
	if err != nil {
		return err
	}
	root := checkout.Path("tests", "rendered")
	if pattern != "" {
		return renderSome(check, root, hosts)
	}
	want, err := layOut(hosts)
	if err != nil {
		return err
	}
	digest, err := checkout.SourceDigest()
	if err != nil {
		return err
	}
	want[checkout.DigestFile] = checkout.File{Text: digest}
	if err := optionReference(check); err != nil {
		return err
	}
	return keepTree(check, root, want)
}

// renderSome leaves the other hosts and the digest as they are stored.
func renderSome(check bool, root string, some map[string]rendered.Tree) error {
	hosts, err := rendered.Read()
	if err != nil {
		return err
	}
	if hosts[example], err = checkout.ReadTree(filepath.Join(root, example)); err != nil {
		return err
	}
	maps.Copy(hosts, some)
	want, err := layOut(hosts)
	if err != nil {
		return err
	}
	digest, err := os.ReadFile(filepath.Join(root, checkout.DigestFile))
	if err != nil {
		return err
	}
	want[checkout.DigestFile] = checkout.File{Text: string(digest)}
	return keepTree(check, root, want)
}

// layOut returns the files of tests/rendered for these hosts.
func layOut(hosts map[string]rendered.Tree) (rendered.Tree, error) {
	lab := maps.Clone(hosts)
	delete(lab, example)
	packed, err := rendered.Pack(lab)
	if err != nil {
		return nil, err
	}
	return inFolders(map[string]rendered.Tree{example: hosts[example], rendered.Folder: packed}), nil
}

func inFolders(trees map[string]rendered.Tree) rendered.Tree {
	all := rendered.Tree{}
	for folder, files := range trees {
		for path, file := range files {
			all[filepath.Join(folder, path)] = file
		}
	}
	return all
}

// keepTree replaces a folder's files, or with check compares them.
func keepTree(check bool, root string, want rendered.Tree) error {
	if check {
		return compare(root, want)
	}
	if err := os.RemoveAll(root); err != nil {
		return err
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

func evaluate(hosts string) (map[string]rendered.Tree, error) {
	var byHost map[string]rendered.Tree
	if err := nix(&byHost, "--argstr", "hosts", hosts, checkout.Path("tests", "nix", "render")); err != nil {
		return nil, err
	}
	all := map[string]rendered.Tree{}
	for host, files := range byHost {
		all[host] = rendered.Tree{}
		for path, file := range files {
			all[host][strings.TrimPrefix(normalise(path), "/")] = checkout.File{Text: normalise(file.Text), Link: file.Link}
		}
	}
	return all, nil
}

func compare(root string, want rendered.Tree) error {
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
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if file.Link != "" {
		return os.Symlink(file.Link, path)
	}
	return os.WriteFile(path, []byte(file.Text), 0o644)
}
