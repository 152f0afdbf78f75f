// Package checkout finds and reads the project's own files.
package checkout

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// DigestFile, in tests/rendered, holds the SourceDigest of the last evaluation.
const DigestFile = "sources.sha256"

// Path returns the absolute path of a file in the checkout that the working directory lies in.
func Path(parts ...string) string {
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "flake.nix")); err == nil {
			break
		}
	}
	return filepath.Join(append([]string{dir}, parts...)...)
}

// File is a text or a symbolic link.
type File struct{ Text, Link string }

// ReadTree returns the files below root, by their paths from it.
func ReadTree(root string) (map[string]File, error) {
	files := map[string]File{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name, _ := filepath.Rel(root, path)
		if entry.Type() == fs.ModeSymlink {
			link, err := os.Readlink(path)
			files[name] = File{Link: link}
			return err
		}
		text, err := os.ReadFile(path)
		files[name] = File{Text: string(text)}
		return err
	})
	return files, err
}

// SourceDigest sums up every file that tests/rendered is evaluated from.
func SourceDigest() (string, error) {
	hash := sha256.New()
	for _, source := range []string{"hosts", "modules", "tests/nix/hosts", "tests/nix/render", "go/package.nix"} {
		files, err := ReadTree(Path(source))
		if err != nil {
			return "", err
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			_, _ = fmt.Fprintf(hash, "%q %q %q\n", source, name, files[name])
		}
	}
	return fmt.Sprintf("%x\n", hash.Sum(nil)), nil
}
