// Package lease keeps two runs from applying add-ons to one cluster at once.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// Key names the Lease.
var Key = manifest.Key{GroupKind: schema.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"}, Namespace: "kube-system", Name: "slipway-addons"}

// ErrLost is the cause with which work is cancelled when the Lease could not be renewed.
var ErrLost = errors.New("the Lease was lost")

const releaseTimeout = 2 * time.Second

// Hold takes the Lease, and runs work while it holds it. The duration is how long others wait for a
// holder that has died. Its error is about taking the Lease.
func Hold(ctx context.Context, client *cluster.Client, duration time.Duration, work func(context.Context)) error {
	host, _ := os.Hostname()
	lock := &watchedLock{Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: Key.Namespace, Name: Key.Name},
		Client:     client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: fmt.Sprintf("%s_%d_%.6s", host, os.Getpid(), rand.Text())},
	}}
	lock.note(cluster.NotYet("the API server has not answered"))
	workContext, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	var held atomic.Bool
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: duration, RenewDeadline: duration * 2 / 3, RetryPeriod: min(duration/10, time.Second),
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { held.Store(true) },
			OnStoppedLeading: func() { lose(ErrLost) },
		},
	})
	if err != nil {
		return err
	}
	// The Lease is renewed past the deadline, until the work has really stopped.
	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(electing)
	}()
	defer func() {
		stopElecting()
		<-stopped
		if held.Load() {
			lock.release(ctx)
		}
	}()

	err = cluster.Await(ctx, "lease", cluster.Task{Object: Key, Goal: "to be taken", Try: func(context.Context) error {
		if held.Load() {
			return nil
		}
		return *lock.obstacle.Load()
	}})
	if err != nil {
		return err
	}
	defer context.AfterFunc(workContext, func() {
		if errors.Is(context.Cause(workContext), ErrLost) {
			slog.Warn("lease: it could not be renewed, so the run stops, and begins again when it has the Lease back")
		}
	})()
	work(workContext)
	return nil
}

// watchedLock remembers why the Lease was not had, which the elector only logs.
type watchedLock struct {
	resourcelock.Interface
	obstacle atomic.Pointer[error]
}

func (l *watchedLock) note(err error) {
	// NotFound is a Lease that is yet to be made, or a cluster that is yet to make kube-system.
	if err != nil && !apierrors.IsNotFound(err) {
		l.obstacle.Store(&err)
	}
}

func (l *watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != "" {
		l.note(cluster.NotYetf("%s holds it", record.HolderIdentity))
	}
	l.note(err)
	return record, raw, err
}

func (l *watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Create(ctx, record)
	l.note(err)
	return err
}

func (l *watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Update(ctx, record)
	l.note(err)
	return err
}

// release spares the next run the wait. The elector's own release is of no use: it comes before the
// news that the Lease is lost, and can delay that past its expiry.
func (l *watchedLock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := l.Get(ctx)
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		record.HolderIdentity = ""
		return l.Update(ctx, *record)
	})
	if err != nil {
		slog.Warn(fmt.Sprintf("lease: %s is left to expire: %v", Key, err))
	}
}
