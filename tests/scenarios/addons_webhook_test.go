package scenarios

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// serveAddonWebhook serves the queueing chart's webhook, with a certificate that the test can replace.
// It marks every Queue but the one named forbidden, which it denies. It converts objects too.
func serveAddonWebhook(t *testing.T, namespace string, issuer *lab.Authority) (reissue func(*lab.Authority)) {
	t.Helper()
	var certificate atomic.Pointer[tls.Certificate]
	reissue = func(issuer *lab.Authority) {
		pair := issuer.Server(t, "webhook."+namespace+".svc")
		parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
		require.NoError(t, err)
		certificate.Store(&parsed)
	}
	reissue(issuer)
	listener, err := tls.Listen("tcp", addonPodAddress+":9443", &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate.Load(), nil },
	})
	require.NoError(t, err)
	server := &http.Server{ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			APIVersion, Kind string
			Request          struct {
				UID, Name, DesiredAPIVersion string
				Objects                      []map[string]any
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&review)
		response := map[string]any{
			"allowed": true, "patchType": "JSONPatch", "patch": []byte(`[{"op":"add","path":"/seen","value":"yes"}]`),
		}
		if review.Request.Name == "forbidden" {
			response = map[string]any{"allowed": false, "status": map[string]any{"code": 500, "message": "no such flavour"}}
		}
		if review.Kind == "ConversionReview" {
			for _, object := range review.Request.Objects {
				object["apiVersion"] = review.Request.DesiredAPIVersion
			}
			response = map[string]any{"result": map[string]any{"status": "Success"}, "convertedObjects": review.Request.Objects}
		}
		response["uid"] = review.Request.UID
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"apiVersion": review.APIVersion, "kind": review.Kind, "response": response})
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return reissue
}

// A script gave up on Kueue's webhook, never made the queues, and reported success.
func TestAddonsLateWebhook(t *testing.T) {
	l := startAddonLab(t)
	bundle := base64.StdEncoding.EncodeToString(l.CA.Cert)
	queueing := func(namespace, values, post string) string {
		return fmt.Sprintf("addons: [{name: queueing, namespace: %s, chart: {path: queueing, values: {caBundle: %s, %s}}, post: [%s]}]",
			namespace, bundle, values, post)
	}

	t.Run("the queue waits for the pod, the listener and the certificate", func(t *testing.T) {
		run := l.begin(t, queueing("late", "gate: started", "queue.yaml"))
		run.WaitForLog(t, "waiting for Deployment late/webhook to roll out")
		// The endpoint is ready before the server listens: kubernetes-sigs/kueue#12037.
		l.open(t, "late", "started")
		run.WaitForLog(t, "connection refused")
		// It listens before its certificate is trusted: cert-manager/cert-manager#2908.
		reissue := serveAddonWebhook(t, "late", lab.NewAuthority(t))
		run.WaitForLog(t, "x509: certificate signed by unknown authority")
		assert.NotContains(t, strings.Join(l.writes(t), "\n"), "queues/batch")
		reissue(l.CA)
		require.Zero(t, run.Wait(t))
		assert.Contains(t, run.Log(), "waiting for MutatingWebhookConfiguration late to answer")
		assert.Equal(t, "yes", l.field(t, "late", "queue/batch", ".seen"))
	})

	t.Run("what the webhook respelt at creation is not written again, but a change or a loss is", func(t *testing.T) {
		serveAddonWebhook(t, "late", l.CA)
		const queue = "{apiVersion: example.org/v1, kind: Queue, metadata: {name: respelt, annotations: null}, seen: %s}"
		file := queueing("late", "gate: started", l.write(t, "respelt.yaml", fmt.Sprintf(queue, "first")))
		l.apply(t, 0, file)
		before := l.writes(t)
		l.apply(t, 0, file)
		assert.Equal(t, before, l.writes(t))
		l.write(t, "respelt.yaml", fmt.Sprintf(queue, "second"))
		l.apply(t, 0, file)
		assert.Equal(t, "second", l.field(t, "late", "queue/respelt", ".seen"))
		l.Kubectl(t, "patch", "--namespace=late", "queue/respelt", "--type=merge", "--patch", `{"seen":null}`)
		l.apply(t, 0, file)
		assert.Equal(t, "second", l.field(t, "late", "queue/respelt", ".seen"))
	})

	t.Run("no queue slips past a webhook whose failures are ignored", func(t *testing.T) {
		run := l.begin(t, queueing("ignored", "failurePolicy: Ignore", "queue.yaml"))
		run.WaitForLog(t, "ignores that as its failurePolicy allows")
		serveAddonWebhook(t, "ignored", l.CA)
		require.Zero(t, run.Wait(t))
		assert.Equal(t, "yes", l.field(t, "ignored", "queue/batch", ".seen"))
	})

	t.Run("a webhook that has not answered by the end fails the run", func(t *testing.T) {
		run := l.begin(t, queueing("never", "", "queue.yaml"))
		run.WaitForLog(t, "connection refused")
		run.Signal(syscall.SIGTERM)
		assert.Equal(t, 1, run.Wait(t))
		assert.Regexp(t, `failed +queueing: .* waiting for MutatingWebhookConfiguration never to answer: .*connection refused`, run.Log())
		assert.Contains(t, run.Log(), "skipped: its post-manifests")
	})

	t.Run("a denial is not retried, whatever its code", func(t *testing.T) {
		serveAddonWebhook(t, "never", l.CA)
		l.write(t, "forbidden.yaml", "{apiVersion: example.org/v1, kind: Queue, metadata: {name: forbidden}}")
		result := l.apply(t, 1, queueing("never", "", "forbidden.yaml"))
		assert.Regexp(t, `Queue never/forbidden failed to be applied from .*forbidden.yaml:1: .*no such flavour`, result.Stdout)
		assert.Equal(t, 1, strings.Count(strings.Join(l.writes(t), "\n"), "queues/forbidden"))
	})

	t.Run("a webhook that no dry run reaches must at least listen", func(t *testing.T) {
		run := l.begin(t, queueing("deletes", "operation: DELETE", ""))
		run.WaitForLog(t, "the endpoint of Service deletes/webhook refuses connections")
		serveAddonWebhook(t, "deletes", l.CA)
		require.Zero(t, run.Wait(t))
		assert.Contains(t, run.Log(), "only its endpoint was checked")
	})

	t.Run("a probe reaches a webhook that is choosy, and is not applied", func(t *testing.T) {
		file := queueing("choosy", `match: "object.metadata.name == 'batch'"`, "queue.yaml")
		run := l.begin(t, strings.Replace(file, "post:", "probes:", 1))
		run.WaitForLog(t, `failed calling webhook "choosy.example.org"`)
		serveAddonWebhook(t, "choosy", l.CA)
		require.Zero(t, run.Wait(t))
		assert.NotContains(t, run.Log(), "only its endpoint was checked")
		assert.Empty(t, l.field(t, "choosy", "queue/batch", ".metadata.name"))
	})

	t.Run("an upgrade applies the chart's crds folder", func(t *testing.T) {
		serveAddonWebhook(t, "ignored", l.CA)
		l.write(t, "queueing/crds/queues.yaml", strings.Replace(
			lab.ReadFile(t, "testdata/addons/queueing/crds/queues.yaml").Text, "plural: queues", "plural: queues, shortNames: [q]", 1))
		l.apply(t, 0, queueing("ignored", "", ""))
		assert.Equal(t, "q", l.field(t, "", "crd/queues.example.org", ".spec.names.shortNames[0]"))
	})

	t.Run("a conversion webhook must convert", func(t *testing.T) {
		l.write(t, "converted.yaml", `
		apiVersion: apiextensions.k8s.io/v1
		kind: CustomResourceDefinition
		metadata: {name: flavours.example.org}
		spec:
			group: example.org
			scope: Cluster
			names: {kind: Flavour, plural: flavours}
			versions:
				- {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
				- {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
			conversion:
				strategy: Webhook
				webhook:
					conversionReviewVersions: [v1]
					clientConfig: {service: {namespace: late, name: webhook}, caBundle: `+bundle+`}`)
		run := l.begin(t, "addons: [{name: flavours, pre: converted.yaml}]")
		run.WaitForLog(t, "waiting for CustomResourceDefinition flavours.example.org to convert")
		serveAddonWebhook(t, "late", l.CA)
		assert.Zero(t, run.Wait(t))
	})
}
