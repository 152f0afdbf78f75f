// Package cri lists, stops and removes pod sandboxes through the container runtime's CRI socket.
package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// DefaultSocket is containerd's.
const DefaultSocket = "/run/containerd/containerd.sock"

const (
	listTimeout  = 10 * time.Second
	defaultGrace = 30 * time.Second
	// kubelet gives a container no less than this.
	minGrace = 2 * time.Second

	sourceAnnotation  = "kubernetes.io/config.source"
	graceAnnotation   = "io.kubernetes.pod.terminationGracePeriod"
	preStopAnnotation = "io.kubernetes.container.preStopHandler"
	portsAnnotation   = "io.kubernetes.container.ports"
)

// Runtime is a connection to a container runtime.
type Runtime struct {
	socket  string
	conn    *grpc.ClientConn
	service criv1.RuntimeServiceClient
}

// Sandbox is a pod as the runtime has it.
type Sandbox struct {
	ID          string `json:"id"`
	Pod         string `json:"pod"` // namespace/name
	HostNetwork bool   `json:"hostNetwork"`
	Static      bool   `json:"static"`
	Ready       bool   `json:"ready"`
	// UID and Labels are its pod's.
	UID    types.UID         `json:"-"`
	Labels map[string]string `json:"-"`

	namespace string
	// address is empty on the host's network.
	address string
	// running are in the order in which they were made.
	running []container
}

type container struct {
	id, name string
	grace    time.Duration
	// preStop and ports are kubelet's annotations, as JSON.
	preStop, ports string
}

// Open prepares a connection. The first call finds out whether the socket works.
func Open(socket string) (*Runtime, error) {
	socket = strings.TrimPrefix(socket, "unix://")
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))
	if err != nil {
		return nil, fmt.Errorf("cannot use %q as a socket: %w: check --cri-socket", socket, err)
	}
	return &Runtime{socket, conn, criv1.NewRuntimeServiceClient(conn)}, nil
}

// Close ends the connection.
func (r *Runtime) Close() { _ = r.conn.Close() }

// ErrHung means that the runtime has its socket open, but gave no answer in time.
var ErrHung = errors.New("it does not answer")

func (r *Runtime) unreachable(err error) error {
	if status.Code(err) == codes.DeadlineExceeded {
		return fmt.Errorf("cannot ask the container runtime at %s: %w: check --cri-socket, and see the runtime's log", r.socket, ErrHung)
	}
	return fmt.Errorf("cannot ask the container runtime at %s: %s: check --cri-socket, and that the runtime is running",
		r.socket, status.Convert(err).Message())
}

// List returns all sandboxes, ordered by ID. Inspect adds what stopping them takes.
func (r *Runtime) List(ctx context.Context) ([]Sandbox, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	response, err := r.service.ListPodSandbox(ctx, &criv1.ListPodSandboxRequest{})
	if err != nil {
		return nil, r.unreachable(err)
	}
	var sandboxes []Sandbox
	for _, item := range response.Items {
		source := item.Annotations[sourceAnnotation]
		sandboxes = append(sandboxes, Sandbox{
			ID:     item.Id,
			Pod:    item.Metadata.GetNamespace() + "/" + item.Metadata.GetName(),
			Static: source == "file" || source == "http",
			Ready:  item.State == criv1.PodSandboxState_SANDBOX_READY,
			UID:    types.UID(item.Metadata.GetUid()),
			Labels: item.Labels,

			namespace: item.Metadata.GetNamespace(),
		})
	}
	slices.SortFunc(sandboxes, func(a, b Sandbox) int { return strings.Compare(a.ID, b.ID) })
	return sandboxes, nil
}

// IDs returns the identifiers of sandboxes.
func IDs(sandboxes []Sandbox) []string {
	var ids []string
	for _, sandbox := range sandboxes {
		ids = append(ids, sandbox.ID)
	}
	return ids
}

// ListIDs connects to a runtime only to return the identifiers of its sandboxes.
func ListIDs(ctx context.Context, socket string) ([]string, error) {
	runtime, err := Open(socket)
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	sandboxes, err := runtime.List(ctx)
	return IDs(sandboxes), err
}

// Inspect finds out each sandbox's network and running containers.
func (r *Runtime) Inspect(ctx context.Context, sandboxes []Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	containers, err := r.service.ListContainers(ctx, &criv1.ListContainersRequest{
		Filter: &criv1.ContainerFilter{State: &criv1.ContainerStateValue{State: criv1.ContainerState_CONTAINER_RUNNING}},
	})
	if err != nil {
		return r.unreachable(err)
	}
	running := map[string][]container{}
	slices.SortFunc(containers.Containers, func(a, b *criv1.Container) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	for _, item := range containers.Containers {
		grace := defaultGrace
		if seconds, err := strconv.ParseInt(item.Annotations[graceAnnotation], 10, 32); err == nil {
			grace = max(time.Duration(seconds)*time.Second, minGrace)
		}
		running[item.PodSandboxId] = append(running[item.PodSandboxId], container{
			id: item.Id, name: item.Metadata.GetName(), grace: grace,
			preStop: item.Annotations[preStopAnnotation], ports: item.Annotations[portsAnnotation],
		})
	}
	inParallel(len(sandboxes), func(i int) {
		sandbox := &sandboxes[i]
		response, err := r.service.PodSandboxStatus(ctx, &criv1.PodSandboxStatusRequest{PodSandboxId: sandbox.ID})
		// In doubt it counts as host-network, which goes last, or stays if it is static.
		sandbox.HostNetwork = err != nil ||
			response.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() == criv1.NamespaceMode_NODE
		sandbox.address, sandbox.running = response.GetStatus().GetNetwork().GetIp(), running[sandbox.ID]
	})
	if err := ctx.Err(); err != nil {
		return r.unreachable(status.FromContextError(err).Err())
	}
	return nil
}

// UsesStorage reports whether an inspected sandbox's containers mount a volume that a pod may be serving.
func (r *Runtime) UsesStorage(ctx context.Context, sandbox Sandbox) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return slices.ContainsFunc(sandbox.running, func(c container) bool {
		response, _ := r.service.ContainerStatus(ctx, &criv1.ContainerStatusRequest{ContainerId: c.id}) // In doubt it does not.
		return slices.ContainsFunc(response.GetStatus().GetMounts(), func(mount *criv1.Mount) bool { return servedVolume.MatchString(mount.HostPath) })
	})
}

// servedVolume matches where kubelet mounts such a volume for a pod.
var servedVolume = regexp.MustCompile(`/volumes/kubernetes\.io~(csi|nfs|iscsi)/`)

// Namespace returns its pod's namespace.
func (s Sandbox) Namespace() string { return s.namespace }

// Containers counts an inspected sandbox's running containers.
func (s Sandbox) Containers() int { return len(s.running) }

// Running reports whether an inspected sandbox has anything to stop.
func (s Sandbox) Running() bool { return s.Ready || len(s.running) > 0 }

// Grace returns the longest grace period of an inspected sandbox's running containers.
func (s Sandbox) Grace() time.Duration {
	var longest time.Duration
	for _, container := range s.running {
		longest = max(longest, container.grace)
	}
	return longest
}
