package commands

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"slipway/tests/lab"
)

// fault handles a request in the API server's place, and may pass it on.
type fault func(w http.ResponseWriter, r *http.Request, api http.Handler)

// interpose puts a proxy between the node and the API server, with a certificate from the cluster's CA.
func (n *node) interpose(handle fault) {
	n.t.Helper()
	target, err := url.Parse(n.Server)
	require.NoError(n.t, err)
	quiet := log.New(io.Discard, "", 0)
	api := &httputil.ReverseProxy{FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.URL.Path = strings.Replace(r.Out.URL.Path, "/kube-system/configmaps/", "/"+n.lockNamespace+"/configmaps/", 1)
	}}
	api.Transport, err = rest.TransportFor(&rest.Config{
		TLSClientConfig: rest.TLSClientConfig{CAData: n.CA.Cert, CertData: n.credential.Cert, KeyData: n.credential.Key},
	})
	require.NoError(n.t, err)

	serving := n.CA.Server(n.t, "127.0.0.1")
	certificate, err := tls.X509KeyPair(serving.Cert, serving.Key)
	require.NoError(n.t, err)
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, api) }))
	proxy.TLS, proxy.EnableHTTP2, proxy.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, true, quiet
	proxy.StartTLS()
	n.t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	n.proxy, n.kubeconfig = proxy.URL, lab.WriteKubeconfig(n.t, proxy.URL, n.CA.Cert, n.credential)
}

// inflict has the node's requests meet a fault from now on, or none. It reaches only commands that began after its first call.
func (n *node) inflict(handle fault) {
	n.t.Helper()
	if handle == nil {
		handle = func(w http.ResponseWriter, r *http.Request, api http.Handler) { api.ServeHTTP(w, r) }
	}
	if n.fault == nil {
		n.fault = new(atomic.Pointer[fault])
		n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) { (*n.fault.Load())(w, r, api) })
	}
	n.fault.Store(&handle)
}

// refuse answers the requests that match with an error, and returns their count.
func (n *node) refuse(code int, matches func(*http.Request) bool) *atomic.Int64 {
	var count atomic.Int64
	n.inflict(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if !matches(r) {
			api.ServeHTTP(w, r)
			return
		}
		count.Add(1)
		writeStatus(w, code)
	})
	return &count
}

func everything(*http.Request) bool { return true }

// writesNode leaves out the status, which the daemon publishes beside its work.
func writesNode(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/nodes/") && !strings.HasSuffix(r.URL.Path, "/status")
}

func writesLock(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/configmaps/")
}

func evicts(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/eviction") }

// writeStatus fails a request as the API server would.
func writeStatus(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "reason": %q, "message": %q}`, code,
		map[int]string{401: "Unauthorized", 403: "Forbidden", 404: "NotFound", 410: "Expired", 429: "TooManyRequests"}[code], http.StatusText(code))
}

// cutOff gives the node a kubeconfig whose server refuses connections.
func (n *node) cutOff() {
	n.kubeconfig = lab.WriteKubeconfig(n.t, "https://127.0.0.1:1", n.CA.Cert, n.credential)
}
