package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// OnConflict repeats a read and a write that depends on it while others' writes come between them, for
// at most two minutes. The pauses are random, so that many writers spread out.
func OnConflict(ctx context.Context, attempt func() error) error {
	for start, pause := time.Now(), 10*time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := attempt()
		if !apierrors.IsConflict(err) || time.Since(start) > 2*time.Minute {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(wait.Jitter(pause, 3)):
		}
	}
}
