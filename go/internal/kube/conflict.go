package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway/internal/host/pause"
)

// OnConflict repeats a read and a write that depends on it while others' writes come between them, for
// at most two minutes. The pauses are random, so that many writers spread out.
func OnConflict(ctx context.Context, attempt func() error) error {
	for start, delay := time.Now(), 10*time.Millisecond; ; delay = min(2*delay, time.Second) {
		err := attempt()
		if !apierrors.IsConflict(err) || time.Since(start) > 2*time.Minute {
			return err
		}
		if !pause.For(ctx, wait.Jitter(delay, 3)) {
			return err
		}
	}
}
