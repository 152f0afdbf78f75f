// Package command defines the commands of slipway-images.
package command

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/images"
	"slipway/internal/sandbox/cri"
)

// App returns the slipway-images program.
func App() *urfave.App {
	return &urfave.App{
		Name:  "slipway-images",
		Usage: "preload container images for kubelet",
		Commands: []*urfave.Command{{
			Name:      "import",
			Usage:     "import archives into containerd, and pin them so that kubelet never collects them",
			ArgsUsage: "NAME=ARCHIVE...",
			Description: `An archive is Docker's or OCI's: a tar file, plain or compressed with gzip or zstd. It is
unpacked for the snapshotter that CRI uses. One that fails does not keep the others out.

Example:
  slipway-images import registry.example.org/agent:1.2=agent.tar.gz`,
			Flags: []urfave.Flag{
				&urfave.StringFlag{Name: "cri-socket", Value: cri.DefaultSocket, TakesFile: true, Usage: "reach containerd at `SOCKET`"},
				cli.DurationFlag("patience", "wait `TIME` for containerd to answer, and for CRI to list an image", time.Minute),
				cli.LogLevelFlag(),
			},
			Action: runImport,
		}},
	}
}

func runImport(c *urfave.Context) error {
	archives, err := parseArchives(c.Args().Slice())
	if err != nil {
		return err
	}
	store, err := images.Open(c.Context, c.String("cri-socket"), c.Duration("patience"))
	if err != nil {
		return err
	}
	defer store.Close()

	var failed []string
	for _, archive := range archives {
		if err := store.Import(c.Context, archive, archives); err != nil {
			slog.Error(fmt.Sprintf("Cannot import %s from %s: %v", archive.Name, archive.Path, err), "image", archive.Name)
			failed = append(failed, archive.Name)
			continue
		}
		slog.Info(fmt.Sprintf("Imported and pinned %s, for the %s snapshotter", archive.Name, store.Snapshotter), "image", archive.Name)
	}
	if len(failed) > 0 {
		return fmt.Errorf("imported %d of %d images, and not %s", len(archives)-len(failed), len(archives), strings.Join(failed, ", "))
	}
	return nil
}

func parseArchives(arguments []string) ([]images.Archive, error) {
	if len(arguments) == 0 {
		return nil, cli.Usagef("no image given: pass NAME=ARCHIVE for each")
	}
	var archives []images.Archive
	for _, argument := range arguments {
		name, path, _ := strings.Cut(argument, "=")
		if name == "" || path == "" || strings.HasPrefix(name, "-") {
			return nil, cli.Usagef("%q is not NAME=ARCHIVE: write it like registry.example.org/agent:1.2=agent.tar, after any flags", argument)
		}
		if slices.ContainsFunc(archives, func(earlier images.Archive) bool { return earlier.Name == name }) {
			return nil, cli.Usagef("the name %s is given twice: keep one archive for it", name)
		}
		archives = append(archives, images.Archive{Name: name, Path: path})
	}
	return archives, nil
}
