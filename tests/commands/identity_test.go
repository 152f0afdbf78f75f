package commands

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

func (n *node) verdict(code int) string {
	n.t.Helper()
	return strings.Fields(n.expect(code, "node check"))[0]
}

// kubernetes/kubernetes#115761
func TestVerdictFollowsTheNode(t *testing.T) {
	n := newNode(t)
	assert.Equal(t, "unknown", n.verdict(1))
	assert.Contains(t, n.expect(0, "node record"), string(n.object().UID))
	assert.Equal(t, "present", n.verdict(0))
	n.delete()
	assert.Equal(t, "deleted", n.verdict(0))
	n.register()
	assert.Equal(t, "replaced", n.verdict(0))
	n.expect(0, "node record")
	assert.Equal(t, "replaced", n.json("node check")["verdict"], "a new UID must not erase the proof")
}

func answer(status int, body string) func(*node) {
	return func(n *node) {
		n.interpose(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
		})
	}
}

// doubts are the ways in which a Node can seem deleted without proof (kubernetes/kubernetes#115241).
var doubts = map[string]func(*node){
	"a proxy's 404 page":        answer(http.StatusNotFound, "<html>Not Found</html>"),
	"a NotFound for the path":   answer(http.StatusNotFound, `{"kind": "Status", "reason": "NotFound", "details": {}, "code": 404}`),
	"a NotFound for other Node": answer(http.StatusNotFound, `{"kind": "Status", "reason": "NotFound", "details": {"kind": "nodes", "name": "x"}}`),
	"a captive portal":          answer(http.StatusOK, "{}"),
	"no API server":             (*node).cutOff,
	// Another node's credential would not do here: the fleet lock's manifest lets it see every Node.
	"a credential that is refused": func(n *node) { n.kubeconfig = n.UserKubeconfig(n.t, "stranger") },
	"another name":                 func(n *node) { n.name, n.kubeconfig = "mistyped", n.Kubeconfig },
	"an unverified server": func(n *node) {
		n.kubeconfig = lab.WriteKubeconfig(n.t, n.Server, nil, n.credential)
		lab.MustRun(n.t, "kubectl", "--kubeconfig", n.kubeconfig, "config", "set-cluster", "lab", "--insecure-skip-tls-verify")
	},
	"another cluster": func(n *node) { n.kubeconfig = lab.StartControlPlane(n.t, lab.ControlPlaneOptions{}).Kubeconfig },
}

func TestEveryDoubtIsUnknownAndRemovesNothing(t *testing.T) {
	n, runtime := withRuntime(t, lab.Sandbox{Name: "web"})
	n.delete()
	for name, cast := range doubts {
		t.Run(name, func(t *testing.T) {
			doubtful := *n
			doubtful.t = t
			cast(&doubtful)
			assert.Equal(t, "unknown", doubtful.verdict(1))
			assert.Contains(t, doubtful.expect(1, "clear-pods"), "nothing is removed without proof")
			assert.Equal(t, []string{"web"}, runtime.Sandboxes(t))
		})
	}
	n.expect(0, "clear-pods")
	assert.Empty(t, runtime.Sandboxes(t))
}
