package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// teardownTimeout keeps one hung CNI plugin from using up the time of the sandboxes that go later.
const teardownTimeout = time.Minute

// Manner is what stopping a pod takes, and the runtime does not know.
type Manner struct {
	// MaxGrace cuts its grace period short.
	MaxGrace time.Duration
	// Sidecars are the names of its sidecars in their order, or nil if they are not known.
	Sidecars []string
	// NodeAddress is its address if it is on the host's network.
	NodeAddress string
}

// StopContainers stops an inspected sandbox's containers as kubelet would, within their grace period. All preStop
// hooks begin at once. Each container is signalled after its own hook, and a sidecar only once the other
// containers and the later sidecars have exited.
func (r *Runtime) StopContainers(ctx context.Context, sandbox Sandbox, manner Manner) error {
	start := time.Now()
	errs := make([]error, len(sandbox.running))
	exited := make([]chan struct{}, len(errs))
	for i := range exited {
		exited[i] = make(chan struct{})
	}
	inParallel(len(errs), func(i int) {
		defer close(exited[i])
		container := sandbox.running[i]
		grace := min(container.grace, manner.MaxGrace)
		// What comes first leaves the container the least that kubelet would give it.
		patience := grace - min(minGrace, grace/2)
		before, cancel := context.WithDeadline(ctx, start.Add(patience))
		defer cancel()
		if err := r.preStop(before, container, cmp.Or(sandbox.address, manner.NodeAddress, "localhost")); err != nil {
			slog.Warn(fmt.Sprintf("The preStop hook of container %s in pod %s failed: %v", container.name, sandbox.Pod, err), "pod", sandbox.Pod)
		}

		if manner.Sidecars == nil { // It may be no sidecar, and so needs time of its own.
			before, cancel = context.WithDeadline(before, start.Add(grace/2))
			defer cancel()
		}
		for other := range sandbox.running {
			if sandbox.outlasts(i, other, manner.Sidecars) {
				select {
				case <-exited[other]:
				case <-before.Done():
				}
			}
		}
		seconds := max(int64((grace-time.Since(start)).Round(time.Second)/time.Second), 1)
		_, err := r.service.StopContainer(ctx, &criv1.StopContainerRequest{ContainerId: container.id, Timeout: seconds})
		errs[i] = plain(err)
	})
	return errors.Join(errs...)
}

// outlasts reports whether one container must wait for another's exit. Where the sidecars are not known, each waits
// for those that were made after it, since kubelet makes sidecars first and in their order.
func (s Sandbox) outlasts(one, other int, sidecars []string) bool {
	if sidecars == nil {
		return one < other
	}
	place, otherPlace := slices.Index(sidecars, s.running[one].name), slices.Index(sidecars, s.running[other].name)
	return place >= 0 && (otherPlace < 0 || otherPlace > place)
}

// Stop kills what still runs in a sandbox, and tears down its network.
func (r *Runtime) Stop(ctx context.Context, sandbox Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, teardownTimeout)
	defer cancel()
	_, err := r.service.StopPodSandbox(ctx, &criv1.StopPodSandboxRequest{PodSandboxId: sandbox.ID})
	return plain(err)
}

// Remove removes a stopped sandbox and its containers.
func (r *Runtime) Remove(ctx context.Context, sandbox Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, teardownTimeout)
	defer cancel()
	_, err := r.service.RemovePodSandbox(ctx, &criv1.RemovePodSandboxRequest{PodSandboxId: sandbox.ID})
	return plain(err)
}

// plain drops gRPC's wrapping. What is already gone is no error.
func plain(err error) error {
	if err == nil || status.Code(err) == codes.NotFound {
		return nil
	}
	return errors.New(status.Convert(err).Message())
}

func inParallel(count int, do func(i int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { do(i) })
	}
	group.Wait()
}
