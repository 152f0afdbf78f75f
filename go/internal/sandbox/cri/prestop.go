package cri

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	criv1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// maxHookAnswer is how much of an HTTP hook's answer kubelet waits for.
const maxHookAnswer = 10 << 10

// preStop runs a container's hook, if it has one, until the context ends.
func (r *Runtime) preStop(ctx context.Context, c container, address string) error {
	if c.preStop == "" {
		return nil
	}
	var hook corev1.LifecycleHandler
	switch err := json.Unmarshal([]byte(c.preStop), &hook); {
	case err != nil:
		return fmt.Errorf("its annotation is damaged: %w", err)
	case hook.Exec != nil:
		return r.execHook(ctx, c, hook.Exec.Command)
	case hook.HTTPGet != nil:
		return httpHook(ctx, c, hook.HTTPGet, address)
	case hook.Sleep != nil:
		select {
		case <-time.After(time.Duration(min(hook.Sleep.Seconds, 1<<31)) * time.Second):
			return nil
		case <-ctx.Done():
			return errors.New("its sleep outlasts the grace period")
		}
	}
	return errors.New("kubelet runs only exec, httpGet and sleep")
}

func (r *Runtime) execHook(ctx context.Context, c container, command []string) error {
	response, err := r.service.ExecSync(ctx, &criv1.ExecSyncRequest{ContainerId: c.id, Cmd: command})
	if err == nil && response.ExitCode != 0 {
		return fmt.Errorf("it exited with %d: %.200q", response.ExitCode, strings.TrimSpace(string(response.Stdout)+string(response.Stderr)))
	}
	return plain(err)
}

// httpHook takes any answer for success, verifies no certificate and uses no proxy, as kubelet does.
func httpHook(ctx context.Context, c container, hook *corev1.HTTPGetAction, address string) error {
	port, err := c.port(hook.Port.String())
	if err != nil {
		return err
	}
	target, err := url.Parse(hook.Path)
	if err != nil {
		target = &url.URL{Path: hook.Path}
	}
	target.Scheme = strings.ToLower(string(cmp.Or(hook.Scheme, corev1.URISchemeHTTP)))
	target.Host = net.JoinHostPort(cmp.Or(hook.Host, address), port)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	for _, header := range hook.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")

	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}, //nolint:gosec // See above.
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Hostname() != target.Hostname() || len(via) >= 10 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if errors.Is(err, http.ErrSchemeMismatch) {
		request.URL.Scheme = "http"
		request.Header.Del("Authorization")
		response, err = client.Do(request)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxHookAnswer) // The server may well exit in mid-answer.
	return nil
}

// port returns the number of a port that is given by its number or its name.
func (c container) port(given string) (string, error) {
	if _, err := strconv.Atoi(given); err == nil {
		return given, nil
	}
	var ports []corev1.ContainerPort
	_ = json.Unmarshal([]byte(c.ports), &ports) // Then it has none.
	for _, port := range ports {
		if port.Name == given {
			return strconv.Itoa(int(port.ContainerPort)), nil
		}
	}
	return "", fmt.Errorf("the container has no port named %q", given)
}
