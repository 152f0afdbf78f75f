// Package cluster talks to the API server: it applies objects, tells passing errors from lasting
// ones, and waits.
package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/internal/host/textfile"
)

// requestTimeout is above the 30 s that a webhook may take, so that a silent one is named.
const requestTimeout = 40 * time.Second

// Client is a connection to a cluster. It is also what Helm calls a RESTClientGetter.
type Client struct {
	kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Close ends every request for good, even those of Helm and of discovery, which take no context.
	Close context.CancelFunc

	loader    clientcmd.ClientConfig
	config    *rest.Config
	discovery discovery.CachedDiscoveryInterface
	mapper    *restmapper.DeferredDiscoveryRESTMapper

	mutex     sync.Mutex
	refreshed time.Time
}

// Connect reads a kubeconfig: the given one, or else the one that kubectl would. It sends no request.
func Connect(kubeconfig, kubeContext string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	if err := textfile.CheckSize(rules.GetLoadingPrecedence()...); err != nil {
		return nil, err
	}
	c := &Client{loader: clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: kubeContext})}
	var err error
	if c.config, err = c.loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is named in %s", strings.Join(rules.GetLoadingPrecedence(), " or "))
	} else if err != nil {
		return nil, err
	}
	// The API server queues requests fairly by itself, and Await bounds how many are under way.
	c.config.QPS, c.config.Timeout, c.config.WarningHandlerWithContext = -1, requestTimeout, &warnings{}
	var open context.Context
	open, c.Close = context.WithCancel(context.Background())
	c.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return closable{next, open} })
	if c.Interface, err = kubernetes.NewForConfig(c.config); err != nil {
		return nil, err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.config); err != nil {
		return nil, err
	}
	if c.Metadata, err = metadata.NewForConfig(c.config); err != nil {
		return nil, err
	}
	c.discovery = memory.NewMemCacheClient(c.Discovery())
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(c.discovery)
	return c, nil
}

// closable carries requests until a context ends.
type closable struct {
	next http.RoundTripper
	open context.Context
}

func (c closable) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	forget := context.AfterFunc(c.open, cancel)
	context.AfterFunc(ctx, func() { forget() })
	return c.next.RoundTrip(request.WithContext(ctx))
}

// ToRESTConfig returns a copy of the connection's settings.
func (c *Client) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

// ToDiscoveryClient returns the one cache of what the cluster serves.
func (c *Client) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

// ToRESTMapper returns the one map from kinds to resources.
func (c *Client) ToRESTMapper() (meta.RESTMapper, error) { return c.mapper, nil }

// ToRawKubeConfigLoader returns the kubeconfig.
func (c *Client) ToRawKubeConfigLoader() clientcmd.ClientConfig { return c.loader }

// Rediscovering runs a look-up of kinds, and once more on fresh discovery if it misses one.
func Rediscovering[T any](c *Client, lookUp func(meta.RESTMapper) (T, error)) (T, error) {
	result, err := lookUp(c.mapper)
	if !meta.IsNoMatchError(err) {
		return result, err
	}
	c.mutex.Lock()
	// A thousand objects of a new kind share one refresh.
	if time.Since(c.refreshed) > 250*time.Millisecond {
		c.mapper.Reset()
		c.refreshed = time.Now()
	}
	c.mutex.Unlock()
	return lookUp(c.mapper)
}

// Mapping finds the resource of a kind. Without a version, the kind is looked for in every group.
func (c *Client) Mapping(kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	return Rediscovering(c, func(mapper meta.RESTMapper) (*meta.RESTMapping, error) {
		found := kind
		if kind.Version == "" {
			var err error
			if found, err = mapper.KindFor(schema.GroupVersionResource{Resource: strings.ToLower(kind.Kind)}); err != nil {
				return nil, err
			}
		}
		return mapper.RESTMapping(found.GroupKind(), found.Version)
	})
}

// Resource returns the client for a mapping, in a namespace if the kind has one.
func (c *Client) Resource(mapping *meta.RESTMapping, namespace string) dynamic.ResourceInterface {
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return c.Dynamic.Resource(mapping.Resource).Namespace(namespace)
}

// Get reads an object.
func (c *Client) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	mapping, err := c.Mapping(kind)
	if err != nil {
		return nil, err
	}
	return c.Resource(mapping, namespace).Get(ctx, name, metav1.GetOptions{})
}

type quietKey struct{}

// Quietly returns a context in which the API server's warnings are dropped, for objects that the user did not write.
func Quietly(ctx context.Context) context.Context { return context.WithValue(ctx, quietKey{}, true) }

// warnings logs each of the API server's warnings once.
type warnings struct{ seen sync.Map }

func (w *warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if ctx.Value(quietKey{}) != nil {
		return
	}
	if _, seen := w.seen.LoadOrStore(text, true); !seen {
		slog.Warn("the API server says: " + text)
	}
}
