package ready

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/spec"
)

func TestHolds(t *testing.T) {
	const queue = "apiVersion: example.org/v1, kind: Queue, metadata: {generation: 2}, "
	const onDelete = "apiVersion: apps/v1, kind: DaemonSet, metadata: {generation: 2}, spec: {updateStrategy: {type: OnDelete}}, " +
		"status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, "
	active, phase := spec.Condition{Type: "Active", Status: "True"}, spec.Condition{JSONPath: "{.status.phase}", Value: "Up"}
	for _, c := range []struct {
		object string
		stated spec.Condition
		want   string
	}{
		{object: "apiVersion: batch/v1, kind: Job, status: {startTime: '2026-01-01T00:00:00Z', active: 1}", want: "not yet: its pods are 1 active, 0 succeeded and 0 failed"},
		{object: "apiVersion: batch/v1, kind: Job, spec: {suspend: true}", want: "not yet: it is suspended"},
		{object: "apiVersion: v1, kind: Pod, status: {phase: Pending}", want: "not yet: its phase is Pending"},
		{object: "apiVersion: v1, kind: Pod, status: {phase: Failed, message: evicted}", want: "never: its phase is Failed evicted"},
		{object: "apiVersion: v1, kind: Pod, status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", want: "ready"},
		{object: "apiVersion: apiregistration.k8s.io/v1, kind: APIService", want: "not yet: it has no condition Available"},
		{object: "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition", want: "not yet: Install in progress"},
		{object: onDelete + "numberAvailable: 2, numberReady: 2}", want: "ready"},
		{object: onDelete + "numberAvailable: 1, numberReady: 1}", want: "not yet: Available: 1/2"},
		{object: queue + "status: {conditions: [{type: Stalled, status: 'True', message: bad, observedGeneration: 2}]}", want: "never: bad"},
		{object: queue + "status: {conditions: [{type: Stalled, status: 'True', message: bad, observedGeneration: 1}]}", want: "not yet: its status dates from before its last change: bad"},
		{object: queue + "status: {conditions: none}", want: "ready"},
		{queue + "status: {conditions: [{type: Active, status: 'True', observedGeneration: 2}]}", active, "ready"},
		{queue + "status: {conditions: [{type: Active, status: 'True', observedGeneration: 1}]}", active, "not yet: its condition Active dates from before its last change"},
		{queue + "status: {phase: Up}", phase, "ready"},
		{queue + "status: {phase: Down}", phase, `not yet: {.status.phase} is "Down", not "Up"`},
		{queue + "status: {}", phase, "not yet: {.status.phase} is not set"},
		{"apiVersion: v1, kind: Secret, data: {key: c2VjcmV0}", spec.Condition{JSONPath: "{.data.key}", Value: "x"}, "not yet: {.data.key} has another value"},
	} {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{"+c.object+"}"), &object.Object))
		verdict := "ready"
		if err := Holds(&c.stated, object); errors.As(err, new(cluster.NotYet)) {
			verdict = "not yet: " + err.Error()
		} else if err != nil {
			verdict = "never: " + err.Error()
		}
		assert.Equal(t, c.want, verdict, c.object)
	}
}
