package cordon

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle/state"
)

var (
	reboot = Mark{Reason: state.Reboot, BootID: "a", Request: "1"}
	drain  = Mark{Reason: state.Drain, BootID: "a"}
)

func newNode(t *testing.T, marks ...Mark) *kubetest.Server {
	api := kubetest.New()
	api.Register("n1", "a")
	set(t, api, marks...)
	return api
}

func set(t *testing.T, api *kubetest.Server, marks ...Mark) {
	for _, mark := range marks {
		_, err := Set(t.Context(), api.Client("n1"), api.Node("n1"), mark)
		require.NoError(t, err)
	}
}

func lift(t *testing.T, api *kubetest.Server) *corev1.Node {
	node, err := Lift(t.Context(), api.Client("n1"), api.Node("n1"))
	require.NoError(t, err)
	return node
}

func TestLiftingLeavesNoTrace(t *testing.T) {
	api := newNode(t, reboot)
	assert.Contains(t, api.Node("n1").Labels, corev1.LabelNodeExcludeBalancers)
	node := lift(t, api)
	assert.False(t, node.Spec.Unschedulable)
	assert.Empty(t, node.Labels)
	assert.Empty(t, node.Annotations)
}

func TestAHeldCordonOutranksALaterOne(t *testing.T) {
	for _, marks := range [][]Mark{{drain, reboot}, {reboot, drain}} {
		mark, ours := Ours(newNode(t, marks...).Node("n1"))
		assert.True(t, ours)
		assert.Equal(t, drain, mark)
	}
}

func TestAHeldMarkThatWasUncordonedHoldsNothing(t *testing.T) {
	api := newNode(t, drain)
	api.SetCordon("n1", false)
	assert.True(t, Stale(api.Node("n1")))
	set(t, api, reboot)
	mark, _ := Ours(api.Node("n1"))
	assert.Equal(t, reboot, mark)
}

func TestAnothersCordonStays(t *testing.T) {
	before := newNode(t)
	before.SetCordon("n1", true)
	set(t, before, reboot)

	instead := newNode(t, reboot)
	instead.SetCordon("n1", false)
	instead.SetCordon("n1", true)

	for _, api := range []*kubetest.Server{before, instead} {
		assert.True(t, Foreign(api.Node("n1")))
		node := lift(t, api)
		assert.True(t, node.Spec.Unschedulable)
		assert.Empty(t, node.Labels)
	}
}

func TestANewRequestFailsAnUndoThatHadReadTheNodeBeforeIt(t *testing.T) {
	api := newNode(t, reboot)
	read := api.Node("n1")
	set(t, api, Mark{Reason: state.Reboot, BootID: "a", Request: "2"})
	_, err := Lift(t.Context(), api.Client("n1"), read)
	assert.True(t, apierrors.IsConflict(err))
}
