// Package images imports archives into containerd, unpacked and pinned for kubelet.
package images

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"slipway/internal/host/retry"
)

// criNamespace is the only one of containerd's namespaces that kubelet sees.
const criNamespace = "k8s.io"

// Store is the images of a running containerd.
type Store struct {
	// Snapshotter is the one that CRI makes containers with.
	Snapshotter string

	client   *containerd.Client
	images   criv1.ImageServiceClient
	runtime  criv1.RuntimeServiceClient
	patience time.Duration
}

// Open connects to containerd. CRI starts later than the socket, and is given the patience for that.
func Open(ctx context.Context, socket string, patience time.Duration) (*Store, error) {
	socket = strings.TrimPrefix(socket, "unix://")
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, fmt.Errorf("cannot use %q as a socket: %w: check --cri-socket", socket, err)
	}
	client, err := containerd.NewWithConn(conn)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	s := &Store{client: client, images: criv1.NewImageServiceClient(conn), runtime: criv1.NewRuntimeServiceClient(conn), patience: patience}
	err = s.retry(ctx, func(ctx context.Context) (err error) {
		s.Snapshotter, err = s.findSnapshotter(ctx)
		return err
	})
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot ask containerd at %s for CRI's snapshotter: %s: check --cri-socket, and that containerd runs with its CRI plugin",
			socket, status.Convert(err).Message())
	}
	return s, nil
}

// Close ends the connection.
func (s *Store) Close() { _ = s.client.Close() }

// retry repeats an attempt until it works or the patience is used up. It returns the last cause, which
// says more than a timeout would.
func (s *Store) retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	return retry.Do(ctx, retry.Backoff(50*time.Millisecond, 50*time.Millisecond), attempt)
}
