package kube

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"slipway/internal/host/textfile"
)

const maxNodeSize = 8 * textfile.MiB

// Lookup is the API server's own answer about the Node.
type Lookup struct {
	// Node is nil when the API server says that there is none of this name.
	Node *corev1.Node
	// Cluster identifies the CA that vouched for the server. It is empty without verified TLS.
	Cluster string
}

// Lookup asks for a Node. Anything but the Node or the API server's own NotFound for it is an error.
// kubelet's credential alone may ask only for its own.
func (c *Client) Lookup(ctx context.Context, name string) (Lookup, error) {
	return ask(ctx, c, func(ctx context.Context, api *connection) (Lookup, error) { return api.lookup(ctx, name) })
}

// lookup reads the reply itself, because client-go makes up a NotFound from any proxy's 404 page.
func (api *connection) lookup(ctx context.Context, name string) (Lookup, error) {
	address := api.core.RESTClient().Get().Resource("nodes").Name(name).URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return Lookup{}, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := api.http.Do(request)
	var body []byte
	if err == nil {
		defer response.Body.Close()
		body, err = textfile.ReadAll("its answer", response.Body, maxNodeSize)
	}
	if err != nil {
		return Lookup{}, fmt.Errorf("cannot reach the API server: %w: check the network and the kubeconfig's server", err)
	}

	found := Lookup{Cluster: api.cluster(response.TLS)}
	var node corev1.Node
	if response.StatusCode == http.StatusOK && json.Unmarshal(body, &node) == nil && node.Name == name && node.UID != "" {
		found.Node = &node
		return found, nil
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		return Lookup{}, fmt.Errorf("%s answered %s, but not as an API server does: check the kubeconfig's server and any proxy",
			api.config.Host, response.Status)
	}
	if response.StatusCode == http.StatusNotFound && isOwnNotFound(status, name) {
		api.client.noteContact()
		return found, nil
	}
	err = &apierrors.StatusError{ErrStatus: status}
	if IsRefusal(err) {
		return Lookup{}, fmt.Errorf("the API server refused to show Node %s: %w: check --node, and that the kubeconfig is this node's", name, err)
	}
	return Lookup{}, fmt.Errorf("the API server answered %s: %w", response.Status, err)
}

func isOwnNotFound(status metav1.Status, name string) bool {
	details := status.Details
	return status.Reason == metav1.StatusReasonNotFound && details != nil &&
		details.Group == "" && details.Kind == "nodes" && details.Name == name && len(details.Causes) == 0
}

// cluster names a cluster by its CA's key, which survives a renewed CA certificate.
func (api *connection) cluster(connection *tls.ConnectionState) string {
	if connection == nil || len(connection.VerifiedChains) == 0 {
		return ""
	}
	chain := connection.VerifiedChains[0]
	name := fmt.Sprintf("sha256:%x", sha256.Sum256(chain[len(chain)-1].RawSubjectPublicKeyInfo))
	if api.config.CAFile == "" && len(api.config.CAData) == 0 {
		name += " " + api.config.Host // A public CA vouches for many clusters.
	}
	return name
}

// SomeNodes lists the first few Nodes. kubelet's credential alone may not.
func (c *Client) SomeNodes(ctx context.Context) (*corev1.NodeList, error) {
	const few = 10
	return ask(ctx, c, func(ctx context.Context, api *connection) (*corev1.NodeList, error) {
		return api.core.Nodes().List(ctx, metav1.ListOptions{Limit: few})
	})
}

// UpdateNode writes what differs between the Node as it was read and a changed copy, and returns the result.
// It fails with a conflict if the Node has changed since it was read.
func (c *Client) UpdateNode(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error) {
	return c.patchNode(ctx, from, to)
}

// UpdateNodeStatus is UpdateNode for conditions and annotations.
func (c *Client) UpdateNodeStatus(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error) {
	return c.patchNode(ctx, from, to, "status")
}

func (c *Client) patchNode(ctx context.Context, from, to *corev1.Node, subresource ...string) (*corev1.Node, error) {
	unversioned := *from
	unversioned.ResourceVersion = "" // So the patch has it.
	before, beforeErr := json.Marshal(unversioned)
	after, afterErr := json.Marshal(to)
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, corev1.Node{})
	if err := errors.Join(beforeErr, afterErr, err); err != nil {
		return nil, err
	}
	return ask(ctx, c, func(ctx context.Context, api *connection) (*corev1.Node, error) {
		return api.core.Nodes().Patch(ctx, from.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: Manager}, subresource...)
	})
}

// DeleteNode deletes the Node if it is still exactly as given.
func (c *Client) DeleteNode(ctx context.Context, node *corev1.Node) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}}
	return c.tell(ctx, func(ctx context.Context, api *connection) error { return api.core.Nodes().Delete(ctx, c.node, options) })
}
