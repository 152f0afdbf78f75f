package lab

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Holders returns the nodes that the fleet lock's ConfigMap gives a slot.
func Holders(t testing.TB, lock *corev1.ConfigMap) (nodes []string) {
	t.Helper()
	var record struct{ Holders []struct{ Node string } }
	if text := lock.Data["lock"]; text != "" {
		require.NoError(t, json.Unmarshal([]byte(text), &record))
	}
	for _, holder := range record.Holders {
		nodes = append(nodes, holder.Node)
	}
	return nodes
}

// HoldsSlot reports whether a node has a slot in the fleet lock.
func (c *Cluster) HoldsSlot(t testing.TB, node string) bool {
	t.Helper()
	lock, err := c.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "slipway-reboot", metav1.GetOptions{})
	require.NoError(t, err)
	return slices.Contains(Holders(t, lock), node)
}
