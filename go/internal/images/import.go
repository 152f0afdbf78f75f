package images

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/diff"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const pinnedLabel = "io.cri-containerd.pinned"

// Archive is a file with an image, and the name that the image is to have.
type Archive struct{ Name, Path string }

// Import returns once CRI lists the archive's image as pinned. The names inside the archive are kept too,
// unless they belong to another of all.
//
// The client's own Import gives the names before anything is unpacked, so a damaged archive would
// replace a working image. Here they come last.
func (s *Store) Import(ctx context.Context, a Archive, all []Archive) error {
	if _, err := reference.ParseNamed(a.Name); err != nil {
		return fmt.Errorf("kubelet cannot use that name: %w: write it in full, like docker.io/library/busybox:1.37", err)
	}
	ctx, release, err := s.client.WithLease(namespaces.WithNamespace(ctx, criNamespace))
	if err != nil {
		return fmt.Errorf("%w: see containerd's journal", err)
	}
	defer func() { _ = release(context.WithoutCancel(ctx)) }()

	index, err := s.load(ctx, a.Path)
	if err != nil {
		return fmt.Errorf("%w: give a whole Docker or OCI archive for %s, plain or compressed with gzip or zstd", err, platforms.DefaultString())
	}
	targets, err := s.namesInside(ctx, index)
	if err != nil {
		return err
	}
	if _, named := targets[a.Name]; !named {
		targets[a.Name] = index
	}
	image := containerd.NewImage(s.client, images.Image{Name: a.Name, Target: targets[a.Name]})
	// containerd never unpacks a layer twice, so files that a power cut leaves empty would stay so.
	durably := containerd.WithUnpackApplyOpts(diff.WithSyncFs(true))
	if err := image.Unpack(ctx, s.Snapshotter, durably); err != nil {
		return fmt.Errorf("cannot unpack it for the %s snapshotter: %w: check the archive, and containerd's journal", s.Snapshotter, err)
	}

	for name, target := range targets {
		if name != a.Name && slices.ContainsFunc(all, func(other Archive) bool { return other.Name == name }) {
			continue
		}
		if err := s.pin(ctx, name, target); err != nil {
			return fmt.Errorf("cannot store the name %s: %w: see containerd's journal", name, err)
		}
	}
	return s.awaitPinned(ctx, image)
}

// load copies an archive into the content store, and returns its index.
func (s *Store) load(ctx context.Context, path string) (index ocispec.Descriptor, err error) {
	file, err := os.Open(path)
	if err != nil {
		return index, err
	}
	defer file.Close()
	stream, err := compression.DecompressStream(file)
	if err != nil {
		return index, err
	}
	defer stream.Close()
	store := s.client.ContentStore()
	if index, err = archive.ImportIndex(ctx, freshWrites{store}, stream); err != nil {
		return index, err
	}
	// The labels keep containerd's collector from the parts of an image that has a name.
	children := images.SetChildrenLabels(store, images.FilterPlatforms(images.ChildrenHandler(store), platforms.Default()))
	if err = images.WalkNotEmpty(ctx, children, index); errors.Is(err, images.ErrEmptyWalk) {
		err = errors.New("it has no image for this machine")
	}
	return index, err
}

// freshWrites gives each write a name of its own. The importer uses the file's name, under which containerd
// would resume what a truncated archive or a killed import left of another file.
type freshWrites struct{ content.Store }

func (f freshWrites) Writer(ctx context.Context, options ...content.WriterOpt) (content.Writer, error) {
	return f.Store.Writer(ctx, append(options, content.WithRef("slipway-"+rand.Text()))...)
}

// namesInside returns the images for this machine that have a full name in an archive's index.
func (s *Store) namesInside(ctx context.Context, index ocispec.Descriptor) (map[string]ocispec.Descriptor, error) {
	manifests, err := images.FilterPlatforms(images.ChildrenHandler(s.client.ContentStore()), platforms.Default())(ctx, index)
	targets := map[string]ocispec.Descriptor{}
	for _, manifest := range manifests {
		for _, annotation := range []string{images.AnnotationImageName, ocispec.AnnotationRefName} {
			// OCI's annotation often holds only a tag.
			if name, err := reference.ParseNamed(manifest.Annotations[annotation]); err == nil {
				targets[name.String()] = manifest
			}
		}
	}
	return targets, err
}

func (s *Store) pin(ctx context.Context, name string, target ocispec.Descriptor) error {
	image := images.Image{Name: name, Target: target, Labels: map[string]string{pinnedLabel: "pinned"}}
	_, err := s.client.ImageService().Create(ctx, image)
	if errdefs.IsAlreadyExists(err) {
		_, err = s.client.ImageService().Update(ctx, image)
	}
	return err
}

// awaitPinned waits for CRI, which learns of an image from an event. kubelet would try to pull it until then.
func (s *Store) awaitPinned(ctx context.Context, image containerd.Image) error {
	config, err := image.Config(ctx)
	if err != nil {
		return err
	}
	return s.retry(ctx, func(ctx context.Context) error {
		response, err := s.images.ImageStatus(ctx, &criv1.ImageStatusRequest{Image: &criv1.ImageSpec{Image: image.Name()}})
		if listed := response.GetImage(); err == nil && (listed.GetId() != config.Digest.String() || !listed.GetPinned()) {
			return errors.New("CRI does not list it as pinned: see containerd's journal")
		}
		return err
	})
}
