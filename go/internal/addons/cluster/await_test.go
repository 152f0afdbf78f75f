package cluster

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/manifest"
)

func TestAwaitRetriesOnlyWhatMayPass(t *testing.T) {
	const deadline = time.Minute
	pods := schema.GroupResource{Resource: "pods"}
	for _, c := range []struct {
		err   error
		tried time.Duration
	}{
		{apierrors.NewTooManyRequests("busy", 1), deadline},
		{apierrors.NewServiceUnavailable("starting"), deadline},
		{apierrors.NewTimeoutError("etcd", 1), deadline},
		{apierrors.NewConflict(pods, "a", errors.New("modified")), deadline},
		{io.ErrUnexpectedEOF, deadline},
		{&meta.NoKindMatchError{GroupKind: schema.GroupKind{Group: "example.org", Kind: "Queue"}}, deadline},
		{&meta.NoKindMatchError{GroupKind: schema.GroupKind{Group: "apps", Kind: "Deploymnet"}}, doubtPeriod},
		{apierrors.NewUnauthorized("expired"), doubtPeriod},
		{apierrors.NewBadRequest("no"), 0},
		{apierrors.NewInternalError(errors.New("etcdserver: request is too large")), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := Within(t.Context(), deadline, "the deadline")
			defer cancel()
			start := time.Now()
			err := Await(ctx, "test", Task{Object: manifest.Key{GroupKind: manifest.Pod, Name: "a"}, Try: func(context.Context) error { return c.err }})
			assert.ErrorContains(t, err, "Pod a")
			assert.ErrorContains(t, err, c.err.Error())
			assert.Equal(t, c.tried, time.Since(start).Truncate(time.Second), c.err)
		})
	}
}
