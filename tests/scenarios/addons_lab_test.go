package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// addonUser is the administrator that slipway-addons runs as, so that the audit log tells its requests apart.
const addonUser = "addons"

const addonAuditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: Metadata, users: [` + addonUser + `], verbs: [create, update, patch, delete, deletecollection]}
`

// addonLab is a control plane with the workload controllers, and a folder for add-on files.
type addonLab struct {
	*lab.ControlPlane
	dir, kubeconfig, audit string
}

func startAddonLab(t testing.TB, flags ...string) *addonLab {
	t.Helper()
	l := &addonLab{dir: t.TempDir(), audit: filepath.Join(t.TempDir(), "audit.log")}
	require.NoError(t, os.CopyFS(l.dir, os.DirFS("testdata/addons")))
	l.ControlPlane = lab.StartControlPlane(t, lab.ControlPlaneOptions{Flags: append(flags,
		// There is no kube-proxy, so the API server must call a Service's endpoints itself.
		"--enable-aggregator-routing",
		"--audit-log-path", l.audit, "--audit-policy-file", l.write(t, "audit.yaml", addonAuditPolicy),
	)})
	l.kubeconfig = l.UserKubeconfig(t, addonUser, "system:masters")
	l.StartControllers(t, "deployment,replicaset,daemonset,job,ttl-after-finished,endpoint,endpointslice,clusterrole-aggregation")
	startAddonKubelet(t, l.Cluster)
	// The scenarios' short deadlines must not be spent on the controllers' start.
	l.Kubectl(t, "create", "deployment", "first", "--namespace=kube-public", "--image=localhost/first")
	l.Kubectl(t, "rollout", "status", "deployment/first", "--namespace=kube-public", "--timeout=3m")
	return l
}

// write writes a file, in which a tab stands for two spaces.
func (l *addonLab) write(t testing.TB, name, text string) string {
	t.Helper()
	return lab.WriteFile(t, filepath.Join(l.dir, name), []byte(strings.ReplaceAll(text, "\t", "  ")))
}

// chart writes a chart of one template.
func (l *addonLab) chart(t testing.TB, name, template string) {
	t.Helper()
	l.write(t, name+"/Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0}")
	l.write(t, name+"/templates/all.yaml", template)
}

func (l *addonLab) args(t testing.TB, command, file string, flags []string) []string {
	t.Helper()
	return append([]string{command, l.write(t, "addons.yaml", file), "--kubeconfig", l.kubeconfig, "--timeout", "2m"}, flags...)
}

// apply runs slipway-addons on the text of an add-on file, and requires an exit code.
func (l *addonLab) apply(t testing.TB, code int, file string, flags ...string) lab.Result {
	t.Helper()
	result := lab.Run(t, "slipway-addons", l.args(t, "apply", file, flags)...)
	require.Equal(t, code, result.Code, "%s%s", result.Stderr, result.Stdout)
	return result
}

// applyInVain requires that a run succeeds, and writes nothing.
func (l *addonLab) applyInVain(t testing.TB, file string) lab.Result {
	t.Helper()
	before := len(l.writes(t))
	result := l.apply(t, 0, file)
	require.Empty(t, l.writes(t)[before:], result.Stderr)
	return result
}

// diff is like apply, and requires that nothing is written.
func (l *addonLab) diff(t testing.TB, code int, file string, flags ...string) string {
	t.Helper()
	before := len(l.writes(t))
	result := lab.Run(t, "slipway-addons", l.args(t, "diff", file, flags)...)
	require.Equal(t, code, result.Code, "%s%s", result.Stderr, result.Stdout)
	require.Empty(t, l.writes(t)[before:])
	return result.Stdout
}

// begin is apply in the background.
func (l *addonLab) begin(t testing.TB, file string, flags ...string) *lab.Process {
	t.Helper()
	return lab.Start(t, exec.Command(lab.Tool(t, "slipway-addons"), l.args(t, "apply", file, flags)...))
}

func (l *addonLab) helm(t testing.TB, args ...string) string {
	t.Helper()
	return lab.MustRun(t, "env", append([]string{"HOME=" + l.dir, lab.Tool(t, "helm"), "--kubeconfig", l.Kubeconfig}, args...)...)
}

// revisions returns the status of each revision of a release, as helm gives it.
func (l *addonLab) revisions(t testing.TB, namespace, release string) (statuses []string) {
	t.Helper()
	var history []struct{ Status string }
	require.NoError(t, json.Unmarshal([]byte(l.helm(t, "history", release, "--namespace", namespace, "--output", "json")), &history))
	for _, revision := range history {
		statuses = append(statuses, revision.Status)
	}
	return statuses
}

// field returns a field of an object such as configmap/settings, or "" if the object is absent.
func (l *addonLab) field(t testing.TB, namespace, object, path string) string {
	t.Helper()
	return l.Kubectl(t, "get", object, "--namespace", namespace, "--ignore-not-found", "--output", "jsonpath={"+path+"}")
}

func (l *addonLab) exists(t testing.TB, namespace, object string) bool {
	t.Helper()
	return l.field(t, namespace, object, ".metadata.name") != "" && l.field(t, namespace, object, ".metadata.deletionTimestamp") == ""
}

// addonCRD defines a namespaced kind of example.org. The version has at least its schema.
func addonCRD(kind, version string) string {
	return fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]ss.example.org},
 spec: {group: example.org, scope: Namespaced, names: {kind: %[1]s, plural: %[2]ss}, versions: [{name: v1, served: true, storage: true, %[3]s}]}}
`, kind, strings.ToLower(kind), version)
}

const addonAnySchema = "schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"

func addonConfigMap(name, data string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}\n", name, data)
}

// open creates the ConfigMap that some pods await.
func (l *addonLab) open(t testing.TB, namespace, gate string) {
	t.Helper()
	_, err := l.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: gate}}, metav1.CreateOptions{})
	require.NoError(t, err)
}

// writes lists every write that slipway-addons has asked for, but for dry runs and its Lease.
func (l *addonLab) writes(t testing.TB) []string {
	t.Helper()
	log, err := os.ReadFile(l.audit)
	require.NoError(t, err)
	writes := []string{}
	for line := range strings.Lines(string(log)) {
		var event struct{ Verb, RequestURI string }
		if json.Unmarshal([]byte(line), &event) == nil && !strings.Contains(event.RequestURI, "dryRun=All") && !strings.Contains(event.RequestURI, "/leases") {
			writes = append(writes, event.Verb+" "+event.RequestURI)
		}
	}
	return writes
}
