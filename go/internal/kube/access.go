package kube

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
)

// Access is something that a credential may or may not do.
type Access = authorizationv1.ResourceAttributes

// May asks the API server's authorizer. A SelfSubjectAccessReview is answered, not stored.
func (c *Client) May(ctx context.Context, access Access) (bool, error) {
	return ask(ctx, c, func(ctx context.Context, api *connection) (bool, error) {
		client, err := authorizationv1client.NewForConfigAndClient(api.config, api.http)
		if err != nil {
			return false, err
		}
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &access}}
		review, err = client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}

// Certificate returns the client certificate, or nil if the credential is of another kind.
func (c *Client) Certificate() *x509.Certificate {
	api, err := c.connection()
	if err != nil {
		return nil
	}
	data := api.config.CertData
	if len(data) == 0 && api.config.CertFile != "" {
		data, _ = os.ReadFile(api.config.CertFile) // Connecting has read it.
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return certificate
		}
	}
	return nil
}

// CredentialNode returns the name of the Node that the client certificate is for. It is empty for any other credential.
func (c *Client) CredentialNode() string {
	certificate := c.Certificate()
	if certificate == nil || !slices.Contains(certificate.Subject.Organization, "system:nodes") {
		return ""
	}
	name, isNode := strings.CutPrefix(certificate.Subject.CommonName, "system:node:")
	if !isNode || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ""
	}
	return name
}
