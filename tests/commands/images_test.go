package commands

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

// imageStore is a containerd without images, whose CRI uses the native snapshotter.
type imageStore struct {
	*lab.Runtime
	t *testing.T
}

func newImageStore(t *testing.T, edits ...string) imageStore {
	t.Helper()
	t.Parallel()
	return imageStore{lab.StartEmptyContainerd(t, strings.NewReplacer(edits...)), t}
}

func (s imageStore) archive(content []byte) string {
	return lab.WriteFile(s.t, filepath.Join(s.t.TempDir(), "an=archive"), content)
}

// expect imports NAME=ARCHIVE arguments, requires an exit code, and returns the log.
func (s imageStore) expect(code int, arguments ...string) string {
	s.t.Helper()
	result := lab.Run(s.t, "slipway-images", append([]string{"import", "--cri-socket", s.Socket}, arguments...)...)
	require.Equal(s.t, code, result.Code, result.Stderr)
	return result.Stderr
}

func (s imageStore) ctr(arguments ...string) lab.Result {
	return lab.Run(s.t, "ctr", append([]string{"--address", s.Socket, "--namespace=k8s.io"}, arguments...)...)
}

// image returns what CRI has under a name, or nil.
func (s imageStore) image(name string) *criv1.Image {
	s.t.Helper()
	response, err := s.Images.ImageStatus(s.t.Context(), &criv1.ImageStatusRequest{Image: &criv1.ImageSpec{Image: name}})
	require.NoError(s.t, err)
	return response.Image
}

// smallImage returns a Docker archive whose image differs with the text.
func smallImage(t *testing.T, name, text string) []byte {
	return lab.Image(t, name, lab.Files{"text": {Text: text}})
}

// ociLayout returns the files of an OCI archive with an image for each architecture, and only a tag for a name.
func ociLayout(t *testing.T, text string, architectures ...string) lab.Files {
	files := lab.Files{"oci-layout": {Text: `{"imageLayoutVersion": "1.0.0"}`}}
	blob := func(mediaType, content string) string {
		sum := sha256.Sum256([]byte(content))
		files[fmt.Sprintf("blobs/sha256/%x", sum)] = checkout.File{Text: content}
		return fmt.Sprintf(`"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%x", "size": %d`, mediaType, sum, len(content))
	}
	var manifests []string
	for _, architecture := range architectures {
		layer := lab.Files{"text": {Text: text + architecture}}.Tar(t)
		platform := fmt.Sprintf(`"os": "linux", "architecture": %q`, architecture)
		config := fmt.Sprintf(`{%s, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, platform, sha256.Sum256(layer))
		manifest := fmt.Sprintf(`{"schemaVersion": 2, "config": {%s}, "layers": [{%s}]}`,
			blob("config.v1+json", config), blob("layer.v1.tar+gzip", string(gzipped(t, layer))))
		manifests = append(manifests, fmt.Sprintf(`{%s, "platform": {%s}, "annotations": {"org.opencontainers.image.ref.name": "latest"}}`,
			blob("manifest.v1+json", manifest), platform))
	}
	files["index.json"] = checkout.File{Text: `{"schemaVersion": 2, "manifests": [` + strings.Join(manifests, ",") + `]}`}
	return files
}

func gzipped(t *testing.T, content []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write(content)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.Bytes()
}

func zstded(t *testing.T, content []byte) []byte {
	writer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	return writer.EncodeAll(content, nil)
}

func TestImagesReachASnapshotterThatCtrCannot(t *testing.T) {
	const pause = "localhost/pause:1"
	s := newImageStore(t, `pinned_images.sandbox = "%[2]s"`, `pinned_images.sandbox = "`+pause+`" # not %[2]s`)
	archive := s.archive(gzipped(t, lab.BusyboxImage(t, "localhost/built:1")))

	ctr := s.ctr("images", "import", "--snapshotter=native", "--index-name="+pause, "--label=io.cri-containerd.pinned=pinned", archive)
	require.NotZero(t, ctr.Code)
	require.Contains(t, ctr.Stderr, "no unpack platforms defined")

	assert.Contains(t, s.expect(0, pause+"="+archive, lab.Busybox+"="+archive), "Imported and pinned "+lab.Busybox+", for the native snapshotter")
	assert.True(t, s.image(lab.Busybox).GetPinned())
	assert.Contains(t, s.ctr("snapshots", "--snapshotter=native", "list").Stdout, "Committed")
	s.RunPods(t, lab.Sandbox{Name: "web", Grace: 5})
	assert.Equal(t, []string{"web"}, s.Sandboxes(t))
}

func TestImagesFollowTheSnapshotterOfCRIOrOfItsRuntime(t *testing.T) {
	const ofImages, ofRuntime = "\nsnapshotter = \"native\"", `, snapshotter = "native"`
	for name, edits := range map[string][]string{
		"CRI's":                    {ofRuntime, ""},
		"CRI's, in another folder": {ofRuntime, "", `[plugins."io.containerd.cri.v1.images"]`, "[plugins.'io.containerd.snapshotter.v1.native']\nroot_path = '%[1]s/elsewhere'\n[plugins.'io.containerd.cri.v1.images']"},
		"the default runtime's":    {ofImages, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newImageStore(t, edits...)
			s.expect(0, "localhost/a:1="+s.archive(smallImage(t, "localhost/a:1", "a")))
			assert.Contains(t, s.ctr("snapshots", "--snapshotter=native", "list").Stdout, "Committed")
		})
	}
}

func TestImagesOfEveryFormatAreNamedAndPinned(t *testing.T) {
	s := newImageStore(t)
	archives := map[string][]byte{
		"localhost/docker:plain":   smallImage(t, "inside:1", "plain"),
		"localhost/docker:gzip":    gzipped(t, smallImage(t, "inside:2", "gzip")),
		"localhost/docker:zstd":    zstded(t, smallImage(t, "inside:3", "zstd")),
		"localhost/oci:plain":      ociLayout(t, "plain", runtime.GOARCH).Tar(t),
		"localhost/oci:gzip":       gzipped(t, ociLayout(t, "gzip", runtime.GOARCH).Tar(t)),
		"localhost:5000/oci:multi": zstded(t, ociLayout(t, "zstd", "s390x", runtime.GOARCH).Tar(t)),
	}
	var arguments []string
	for name, archive := range archives {
		arguments = append(arguments, name+"="+s.archive(archive))
	}
	for range 2 { // Every boot imports them again.
		s.expect(0, arguments...)
		ids := map[string]bool{}
		for name := range archives {
			assert.True(t, s.image(name).GetPinned(), name)
			ids[s.image(name).GetId()] = true
		}
		assert.Len(t, ids, len(archives))
	}
	assert.True(t, s.image("docker.io/library/inside:1").GetPinned(), "the name inside the archive is kept")

	// A removal with --sync runs containerd's collector.
	require.Zero(t, s.ctr("images", "remove", "--sync", "docker.io/library/inside:2").Code)
	checked := s.ctr("images", "check", "--snapshotter=native").Stdout
	for name := range archives {
		assert.Regexp(t, `(?m)^`+name+` .* complete \(2/2\).* true\s*$`, checked)
	}
}

func TestImagesKeepTheirGivenNames(t *testing.T) {
	s := newImageStore(t)
	first := "localhost/a:1=" + s.archive(smallImage(t, "localhost/a:1", "first"))
	s.expect(0, first)
	id := s.image("localhost/a:1").GetId()

	second := s.archive(smallImage(t, "localhost/a:1", "second"))
	s.expect(0, first, "localhost/b:1="+second)
	assert.Equal(t, id, s.image("localhost/a:1").GetId(), "a name inside another archive must not take it")

	s.expect(0, "localhost/a:1="+second)
	assert.Equal(t, s.image("localhost/b:1").GetId(), s.image("localhost/a:1").GetId(), "a new archive replaces the old")
	assert.True(t, s.image("localhost/a:1").GetPinned())
}

func TestABadArchiveChangesNothingAndKeepsNoOtherOut(t *testing.T) {
	s := newImageStore(t)
	good := smallImage(t, "localhost/kept:1", "good")
	s.expect(0, "localhost/kept:1="+s.archive(good))
	id := s.image("localhost/kept:1").GetId()

	withoutLayer := ociLayout(t, "lost", runtime.GOARCH)
	for path, file := range withoutLayer {
		if strings.HasPrefix(file.Text, "\x1f\x8b") {
			delete(withoutLayer, path)
		}
	}
	compressed := gzipped(t, good)
	for i, bad := range []struct{ path, says string }{
		{"/nonexistent", "no such file or directory"},
		{t.TempDir(), "is a directory"},
		{s.archive(nil), "unrecognized image format: give a whole Docker or OCI archive"},
		{s.archive(bytes.Repeat([]byte("text\n"), 200)), "give a whole Docker or OCI archive"},
		{s.archive(compressed[:len(compressed)/2]), "give a whole Docker or OCI archive"},
		{s.archive(ociLayout(t, "foreign", "s390x").Tar(t)), "it has no image for this machine"},
		{s.archive(withoutLayer.Tar(t)), "cannot unpack it for the native snapshotter"},
		{s.archive(bytes.Replace(smallImage(t, "localhost/kept:1", "whole"), []byte("whole"), []byte("wrong"), 1)), "cannot unpack it"},
	} {
		other := fmt.Sprint("localhost/other:", i)
		log := s.expect(1, "localhost/kept:1="+bad.path, other+"="+s.archive(smallImage(t, other, other)))
		assert.Regexp(t, "error: Cannot import localhost/kept:1 from "+bad.path+": .*"+bad.says, log)
		assert.Contains(t, log, "imported 1 of 2 images, and not localhost/kept:1")
		assert.True(t, s.image(other).GetPinned())
		assert.Equal(t, id, s.image("localhost/kept:1").GetId())
	}

	assert.Contains(t, s.expect(1, "short:1="+s.archive(good)), "write it in full")
	assert.Contains(t, s.expect(2), "no image given")
	assert.Contains(t, s.expect(2, "image.tar"), "is not NAME=ARCHIVE")
	assert.Contains(t, s.expect(2, "localhost/a:1=a", "localhost/a:1=b"), "given twice")
	assert.Regexp(t, "no such file or directory.*check --cri-socket", s.expect(1, "--cri-socket=/nonexistent", "--patience=1s", "localhost/a:1=a"))
}
