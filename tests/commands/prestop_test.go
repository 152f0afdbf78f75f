package commands

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
)

func requireOrder(t *testing.T, log string, lines ...string) {
	t.Helper()
	rest := log
	for _, line := range lines {
		_, after, found := strings.Cut(rest, line)
		require.True(t, found, "%q is missing or too early in:\n%s", line, log)
		rest = after
	}
}

func execHook(script string) string {
	return fmt.Sprintf(`{"exec": {"command": ["sh", "-c", %q]}}`, script)
}

func (n *node) withRuntime() *lab.Runtime {
	runtime := lab.StartContainerd(n.t)
	n.socket = runtime.Socket
	return runtime
}

// kubernetes/kubernetes#29292
func TestPreStopHooksOfEachKindRunBeforeTheSignal(t *testing.T) {
	n := newNode(t)
	runtime := n.withRuntime()
	// At the Node's own address, where no server on every interface would hide a wrong one.
	asked := make(chan string, 3)
	serve := func(start func(*httptest.Server)) (port string) {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			pod := strings.TrimPrefix(r.URL.Path, "/")
			asked <- fmt.Sprint(r.URL, " ", r.Header.Get("X-Why"), " ", strings.Contains(runtime.Log(t), pod+"/c got SIGTERM"))
		}))
		listener, err := net.Listen("tcp", "127.0.0.7:0")
		require.NoError(t, err)
		require.NoError(t, server.Listener.Close())
		server.Listener = listener
		start(server)
		t.Cleanup(server.Close)
		_, port, _ = net.SplitHostPort(listener.Addr().String())
		return port
	}
	plain, secure := serve((*httptest.Server).Start), serve((*httptest.Server).StartTLS)
	n.patch(`{"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.7"}]}}`, "status")
	n.expect(0, "node record")

	pod := func(name string, container lab.PodContainer) lab.Sandbox {
		container.Name = "c"
		return lab.Sandbox{Name: name, HostNetwork: true, Grace: 60, Containers: []lab.PodContainer{container}}
	}
	runtime.RunPods(t,
		pod("exec", lab.PodContainer{PreStop: execHook("sleep 1; echo exec hook >>/shared/log")}),
		pod("failing", lab.PodContainer{PreStop: execHook("echo no such queue; exit 3")}),
		pod("sleep", lab.PodContainer{PreStop: `{"sleep": {"seconds": 8}}`}),
		pod("http", lab.PodContainer{
			PreStop: `{"httpGet": {"path": "/http?now=1", "port": "admin", "scheme": "HTTP", "httpHeaders": [{"name": "X-Why", "value": "stop"}]}}`,
			Ports:   `[{"name": "admin", "containerPort": ` + plain + `}]`,
		}),
		pod("https", lab.PodContainer{PreStop: `{"httpGet": {"path": "https", "port": ` + secure + `, "scheme": "HTTPS"}}`}),
		pod("damaged", lab.PodContainer{PreStop: `{"exec`}),
	)
	out := n.expect(0, "clear-pods", "--shutdown")

	log := runtime.Log(t)
	requireOrder(t, log, "exec hook", "exec/c got SIGTERM", "exec/c finished")
	requireOrder(t, log, "failing/c finished", "sleep/c got SIGTERM", "sleep/c finished")
	require.Len(t, asked, 2)
	assert.ElementsMatch(t, []string{"/http?now=1 stop false", "/https  false"}, []string{<-asked, <-asked})
	assert.Contains(t, out, `in pod default/failing failed: it exited with 3: "no such queue"`)
	assert.Equal(t, 6, strings.Count(log, "finished"))
}

func TestAHookThatHangsLeavesTheSignalItsTime(t *testing.T) {
	n := newNode(t)
	runtime := n.withRuntime()
	runtime.RunPods(t, lab.Sandbox{Name: "pod", HostNetwork: true, Grace: 4, Containers: []lab.PodContainer{
		{Name: "exec", PreStop: execHook("sleep 1000")}, {Name: "sleep", PreStop: `{"sleep": {"seconds": 1000}}`},
	}})
	n.expect(0, "clear-pods", "--shutdown")
	assert.Equal(t, 2, strings.Count(runtime.Log(t), "got SIGTERM"))
}

func withSidecars(names ...string) podOption {
	return func(pod *corev1.Pod) {
		for _, name := range names {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{
				Name: name, Image: "none", RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
			})
		}
	}
}

func TestSidecarsStopLastAndInReverse(t *testing.T) {
	for name, c := range map[string]struct {
		// made is the order of the containers in the runtime, which a restart changes.
		made             string
		daemon, apiIsOut bool
	}{
		"as the API server says":            {made: "main mesh logs"},
		"as the daemon has recorded":        {made: "main mesh logs", daemon: true, apiIsOut: true},
		"by their age, if nothing is known": {made: "logs mesh main", apiIsOut: true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			runtime := n.withRuntime()
			sandbox := lab.Sandbox{Name: "agent", HostNetwork: true, Grace: 60, UID: string(n.pod("agent", ofDaemonSet, withSidecars("logs", "mesh")).UID)}
			for name := range strings.FieldsSeq(c.made) {
				sandbox.Containers = append(sandbox.Containers, lab.PodContainer{Name: name, PreStop: execHook("echo hook of " + name + " >>/shared/log")})
			}
			runtime.RunPods(t, sandbox)
			if c.daemon {
				n.daemon("--shutdown-only").Kill()
			} else {
				n.expect(0, "node record")
			}
			code := 0
			if c.apiIsOut {
				n.cutOff()
				code = 1
			}
			n.expect(code, "clear-pods", "--shutdown", "--api-patience=1s")
			requireOrder(t, runtime.Log(t), "hook of logs", "agent/mesh got SIGTERM")
			requireOrder(t, runtime.Log(t), "agent/main finished", "agent/mesh got SIGTERM", "agent/mesh finished", "agent/logs got SIGTERM", "agent/logs finished")
		})
	}
}

func TestStorageThatStaysIsStoppedAfterItsUsers(t *testing.T) {
	n := newNode(t)
	runtime := n.withRuntime()
	runtime.RunPods(t,
		lab.Sandbox{Name: "db", Grace: 30},
		lab.Sandbox{Name: "backup", HostNetwork: true, Grace: 30, Containers: []lab.PodContainer{{Name: "c", Volume: true}}},
		lab.Sandbox{Name: "engine", Grace: 30, Labels: map[string]string{"longhorn.io/component": "instance-manager"}},
		lab.Sandbox{Name: "nfs", Grace: 30, Labels: map[string]string{"app": "nfs"}},
		lab.Sandbox{Name: "cni", HostNetwork: true, Grace: 30},
	)
	n.expect(0, "clear-pods", "--shutdown", "--evict-last=default:app=nfs")
	for _, storage := range []string{"engine", "nfs"} {
		for _, user := range []string{"db", "backup/c"} {
			requireOrder(t, runtime.Log(t), user+" finished", storage+" got SIGTERM", storage+" lost its network", "cni got SIGTERM")
		}
	}
}
