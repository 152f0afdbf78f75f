package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/containerd/containerd/v2/plugins"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// findSnapshotter returns the snapshotter of CRI's default runtime, which is CRI's own unless the runtime
// names another. For any other runtime, CRI unpacks an image when a container first needs it.
func (s *Store) findSnapshotter(ctx context.Context) (string, error) {
	response, err := s.runtime.Status(ctx, &criv1.StatusRequest{Verbose: true})
	if err != nil {
		return "", err
	}
	var config struct {
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Snapshotter string }
		}
	}
	if err := json.Unmarshal([]byte(response.Info["config"]), &config); err != nil {
		return "", fmt.Errorf("its configuration is unreadable: %w", err)
	}
	if name := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName].Snapshotter; name != "" {
		return name, nil
	}
	return s.imageSnapshotter(ctx)
}

// imageSnapshotter returns the snapshotter of CRI's image service. Since containerd 2.0 CRI does not
// report its name, but its folder comes first among the image file systems.
func (s *Store) imageSnapshotter(ctx context.Context) (string, error) {
	info, err := s.images.ImageFsInfo(ctx, &criv1.ImageFsInfoRequest{})
	if err != nil {
		return "", err
	}
	if len(info.ImageFilesystems) == 0 {
		return "", errors.New("it reports no image file system")
	}
	folder := info.ImageFilesystems[0].GetFsId().GetMountpoint()

	snapshotters, err := s.client.IntrospectionService().Plugins(ctx, "type=="+plugins.SnapshotPlugin.String())
	if err != nil {
		return "", err
	}
	for _, plugin := range snapshotters.Plugins {
		// CRI assumes the usual folder for a snapshotter that does not say where its own is.
		root := plugin.Exports[plugins.SnapshotterRootDir]
		if plugin.InitErr == nil && (root == folder || (root == "" && filepath.Base(folder) == plugin.Type+"."+plugin.ID)) {
			return plugin.ID, nil
		}
	}
	return "", fmt.Errorf("no snapshotter has the folder %s", folder)
}
