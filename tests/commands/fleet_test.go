package commands

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

const lockName = "slipway-reboot"

var lockManifest sync.Once

// inFleet makes nodes that use the shipped manifest's lock. These tests share it, so they do not run in parallel.
func inFleet(t testing.TB, count int) (fleet []*node) {
	t.Helper()
	for range count {
		fleet = append(fleet, makeNode(t))
	}
	n := fleet[0]
	lockManifest.Do(func() {
		assert.Contains(t, n.expect(1, "lock status"), "apply Slipway's manifests/reboot-lock.yaml")
		n.applyLockManifest()
	})
	n.editLock(func(data map[string]string) { clear(data) })
	return fleet
}

func (n *node) applyLockManifest() {
	n.Kubectl(n.t, "apply", "-f", checkout.Path("manifests", "reboot-lock.yaml"))
	n.until("the lock's RBAC", func() bool {
		return n.run("lock status").Code == 0 && lab.Run(n.t, "kubectl", "--kubeconfig", n.kubeconfig, "--cache-dir=", "get", "--raw", "/api/v1/nodes").Code == 0
	})
}

// ownFleet makes nodes with a lock of their own, for a test that then runs beside the others.
func ownFleet(t *testing.T, count int) (fleet []*node) {
	t.Helper()
	t.Parallel()
	for i := range count {
		n := makeNode(t)
		if fleet = append(fleet, n); i == 0 {
			n.makeLock()
		}
		n.lockNamespace = fleet[0].name
		n.inflict(nil)
	}
	return fleet
}

// makeLock makes a lock in the node's namespace, to which a proxy then leads.
func (n *node) makeLock() {
	n.t.Helper()
	ctx, named, options := n.t.Context(), metav1.ObjectMeta{Name: lockName}, metav1.CreateOptions{}
	n.lockNamespace = n.name
	_, err := n.CoreV1().ConfigMaps(n.name).Create(ctx, &corev1.ConfigMap{ObjectMeta: named}, options)
	require.NoError(n.t, err)
	_, err = n.RbacV1().Roles(n.name).Create(ctx, &rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "update"}},
	}}, options)
	require.NoError(n.t, err)
	_, err = n.RbacV1().RoleBindings(n.name).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: lockName}, Subjects: []rbacv1.Subject{{Kind: "Group", Name: "system:nodes"}},
	}, options)
	require.NoError(n.t, err)
	n.until("the lock's RBAC", func() bool {
		review, err := n.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			Groups:             []string{"system:nodes"},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: n.name, Verb: "update", Resource: "configmaps"},
		}}, options)
		return err == nil && review.Status.Allowed
	})
}

func (n *node) lock() *corev1.ConfigMap {
	n.t.Helper()
	lock, err := n.CoreV1().ConfigMaps(n.lockNamespace).Get(n.t.Context(), lockName, metav1.GetOptions{})
	require.NoError(n.t, err)
	return lock
}

func (n *node) editLock(edit func(data map[string]string)) {
	n.t.Helper()
	require.NoError(n.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		lock := n.lock()
		if lock.Data == nil {
			lock.Data = map[string]string{}
		}
		edit(lock.Data)
		_, err := n.CoreV1().ConfigMaps(n.lockNamespace).Update(n.t.Context(), lock, metav1.UpdateOptions{})
		return err
	}))
}

func (n *node) holdsSlot() bool { return slices.Contains(lab.Holders(n.t, n.lock()), n.name) }

// line returns the nodes that wait for a slot.
func (n *node) line() (names []string) {
	var record struct{ Queue []struct{ Node string } }
	if text := n.lock().Data["lock"]; text != "" {
		require.NoError(n.t, json.Unmarshal([]byte(text), &record))
	}
	for _, waiter := range record.Queue {
		names = append(names, waiter.Node)
	}
	return names
}

// rebootFlags make a reboot only leave a file behind, and rebooted tells whether it has.
func (n *node) rebootFlags(more ...string) []string {
	return append([]string{"--reboot-command", "touch " + n.stateDir + "/rebooted"}, more...)
}

func (n *node) rebooted() bool { return os.Remove(n.stateDir+"/rebooted") == nil }

// nextBoot makes all that is stored look as though the machine had rebooted since. Nothing may be running on it.
func (n *node) nextBoot() {
	n.t.Helper()
	age := strings.NewReplacer(thisBoot(n.t), "the-last-boot").Replace
	lab.WriteFile(n.t, n.statePath(), []byte(age(lab.ReadFile(n.t, n.statePath()).Text)))
	n.editLock(func(data map[string]string) {
		for key, text := range data {
			data[key] = age(text)
		}
	})
	if object := n.object(); object != nil {
		annotations, err := json.Marshal(object.Annotations)
		require.NoError(n.t, err)
		n.patch(`{"metadata": {"annotations": ` + age(string(annotations)) + `}}`)
	}
}
