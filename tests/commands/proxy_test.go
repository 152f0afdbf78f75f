package commands

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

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
	api := httputil.NewSingleHostReverseProxy(target)
	api.FlushInterval, api.ErrorLog = -1, quiet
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
	n.kubeconfig = lab.WriteKubeconfig(n.t, proxy.URL, n.CA.Cert, n.credential)
}

// cutOff gives the node a kubeconfig whose server refuses connections.
func (n *node) cutOff() {
	n.kubeconfig = lab.WriteKubeconfig(n.t, "https://127.0.0.1:1", n.CA.Cert, n.credential)
}
