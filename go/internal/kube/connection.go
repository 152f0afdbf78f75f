package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// After a silence, a connection is sent a ping, and closed if that is not answered in time.
var (
	idlePings   = http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 15 * time.Second}
	urgentPings = http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 4 * time.Second}
)

// connection is the API server by one reading of the kubeconfig.
type connection struct {
	client *Client
	config *rest.Config
	files  stamps

	transport     *http.Transport
	authenticated http.RoundTripper
	http          *http.Client
	core          corev1client.CoreV1Interface

	mutex sync.Mutex
	// abandoned is closed when the last request that was given up has really ended.
	abandoned chan struct{}
}

// connect makes a transport of our own. client-go's are cached, and have no setting for pings.
func (c *Client) connect(config *rest.Config, files stamps) (*connection, error) {
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = Manager
	config.QPS = -1 // The drain paces itself.
	config.WarningHandler = rest.NoWarnings{}

	api := &connection{client: c, config: config, files: files}
	api.transport = &http.Transport{
		Proxy:               proxyOf(config),
		ForceAttemptHTTP2:   true,
		HTTP2:               new(idlePings),
		TLSHandshakeTimeout: requestTimeout,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 32,
	}
	if c.urgent > 0 {
		api.transport.HTTP2 = new(urgentPings)
	}
	api.http = &http.Client{Transport: api}

	settings, err := config.TransportConfig()
	if err == nil && settings.DialHolder != nil { // It closes connections when a plugin gives a new certificate.
		api.transport.DialContext = settings.DialHolder.Dial
	}
	if err == nil {
		api.transport.TLSClientConfig, err = transport.TLSConfigFor(settings)
	}
	if err == nil {
		api.authenticated, err = transport.HTTPWrappersForConfig(settings, api.transport)
	}
	var core *corev1client.CoreV1Client
	if err == nil {
		core, err = corev1client.NewForConfigAndClient(config, api.http)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig %s: %w: repair it, or pass another with --kubeconfig", c.kubeconfig, err)
	}
	api.core = corev1client.New(singleAttempt{core.RESTClient()})
	return api, nil
}

func proxyOf(config *rest.Config) func(*http.Request) (*url.URL, error) {
	if config.Proxy != nil {
		return config.Proxy
	}
	return utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment) // client-go's own default.
}

// RoundTrip ends with the request's context, which client-go ignores while it waits for a credential plugin.
func (api *connection) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if err := api.awaitAbandoned(ctx); err != nil {
		return nil, err
	}
	var response *http.Response
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		response, err = api.authenticated.RoundTrip(request) //nolint:bodyclose // The caller does, or the context has.
	}()
	select {
	case <-ended:
	case <-ctx.Done():
		api.mutex.Lock()
		api.abandoned = ended
		api.mutex.Unlock()
		return nil, api.giveUp(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return nil, api.giveUp(ctx)
	}
	if err == nil && response.StatusCode < http.StatusMultipleChoices {
		api.client.noteContact()
		api.client.noteDate(response)
	}
	return response, err
}

// awaitAbandoned keeps requests from piling up behind a plugin that hangs.
func (api *connection) awaitAbandoned(ctx context.Context) error {
	api.mutex.Lock()
	abandoned := api.abandoned
	api.mutex.Unlock()
	if abandoned == nil {
		return nil
	}
	select {
	case <-abandoned:
		return nil
	case <-ctx.Done():
		return api.giveUp(ctx)
	}
}

// giveUp blames the connection for a timeout, unless a plugin may be the cause. Pings then find a dead one.
func (api *connection) giveUp(ctx context.Context) error {
	switch {
	case !errors.Is(ctx.Err(), context.DeadlineExceeded):
	case api.config.ExecProvider != nil:
		return fmt.Errorf("%w, in the request or in the kubeconfig's credential plugin", ctx.Err())
	default:
		api.client.distrust(api)
	}
	return ctx.Err()
}

// singleAttempt keeps client-go from obeying Retry-After ten times within a call.
type singleAttempt struct{ rest.Interface }

func (s singleAttempt) Get() *rest.Request    { return s.Interface.Get().MaxRetries(0) }
func (s singleAttempt) Post() *rest.Request   { return s.Interface.Post().MaxRetries(0) }
func (s singleAttempt) Put() *rest.Request    { return s.Interface.Put().MaxRetries(0) }
func (s singleAttempt) Delete() *rest.Request { return s.Interface.Delete().MaxRetries(0) }

func (s singleAttempt) Patch(kind types.PatchType) *rest.Request {
	return s.Interface.Patch(kind).MaxRetries(0)
}
