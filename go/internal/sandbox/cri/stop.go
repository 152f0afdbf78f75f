package cri

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// teardownTimeout keeps one hung CNI plugin from using up the time of the sandboxes that go later.
const teardownTimeout = time.Minute

// StopContainers stops an inspected sandbox's containers, each with its grace period but at most maxGrace.
func (r *Runtime) StopContainers(ctx context.Context, sandbox Sandbox, maxGrace time.Duration) error {
	errs := make([]error, len(sandbox.running))
	inParallel(len(errs), func(i int) {
		container := sandbox.running[i]
		seconds := max(int64(min(container.grace, maxGrace)/time.Second), 1)
		_, err := r.service.StopContainer(ctx, &criv1.StopContainerRequest{ContainerId: container.id, Timeout: seconds})
		errs[i] = plain(err)
	})
	return errors.Join(errs...)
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
