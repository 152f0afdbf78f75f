// Package kube asks the API server about one node, within what kubelet's credential allows.
//
// It uses a REST client with a scheme of its own: client-go's typed clients register every API group,
// which costs megabytes of memory on every node.
package kube

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"slipway/internal/host/boot"
)

const (
	// Manager is our name in an object's managed fields.
	Manager = "slipway"

	requestTimeout = 10 * time.Second
)

// Client reaches the API server on behalf of one node.
type Client struct {
	// Name is the Node's name.
	Name string

	config      *rest.Config
	http        *http.Client
	rest        *rest.RESTClient
	lastContact atomic.Int64
}

// Load reads a kubeconfig, or a list of them as in $KUBECONFIG. An empty path means the pod's service
// account. The error is fs.ErrNotExist when a file is only absent, as it is before TLS bootstrap.
func Load(kubeconfig, node string) (*Client, error) {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), policyv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	client := &Client{Name: node, config: config}
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = Manager
	config.QPS = -1 // The drain paces itself.
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return contactNoter{next, client} })
	if client.http, err = rest.HTTPClientFor(config); err == nil {
		client.rest, err = rest.RESTClientForConfigAndClient(config, client.http)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig %s: %w: repair it, or pass another with --kubeconfig", kubeconfig, err)
	}
	return client, nil
}

// LastContact returns the uptime at which the API server last gave a useful answer.
func (c *Client) LastContact() time.Duration { return time.Duration(c.lastContact.Load()) }

func (c *Client) noteContact() { c.lastContact.Store(int64(boot.Uptime())) }

type contactNoter struct {
	next   http.RoundTripper
	client *Client
}

func (n contactNoter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(request)
	if err == nil && response.StatusCode < http.StatusMultipleChoices {
		n.client.noteContact()
	}
	return response, err
}

// request makes one attempt. client-go would otherwise obey Retry-After ten times within a call.
func (c *Client) request(verb string) *rest.Request {
	return c.rest.Verb(verb).MaxRetries(0).Timeout(requestTimeout)
}

// Lazy returns a function that loads the kubeconfig until that has worked once.
func Lazy(kubeconfig, node string) func() (*Client, error) {
	var mutex sync.Mutex
	var client *Client
	return func() (_ *Client, err error) {
		mutex.Lock()
		defer mutex.Unlock()
		if client == nil {
			client, err = Load(kubeconfig, node)
		}
		return client, err
	}
}
