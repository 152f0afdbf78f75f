package command

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func object(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}\n", apiVersion, kind, name, rest)
}

// planWith plans add-ons that may name the chart with its template, and late.yaml.
func planWith(t *testing.T, addons, template, late string) (code int, stderr string) {
	t.Helper()
	workspace(t, map[string]string{"f": "addons: [" + addons + "]", "chart/templates/t.yaml": "---\n" + template, "late.yaml": late})
	code, _, stderr = run(t, "plan", "f")
	return code, stderr
}

func TestNeedsAtOneRemove(t *testing.T) {
	const certManager = "cert-manager.io/v1"
	mounting := func(volume string) string { return pod("containers: [{}], volumes: [{"+volume+"}]") + "\n" }
	claim := func(spec string) string {
		return mounting("persistentVolumeClaim: {claimName: data}") + object("v1", "PersistentVolumeClaim", "data", "spec: {"+spec+"}")
	}
	class := object("storage.k8s.io/v1", "StorageClass", "fast", "provisioner: disks.example.org")
	certificate := func(issuer string) string {
		return mounting("secret: {secretName: tls}") + object(certManager, "Certificate", "serving", "spec: {secretName: tls, issuerRef: {"+issuer+"}}")
	}
	for name, c := range map[string]struct{ template, late, want string }{
		"a pod's RuntimeClass": {
			pod("containers: [{}], runtimeClassName: gvisor"), object("node.k8s.io/v1", "RuntimeClass", "gvisor", ""), "RuntimeClass gvisor"},
		"a claim's StorageClass": {claim("storageClassName: fast"), class, "StorageClass fast"},
		"the default StorageClass": {
			claim(""), strings.Replace(class, "name: fast", "name: fast, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}", 1), "StorageClass fast"},
		"a StatefulSet's StorageClass": {
			object("apps/v1", "StatefulSet", "db", "spec: {volumeClaimTemplates: [{spec: {storageClassName: fast}}]}"), class, "StorageClass fast"},
		"an ephemeral volume's StorageClass": {
			mounting("ephemeral: {volumeClaimTemplate: {spec: {storageClassName: fast}}}"), class, "StorageClass fast"},
		"a StorageClass in the old annotation": {
			strings.Replace(claim(""), "{name: data}", "{name: data, annotations: {volume.beta.kubernetes.io/storage-class: fast}}", 1), class, "StorageClass fast"},
		"a claim's volume": {claim("volumeName: disk"), object("v1", "PersistentVolume", "disk", ""), "PersistentVolume disk"},
		"a StorageClass's driver": {
			claim("storageClassName: fast") + class, object("storage.k8s.io/v1", "CSIDriver", "disks.example.org", ""), "CSIDriver disks.example.org"},
		"a mounted Secret's Certificate": {
			mounting("secret: {secretName: tls}"), object(certManager, "Certificate", "serving", "spec: {secretName: tls}"), "Secret default/tls"},
		"a Certificate's Issuer": {certificate("name: own"), object(certManager, "Issuer", "own", ""), "Issuer default/own"},
		"a Certificate's ClusterIssuer": {
			certificate("name: own, kind: ClusterIssuer"), object(certManager, "ClusterIssuer", "own", ""), "ClusterIssuer own"},
		"an Issuer's key": {
			certificate("name: own") + object(certManager, "Issuer", "own", "spec: {ca: {secretName: root}}"), object("v1", "Secret", "root", ""), "Secret default/root"},
		"a mounted Secret's ClusterExternalSecret": {
			mounting("secret: {secretName: token}"),
			object("external-secrets.io/v1", "ClusterExternalSecret", "token", "spec: {namespaces: [other, default]}"), "Secret default/token"},
		"the StorageClass of an operator's claims": {
			object("monitoring.coreos.com/v1", "Prometheus", "main", "spec: {storage: {volumeClaimTemplate: {spec: {storageClassName: fast}}}}"), class, "StorageClass fast"},
		"a Secret that is named beside a sidecar": {
			object("monitoring.coreos.com/v1", "Prometheus", "main", "spec: {secrets: [etcd], containers: [{name: proxy}]}"),
			object("v1", "Secret", "etcd", ""), "Secret default/etcd"},
		"an ExternalSecret's store": {
			mounting("secret: {secretName: token}") + object("external-secrets.io/v1", "ExternalSecret", "token", "spec: {secretStoreRef: {name: vault}}"),
			object("external-secrets.io/v1", "SecretStore", "vault", ""), "SecretStore default/vault"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, addons := range []string{"{name: a, chart: chart, post: late.yaml}", "{name: a, chart: chart}, {name: b, needs: a, pre: late.yaml}"} {
				code, stderr := planWith(t, addons, c.template, c.late)
				assert.Equal(t, 2, code, addons)
				assert.Contains(t, stderr, "needs "+c.want)
			}
			code, stderr := planWith(t, "{name: a, pre: late.yaml, chart: chart}", c.template, c.late)
			assert.Zero(t, code)
			assert.Empty(t, stderr)
		})
	}
}

func TestAnAddonBesideThatBringsAClassGetsOnlyAWarning(t *testing.T) {
	code, stderr := planWith(t, "{name: a, chart: chart}, {name: b, pre: late.yaml}",
		pod("containers: [{}], runtimeClassName: gvisor"), object("node.k8s.io/v1", "RuntimeClass", "gvisor", ""))
	assert.Zero(t, code)
	assert.Regexp(t, "^warning: .*add b to the needs of a", stderr)
}

func TestWhatIsReadOnlyLaterMayComeLater(t *testing.T) {
	secret := object("v1", "Secret", "site-tls", "")
	for name, c := range map[string]struct{ template, late string }{
		"an Ingress's certificate": {object("networking.k8s.io/v1", "Ingress", "site", "spec: {tls: [{secretName: {{ .Values.tls.secretName }}}]}"), secret},
		"a Gateway's certificate": {
			object("gateway.networking.k8s.io/v1", "Gateway", "site", "spec: {listeners: [{tls: {certificateRefs: [{kind: Secret, name: site-tls}]}}]}"), secret},
		"a CronJob's volume": {
			object("batch/v1", "CronJob", "backup", "spec: {jobTemplate: {spec: {template: {spec: {containers: [{}], volumes: [{secret: {secretName: site-tls}}]}}}}}"), secret},
		"the class whose volumes an operator makes": {
			object("local.storage.openshift.io/v1", "LocalVolume", "disks", "spec: {storageClassDevices: [{storageClassName: fast}]}"),
			object("storage.k8s.io/v1", "StorageClass", "fast", "")},
		"the class of a claim that nothing mounts": {
			object("v1", "PersistentVolumeClaim", "data", "spec: {storageClassName: fast}"), object("storage.k8s.io/v1", "StorageClass", "fast", "")},
	} {
		t.Run(name, func(t *testing.T) {
			code, stderr := planWith(t, "{name: a, chart: {path: chart, values: {tls: {secretName: site-tls}}}, post: late.yaml}", c.template, c.late)
			assert.Zero(t, code)
			assert.Empty(t, stderr)
		})
	}
}

func TestAWebhookThatMustAdmitItsOwnPodsIsPointedOut(t *testing.T) {
	server := object("v1", "Service", "guard", "spec: {selector: {app: guard}}") +
		object("apps/v1", "Deployment", "guard", "spec: {template: {metadata: {labels: {app: guard}}}}")
	const pods = "rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]"
	for hook, warns := range map[string]bool{
		pods: true,
		"rules: [{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*/*']}]":                                   true,
		strings.Replace(pods, "CREATE", "DELETE", 1):                                                                               false,
		pods + ", failurePolicy: Ignore":                                                                                           false,
		pods + ", objectSelector: {matchLabels: {inject: 'yes'}}":                                                                  false,
		pods + ", namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [default]}]}": false,
	} {
		code, stderr := planWith(t, "{name: a, pre: late.yaml}", "", server+object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "guard",
			"webhooks: [{name: guard.example.org, clientConfig: {service: {namespace: default, name: guard}}, "+hook+"}]"))
		assert.Zero(t, code, stderr)
		assert.Equal(t, warns, strings.Contains(stderr, "matches the pods of Deployment default/guard"), hook)
	}
}

func TestAWorkloadWithoutPodsWaitsForNothing(t *testing.T) {
	code, stderr := planWith(t, "{name: a, chart: chart, post: late.yaml}",
		strings.Replace(pod("containers: [{}], runtimeClassName: gvisor"), "spec: {", "spec: {replicas: 0, ", 1), object("node.k8s.io/v1", "RuntimeClass", "gvisor", ""))
	assert.Zero(t, code, stderr)
}

func TestAWebhookNeedsTheCertificateOfItsCABundle(t *testing.T) {
	webhook := object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "guard, annotations: {cert-manager.io/inject-ca-from: default/serving}",
		"webhooks: [{name: guard.example.org, clientConfig: {service: {namespace: default, name: guard}}}]")
	certificate := object("cert-manager.io/v1", "Certificate", "serving", "")
	code, stderr := planWith(t, "{name: a, chart: chart}, {name: b, needs: a, pre: late.yaml}", webhook, certificate)
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "needs Certificate default/serving")
	code, stderr = planWith(t, "{name: a, pre: late.yaml, chart: chart}", webhook, certificate)
	assert.Zero(t, code, stderr)
}
