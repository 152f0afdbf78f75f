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

	"slipway/internal/host/textfile"
)

const maxNodeSize = 8 * textfile.MiB

// Sighting is the API server's own answer about the Node.
type Sighting struct {
	// Node is nil when the API server says that there is none of this name.
	Node *corev1.Node
	// Cluster identifies the CA that vouched for the server. It is empty without verified TLS.
	Cluster string
}

// Look asks for the Node. Anything but the Node or the API server's own NotFound for it is an error.
//
// It reads the reply itself, because client-go makes up a NotFound from any proxy's 404 page.
func (c *Client) Look(ctx context.Context) (Sighting, error) { return c.LookFor(ctx, c.Name) }

// LookFor is Look for any Node, which kubelet's credential alone may not ask about.
func (c *Client) LookFor(ctx context.Context, name string) (Sighting, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.rest.Get().Resource("nodes").Name(name).URL().String(), nil)
	if err != nil {
		return Sighting{}, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := c.http.Do(request)
	var body []byte
	if err == nil {
		defer response.Body.Close()
		body, err = textfile.ReadAll("its answer", response.Body, maxNodeSize)
	}
	if err != nil {
		return Sighting{}, fmt.Errorf("cannot reach the API server: %w: check the network and the kubeconfig's server", err)
	}

	sighting := Sighting{Cluster: c.cluster(response.TLS)}
	var node corev1.Node
	if response.StatusCode == http.StatusOK && json.Unmarshal(body, &node) == nil && node.Name == name && node.UID != "" {
		sighting.Node = &node
		return sighting, nil
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		return Sighting{}, fmt.Errorf("%s answered %s, but not as an API server does: check the kubeconfig's server and any proxy",
			c.config.Host, response.Status)
	}
	if response.StatusCode == http.StatusNotFound && isOwnNotFound(status, name) {
		c.noteContact()
		return sighting, nil
	}
	err = &apierrors.StatusError{ErrStatus: status}
	if IsRefusal(err) {
		return Sighting{}, fmt.Errorf("the API server refused to show Node %s: %w: check --node, and that the kubeconfig is this node's", name, err)
	}
	return Sighting{}, fmt.Errorf("the API server answered %s: %w", response.Status, err)
}

func isOwnNotFound(status metav1.Status, name string) bool {
	details := status.Details
	return status.Reason == metav1.StatusReasonNotFound && details != nil &&
		details.Group == "" && details.Kind == "nodes" && details.Name == name && len(details.Causes) == 0
}

// cluster names a cluster by its CA's key, which survives a renewed CA certificate.
func (c *Client) cluster(connection *tls.ConnectionState) string {
	if connection == nil || len(connection.VerifiedChains) == 0 {
		return ""
	}
	chain := connection.VerifiedChains[0]
	name := fmt.Sprintf("sha256:%x", sha256.Sum256(chain[len(chain)-1].RawSubjectPublicKeyInfo))
	if c.config.CAFile == "" && len(c.config.CAData) == 0 {
		name += " " + c.config.Host // A public CA vouches for many clusters.
	}
	return name
}

// IsRefusal reports whether the API server rejected the credential or what it asked for.
func IsRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

// ErrNoNode means that the API server has no Node of our name.
var ErrNoNode = errors.New("check --node, and that kubelet has registered")

// Node returns the Node, or an error that is ErrNoNode.
func (c *Client) Node(ctx context.Context) (*corev1.Node, error) {
	sighting, err := c.Look(ctx)
	if err == nil && sighting.Node == nil {
		err = fmt.Errorf("the cluster has no Node %s: %w", c.Name, ErrNoNode)
	}
	return sighting.Node, err
}

// PatchNode applies a merge patch, and returns the result.
func (c *Client) PatchNode(ctx context.Context, patch any) (*corev1.Node, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	var node corev1.Node
	return &node, c.request(http.MethodPatch).SetHeader("Content-Type", string(types.MergePatchType)).
		Resource("nodes").Name(c.Name).Param("fieldManager", Manager).Body(body).Do(ctx).Into(&node)
}

// DeleteNode deletes the Node if it is still exactly as given.
func (c *Client) DeleteNode(ctx context.Context, node *corev1.Node) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}}
	return c.request(http.MethodDelete).Resource("nodes").Name(c.Name).Body(options).Do(ctx).Error()
}

// ReadyIn reports whether kubelet has found the node Ready in the given boot, not in an earlier one.
func ReadyIn(node *corev1.Node, bootID string) bool {
	if reported := node.Status.NodeInfo.BootID; reported != "" && reported != bootID {
		return false
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}
