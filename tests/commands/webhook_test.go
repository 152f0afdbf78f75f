package commands

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/http/httptest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// admit has the API server ask a webhook about an operation in the node's namespace. A denial is a 403.
func (n *node) admit(resource string, operation admissionregistrationv1.OperationType, allows func(*admissionv1.AdmissionRequest) bool) {
	n.t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if assert.NoError(n.t, json.NewDecoder(r.Body).Decode(&review)) {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: allows(review.Request)}
			if !review.Response.Allowed {
				review.Response.Result = &metav1.Status{Code: http.StatusForbidden, Message: "not yet"}
			}
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	serving := n.CA.Server(n.t, "127.0.0.1")
	certificate, err := tls.X509KeyPair(serving.Cert, serving.Key)
	require.NoError(n.t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	n.t.Cleanup(server.Close)

	configurations := n.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err = configurations.Create(n.t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: n.name},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name:              "mover.lab.test",
			ClientConfig:      admissionregistrationv1.WebhookClientConfig{URL: &server.URL, CABundle: n.CA.Cert},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: n.name}},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{operation},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}},
			SideEffects: new(admissionregistrationv1.SideEffectClassNoneOnDryRun), AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	n.t.Cleanup(func() {
		assert.NoError(n.t, configurations.Delete(context.Background(), n.name, metav1.DeleteOptions{}))
	})
}
