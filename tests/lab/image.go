package lab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab/checkout"
)

// Busybox is the name under which the lab's nodes have BusyboxImage.
const Busybox = "localhost/busybox:lab"

// Files are texts and links by path. Those outside etc are executable.
type Files map[string]checkout.File

// ReadFile returns a file of the host as one of Files.
func ReadFile(t testing.TB, path string) checkout.File {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return checkout.File{Text: string(content)}
}

// Tar packs the files.
func (files Files) Tar(t testing.TB) []byte {
	t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		file := files[path]
		header := &tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755, Size: int64(len(file.Text))}
		if strings.Contains(path, "etc/") {
			header.Mode = 0o644
		}
		if file.Link != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, file.Link
		}
		require.NoError(t, writer.WriteHeader(header))
		_, err := writer.Write([]byte(file.Text))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	return archive.Bytes()
}

// Image returns an archive, as `docker save` writes it, of an image with one layer.
func Image(t testing.TB, name string, files Files, command ...string) []byte {
	t.Helper()
	layer := files.Tar(t)
	config, err := json.Marshal(map[string]any{
		"architecture": runtime.GOARCH, "os": "linux",
		"config": map[string]any{"Cmd": command, "Env": []string{"PATH=/bin"}},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	require.NoError(t, err)
	return Files{
		"manifest.json": {Text: fmt.Sprintf(`[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, name)},
		"config.json":   {Text: string(config)},
		"layer.tar":     {Text: string(layer)},
	}.Tar(t)
}

// BusyboxImage returns the archive of an image that serves as pause and as workload.
func BusyboxImage(t testing.TB, name string) []byte {
	t.Helper()
	files := Files{"bin/busybox": ReadFile(t, busybox(t))}
	for _, applet := range []string{"sh", "sleep"} { // Its shell finds the other applets by itself.
		files["bin/"+applet] = checkout.File{Link: "busybox"}
	}
	return Image(t, name, files, "sleep", "1000000")
}

// busybox returns the path of the guest's busybox, or where there is no guest, of the machine's own.
func busybox(t testing.TB) string {
	t.Helper()
	if Attached() {
		return Tool(t, "busybox")
	}
	return filepath.Join(CacheDir(), "guest", "busybox")
}
