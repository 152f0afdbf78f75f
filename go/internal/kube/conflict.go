package kube

import (
	"context"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const conflictPatience = 2 * time.Minute

// OnConflict repeats a read and a write that depends on it while others' writes come between them.
func OnConflict(ctx context.Context, attempt func() error) (err error) {
	start := time.Now()
	// Many nodes write the fleet lock, so the pauses vary widely.
	pauses := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Jitter: 3, Steps: math.MaxInt, Cap: time.Second}
	_ = pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { // The conflict says more than its error.
		err = attempt()
		return !apierrors.IsConflict(err) || time.Since(start) > conflictPatience, nil
	})
	return err
}
