// Package csi is the node plugin of the lab's CSI driver. Each volume is a folder of the node, which it mounts when
// kubelet asks. It tells the journal what it does.
package csi

import (
	"context"
	"errors"
	"io/fs"
	"log/syslog"
	"net"
	"os"
	"os/signal"
	"path/filepath"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// The driver's name, and the node's folders that its plugin needs.
const (
	Driver     = "lab.example.org"
	KubeletDir = "/var/lib/kubelet"
	VolumesDir = "/var/lib/lab-volumes"
)

// socket is where kubelet looks for plugins. It serves the registration and the driver alike.
const socket = KubeletDir + "/plugins_registry/" + Driver + ".sock"

// Serve runs the plugin until SIGTERM.
func Serve(node string) error {
	journal, err := syslog.New(syslog.LOG_INFO, "lab")
	if err != nil {
		return err
	}
	if err := remove(socket); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server, p := grpc.NewServer(), &plugin{node: node, journal: journal}
	registration.RegisterRegistrationServer(server, p)
	spec.RegisterNodeServer(server, p)
	signalled, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	context.AfterFunc(signalled, server.Stop)
	return server.Serve(listener)
}

type plugin struct {
	registration.UnimplementedRegistrationServer
	spec.UnimplementedNodeServer
	node    string
	journal *syslog.Writer
}

func (*plugin) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: Driver, Endpoint: socket, SupportedVersions: []string{"1.0.0"}}, nil
}

func (*plugin) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

func (p *plugin) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: p.node}, nil
}

func (*plugin) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	return &spec.NodeGetCapabilitiesResponse{}, nil
}

func (p *plugin) NodePublishVolume(_ context.Context, request *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	source, target := filepath.Join(VolumesDir, request.VolumeId), request.TargetPath
	if err := errors.Join(os.MkdirAll(source, 0o755), os.MkdirAll(target, 0o755)); err != nil {
		return nil, err
	}
	if isMounted(source, target) {
		return &spec.NodePublishVolumeResponse{}, nil
	}
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return nil, err
	}
	return &spec.NodePublishVolumeResponse{}, p.journal.Info("mounted " + request.VolumeId)
}

func (p *plugin) NodeUnpublishVolume(_ context.Context, request *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	if isMounted(filepath.Join(VolumesDir, request.VolumeId), request.TargetPath) {
		if err := unix.Unmount(request.TargetPath, 0); err != nil {
			return nil, err
		}
		if err := p.journal.Info("unmounted " + request.VolumeId); err != nil {
			return nil, err
		}
	}
	return &spec.NodeUnpublishVolumeResponse{}, remove(request.TargetPath)
}

func isMounted(source, target string) bool {
	one, err := os.Stat(source)
	other, otherErr := os.Stat(target)
	return err == nil && otherErr == nil && os.SameFile(one, other)
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
