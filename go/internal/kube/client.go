package kube

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Manager is our name in an object's managed fields.
	Manager = "slipway"

	requestTimeout = 10 * time.Second
)

// Client reaches the API server on behalf of one node. It reads the kubeconfig when it is first needed, and
// again whenever that or a file that it names has changed.
type Client struct {
	// PluginRunner, if set, is a command that runs the kubeconfig's credential plugin, given as its arguments.
	PluginRunner []string
	// Context, if set, is used in place of the kubeconfig's current one. An operator's client sets it when it first reads that.
	Context string

	kubeconfig, node string
	lastContact      atomic.Pointer[time.Time]
	lastDate         atomic.Pointer[dateReading]

	mutex   sync.Mutex
	current *connection
	// suspect says that the next request must not use the current connection.
	suspect bool
	// urgent counts the callers of KeepFresh.
	urgent int
}

// New returns a client for a kubeconfig, or a list of them as in $KUBECONFIG. An empty path means the pod's
// service account. An operator's client has no node.
func New(kubeconfig, node string) *Client { return &Client{kubeconfig: kubeconfig, node: node} }

// Load is New and Check.
func Load(kubeconfig, node string) (*Client, error) {
	client := New(kubeconfig, node)
	return client, client.Check()
}

// Check reads the kubeconfig. The error is fs.ErrNotExist when a file is only absent, as it is before TLS bootstrap.
func (c *Client) Check() error {
	_, err := c.connection()
	return err
}

// NodeName returns the Node's name.
func (c *Client) NodeName() string { return c.node }

// SetNodeName corrects that, before the first request.
func (c *Client) SetNodeName(name string) { c.node = name }

// LastContact returns when the API server last gave a useful answer.
func (c *Client) LastContact() time.Time {
	if last := c.lastContact.Load(); last != nil {
		return *last
	}
	return time.Time{}
}

func (c *Client) noteContact() { c.lastContact.Store(new(time.Now())) }

// dateReading is the Date of an answer, and when it came.
type dateReading struct{ date, received time.Time }

// ServerTime returns the time by the API server's clock, which is that of its objects' timestamps. It is up to a
// second behind. Before the first answer it is by our own clock.
func (c *Client) ServerTime() time.Time {
	if last := c.lastDate.Load(); last != nil {
		return last.date.Add(time.Since(last.received))
	}
	return time.Now()
}

func (c *Client) noteDate(response *http.Response) {
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		c.lastDate.Store(&dateReading{date, time.Now()})
	}
}

// KeepFresh is for a departure, which cannot wait to find out that a connection has died. Until the release,
// requests use a new one, which is given up within seconds if it stops answering pings.
func (c *Client) KeepFresh() (release func()) {
	add := func(count int) {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.urgent += count
		c.suspect = true
	}
	add(1)
	return func() { add(-1) }
}

// distrust has the next request use another connection, if this one is still the current.
func (c *Client) distrust(timedOut *connection) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.suspect = c.suspect || c.current == timedOut
}

// ErrKubeconfig matches the error of a request that was not made, for lack of a usable kubeconfig.
var ErrKubeconfig = errors.New("no usable kubeconfig")

type kubeconfigError struct{ error }

func (e kubeconfigError) Unwrap() []error { return []error{e.error, ErrKubeconfig} }

func (c *Client) connection() (*connection, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	old := c.current
	if old != nil && !c.suspect && !old.files.changed() {
		return old, nil
	}
	config, files, err := c.readConfig()
	var fresh *connection
	if err == nil {
		fresh, err = c.connect(config, files)
	}
	if err != nil && old != nil { // The file may be half written, and the last credential may still work.
		fresh, err = c.connect(old.config, old.files.now())
	}
	if err != nil {
		return nil, kubeconfigError{err}
	}
	if old != nil {
		old.transport.CloseIdleConnections()
	}
	c.current, c.suspect = fresh, false
	return fresh, nil
}

// ask makes one request, within its time.
func ask[T any](ctx context.Context, c *Client, request func(context.Context, *connection) (T, error)) (answer T, err error) {
	api, err := c.connection()
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request(ctx, api)
}

// tell is ask for a request without an answer.
func (c *Client) tell(ctx context.Context, request func(context.Context, *connection) error) error {
	_, err := ask(ctx, c, func(ctx context.Context, api *connection) (any, error) { return nil, request(ctx, api) })
	return err
}

// Serving reports whether the API server has finished starting, and accepts the credential.
func (c *Client) Serving(ctx context.Context) bool {
	return c.tell(ctx, func(ctx context.Context, api *connection) error {
		return api.core.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}) == nil
}
