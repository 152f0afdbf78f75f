package kube

import (
	"cmp"
	"net/http"

	"k8s.io/client-go/rest"
)

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// FirstHop returns where a client with a kubeconfig connects to: the API server, or else the proxy that
// the kubeconfig or the environment names for it.
func FirstHop(kubeconfig string) (host, port string, err error) {
	config, err := New(kubeconfig, "node").loadConfig()
	if err != nil {
		return "", "", err
	}
	address, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "", "", err
	}
	proxy, err := proxyOf(config)(&http.Request{URL: address})
	address = cmp.Or(proxy, address)
	return address.Hostname(), cmp.Or(address.Port(), defaultPorts[address.Scheme]), err
}
