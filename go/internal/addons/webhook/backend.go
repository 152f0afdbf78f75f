package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"slipway/internal/addons/cluster"
)

const dialTimeout = 5 * time.Second

// backend names the server behind a webhook, as host:port.
func backend(h hook) string {
	if service := h.ClientConfig.Service; service != nil {
		return fmt.Sprintf("%s.%s.svc:%d", service.Name, service.Namespace, ptr.Deref(service.Port, 443))
	}
	address, err := url.Parse(ptr.Deref(h.ClientConfig.URL, ""))
	if err != nil {
		return ""
	}
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443"))
}

// listens is the weaker check for a webhook that no dry run reaches.
func (p *Prober) listens(ctx context.Context, config admissionv1.WebhookClientConfig) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if config.Service != nil {
		return p.serviceListens(ctx, config)
	}
	dialer := tls.Dialer{Config: &tls.Config{}}
	if len(config.CABundle) > 0 {
		dialer.Config.RootCAs = x509.NewCertPool()
		dialer.Config.RootCAs.AppendCertsFromPEM(config.CABundle)
	}
	connection, err := dialer.DialContext(ctx, "tcp", backend(hook{ClientConfig: config}))
	if err != nil {
		return cluster.NotYet(err.Error())
	}
	_ = connection.Close()
	return nil
}

func (p *Prober) serviceListens(ctx context.Context, config admissionv1.WebhookClientConfig) error {
	namespace, name := config.Service.Namespace, config.Service.Name
	service, err := p.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return err
	}
	port := ptr.Deref(config.Service.Port, 443)
	if !slices.ContainsFunc(service.Spec.Ports, func(served corev1.ServicePort) bool { return served.Port == port }) {
		return cluster.NotYetf("Service %s/%s has no port %d", namespace, name, port)
	}
	list, err := p.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	}) {
		return cluster.NotYetf("Service %s/%s has no ready endpoint", namespace, name)
	}
	if len(config.CABundle) == 0 {
		return cluster.NotYet("its caBundle is empty")
	}
	// The proxy serves only Services with pods, and any status may come from the webhook: only a refusal is telling.
	answer, _ := p.Client.CoreV1().Services(namespace).ProxyGet("https", name, strconv.Itoa(int(port)), "/", nil).DoRaw(ctx)
	if refused.Match(answer) {
		return cluster.NotYetf("the endpoint of Service %s/%s refuses connections", namespace, name)
	}
	return nil
}

var refused = regexp.MustCompile(`error trying to reach service: .*connection refused`)
