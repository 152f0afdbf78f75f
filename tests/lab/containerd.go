package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const containerdConfig = `version = 3
root = "%[1]s/root"
state = "%[1]s/state"
grpc.address = "%[1]s/sock"
disabled_plugins = ["io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.cri.v1.images"]
snapshotter = "native"
pinned_images.sandbox = "%[2]s"
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dirs = ["%[1]s/cni"], conf_dir = "%[1]s/cni", use_internal_loopback = true }
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", snapshotter = "native" }
`

// cniPlugin gives out an address without making an interface. It cannot tear down a pod named "stuck".
const cniPlugin = `#!/bin/sh
cat >/dev/null
pod=${CNI_ARGS#*K8S_POD_NAME=}
pod=${pod%%;*}
case $CNI_COMMAND-$pod in
ADD-*) echo '{"cniVersion": "1.0.0", "interfaces": [{"name": "eth0", "sandbox": "x"}], "ips": [{"address": "10.0.0.2/24", "interface": 0}]}' ;;
DEL-stuck) [ -e "${0%/*}/../mended" ] || { echo '{"code": 100, "msg": "the agent is gone"}'; exit 1; } ;;
DEL-*) echo "$pod lost its network" >>"${0%/*}/../shared/log" ;;
esac
`

// Runtime is a real containerd that runs natively, with no kubelet.
type Runtime struct {
	criv1.RuntimeServiceClient
	Images criv1.ImageServiceClient
	Socket string
	dir    string
}

// StartContainerd starts containerd, with the busybox image.
func StartContainerd(t testing.TB) *Runtime {
	t.Helper()
	r := StartEmptyContainerd(t, strings.NewReplacer())
	MustRun(t, "ctr", "--address", r.Socket, "--connect-timeout=1m", "--namespace=k8s.io", "images", "import", "--local", "--snapshotter=native",
		WriteFile(t, filepath.Join(r.dir, "busybox.tar"), BusyboxImage(t, Busybox)))
	Eventually(t, time.Minute, "CRI to have the image", func() bool {
		image, _ := r.Images.ImageStatus(t.Context(), &criv1.ImageStatusRequest{Image: &criv1.ImageSpec{Image: Busybox}})
		return image.GetImage() != nil
	})
	return r
}

// StartEmptyContainerd starts containerd without any image, after some edits to its configuration.
func StartEmptyContainerd(t testing.TB, edits *strings.Replacer) *Runtime {
	t.Helper()
	HideHost(t)
	dir, err := os.MkdirTemp("/run/containerd", "") // A socket's path must be short.
	require.NoError(t, err)
	r := &Runtime{Socket: filepath.Join(dir, "sock"), dir: dir}
	WriteFile(t, filepath.Join(dir, "shared", "log"), nil)
	WriteFile(t, filepath.Join(dir, "cni", "lab.conf"), []byte(`{"cniVersion": "1.0.0", "name": "lab", "type": "lab"}`))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cni", "lab"), []byte(cniPlugin), 0o755))

	daemon := exec.Command(Tool(t, "containerd"), "--log-level=warn", "--config",
		WriteFile(t, filepath.Join(dir, "config.toml"), fmt.Appendf(nil, edits.Replace(containerdConfig), dir, Busybox)))
	daemon.Env = append(os.Environ(), "PATH="+filepath.Dir(Tool(t, "containerd-shim-runc-v2"))+":"+filepath.Dir(Tool(t, "runc"))+":"+os.Getenv("PATH"))
	Start(t, daemon)
	Eventually(t, time.Minute, "containerd's socket", func() bool {
		_, err := os.Stat(r.Socket)
		return err == nil
	})
	conn, err := grpc.NewClient("unix:"+r.Socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	r.RuntimeServiceClient, r.Images = criv1.NewRuntimeServiceClient(conn), criv1.NewImageServiceClient(conn)
	t.Cleanup(func() {
		r.MendCNI(t)
		r.RemoveAll(t)
		assert.NoError(t, conn.Close())
	})
	return r
}

// Sandbox describes a pod for RunPods.
type Sandbox struct {
	Name                string
	HostNetwork, Static bool
	// Grace, if set, gives it a container with that many seconds of grace, whose SIGTERM handler takes one.
	Grace int
	// Deaf makes that container ignore SIGTERM.
	Deaf bool
	// UID and Labels are its pod's.
	UID    string
	Labels map[string]string
	// Containers, if set, take the place of that one container, and are made in their order.
	Containers []PodContainer
}

// PodContainer is one of a Sandbox. It logs as "SANDBOX/NAME".
type PodContainer struct {
	Name string
	// PreStop and Ports are the annotations that kubelet would give it, as JSON.
	PreStop, Ports string
	// Volume mounts a folder from where kubelet keeps a CSI volume.
	Volume bool
}

// RunPods starts pods as kubelet would.
func (r *Runtime) RunPods(t testing.TB, pods ...Sandbox) {
	t.Helper()
	each(pods, func(pod Sandbox) { assert.NoError(t, r.runPod(t.Context(), pod), pod.Name) })
	require.False(t, t.Failed())
	for _, pod := range pods {
		for _, container := range pod.containers() {
			name := pod.logName(container)
			Eventually(t, time.Minute, name, func() bool { return strings.Contains(r.Log(t), name+" started") })
		}
	}
}

func (s Sandbox) containers() []PodContainer {
	if s.Grace == 0 || len(s.Containers) > 0 {
		return s.Containers
	}
	return []PodContainer{{Name: "main"}}
}

func (s Sandbox) logName(container PodContainer) string {
	if len(s.Containers) == 0 {
		return s.Name
	}
	return s.Name + "/" + container.Name
}

func (r *Runtime) runPod(ctx context.Context, pod Sandbox) error {
	namespaces := &criv1.NamespaceOption{Pid: criv1.NamespaceMode_CONTAINER}
	if pod.HostNetwork {
		namespaces.Network = criv1.NamespaceMode_NODE
	}
	config := &criv1.PodSandboxConfig{
		Metadata:    &criv1.PodSandboxMetadata{Namespace: "default", Name: pod.Name, Uid: cmp.Or(pod.UID, rand.Text())},
		Labels:      pod.Labels,
		Annotations: map[string]string{"kubernetes.io/config.source": map[bool]string{false: "api", true: "file"}[pod.Static]},
		Linux:       &criv1.LinuxPodSandboxConfig{SecurityContext: &criv1.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	sandbox, err := r.RunPodSandbox(ctx, &criv1.RunPodSandboxRequest{Config: config})
	for _, container := range pod.containers() {
		if err == nil {
			err = r.runContainer(ctx, sandbox.PodSandboxId, config, pod, container)
		}
	}
	return err
}

func (r *Runtime) runContainer(ctx context.Context, sandboxID string, sandbox *criv1.PodSandboxConfig, pod Sandbox, container PodContainer) error {
	handler := "sleep 1; say finished; exit"
	if pod.Deaf {
		handler = "true"
	}
	script := `say() { echo "$0 $*" >>/shared/log; }; trap 'say got SIGTERM; ` + handler + `' TERM; say started; while :; do sleep 1000 & wait; done`
	config := &criv1.ContainerConfig{
		Metadata: &criv1.ContainerMetadata{Name: container.Name}, Image: &criv1.ImageSpec{Image: Busybox},
		Command: []string{"sh", "-c", script, pod.logName(container)},
		Annotations: map[string]string{
			"io.kubernetes.pod.terminationGracePeriod": strconv.Itoa(pod.Grace),
			"io.kubernetes.container.preStopHandler":   container.PreStop,
			"io.kubernetes.container.ports":            container.Ports,
		},
		Mounts: []*criv1.Mount{{ContainerPath: "/shared", HostPath: filepath.Join(r.dir, "shared")}},
		Linux: &criv1.LinuxContainerConfig{
			SecurityContext: &criv1.LinuxContainerSecurityContext{NamespaceOptions: sandbox.Linux.SecurityContext.NamespaceOptions},
		},
	}
	maps.DeleteFunc(config.Annotations, func(_, value string) bool { return value == "" })
	if container.Volume {
		folder := filepath.Join(r.dir, "pods", sandbox.Metadata.Uid, "volumes", "kubernetes.io~csi", "data", "mount")
		config.Mounts = append(config.Mounts, &criv1.Mount{ContainerPath: "/data", HostPath: folder})
	}
	made, err := r.CreateContainer(ctx, &criv1.CreateContainerRequest{PodSandboxId: sandboxID, SandboxConfig: sandbox, Config: config})
	if err == nil {
		_, err = r.StartContainer(ctx, &criv1.StartContainerRequest{ContainerId: made.ContainerId})
	}
	return err
}

// Log returns what the containers and the CNI plugin have said, in order.
func (r *Runtime) Log(t testing.TB) string {
	t.Helper()
	return ReadFile(t, filepath.Join(r.dir, "shared", "log")).Text
}

// MendCNI lets the pod named "stuck" be torn down.
func (r *Runtime) MendCNI(t testing.TB) {
	t.Helper()
	WriteFile(t, filepath.Join(r.dir, "mended"), nil)
}

func (r *Runtime) list(t testing.TB) []*criv1.PodSandbox {
	t.Helper()
	response, err := r.ListPodSandbox(context.Background(), &criv1.ListPodSandboxRequest{})
	require.NoError(t, err)
	return response.Items
}

// Sandboxes returns each sandbox's pod name, with " (stopped)" after those that are not ready.
func (r *Runtime) Sandboxes(t testing.TB) []string {
	t.Helper()
	var names []string
	for _, sandbox := range r.list(t) {
		name := sandbox.Metadata.Name
		if sandbox.State != criv1.PodSandboxState_SANDBOX_READY {
			name += " (stopped)"
		}
		names = append(names, name)
	}
	return names
}

// SandboxesOnceStopped is Sandboxes after a stop of all. containerd lists a sandbox as ready until it has
// handled its exit, which can be after the stop has returned. One that is ready half a minute later still runs.
func (r *Runtime) SandboxesOnceStopped(t testing.TB) []string {
	t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		names := r.Sandboxes(t)
		if time.Since(start) > 30*time.Second || !slices.ContainsFunc(names, func(name string) bool { return !strings.HasSuffix(name, " (stopped)") }) {
			return names
		}
	}
}

// RemoveAll removes every sandbox.
func (r *Runtime) RemoveAll(t testing.TB) {
	t.Helper()
	each(r.list(t), func(sandbox *criv1.PodSandbox) {
		_, err := r.RemovePodSandbox(context.Background(), &criv1.RemovePodSandboxRequest{PodSandboxId: sandbox.Id})
		assert.NoError(t, err)
	})
}

// each calls a function for all items, a few at a time.
func each[T any](items []T, do func(T)) {
	var group sync.WaitGroup
	slots := make(chan struct{}, 8)
	for _, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			do(item)
		})
	}
	group.Wait()
}
