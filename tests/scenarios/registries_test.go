package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

const (
	crictlCommand   = "crictl --runtime-endpoint=unix:///run/containerd/containerd.sock --timeout=5m "
	privateRegistry = "private.example.test:5001"
	criTable        = "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\"]\n"
	registrySecret  = "/var/lib/secrets/registry"
)

// nvidiaDropIn is what a GPU toolkit writes from `containerd config dump`: its runtime among containerd's defaults.
func nvidiaDropIn(version int) string {
	runtime, images, sandbox := "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images", "pinned_images.sandbox"
	if version == 2 {
		runtime, images, sandbox = "io.containerd.grpc.v1.cri", "io.containerd.grpc.v1.cri", "sandbox_image"
	}
	return fmt.Sprintf(`version = %d
[plugins.%[2]q]
%[3]s = "registry.k8s.io/pause:3.10.2"
registry.config_path = "/etc/containerd/certs.d:/etc/docker/certs.d"
[plugins.%[4]q.containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "/usr/local/nvidia/toolkit/nvidia-container-runtime"
`, version, images, sandbox, runtime)
}

// pullingHost runs the rendered containerd configuration natively.
type pullingHost struct {
	*resolvingHost
	registries *lab.Registries
	images     int
}

func (h *pullingHost) startContainerd(t *testing.T) *lab.Process {
	containerd := lab.Start(t, h.Command(h.UnitCommand(t, "containerd")))
	lab.Eventually(t, time.Minute, "CRI", func() bool {
		require.False(t, containerd.Exited(), "containerd exited")
		_, err := h.Try("test -S /run/containerd/containerd.sock; crictl --runtime-endpoint=unix:///run/containerd/containerd.sock images")
		return err == nil
	})
	return containerd
}

// pull pulls a new image through CRI, and returns its repository.
func (h *pullingHost) pull(t *testing.T, registry string) (string, error) {
	h.images++
	repository := fmt.Sprint("image-", h.images)
	h.registries.Push(t, repository, nil)
	if out, err := h.Try(crictlCommand + "pull " + registry + "/" + repository + ":lab"); err != nil {
		return repository, fmt.Errorf("%w: %s", err, out)
	}
	return repository, nil
}

func (h *pullingHost) requirePullsFrom(t *testing.T, registry string, server *lab.Process) {
	t.Helper()
	repository, err := h.pull(t, registry)
	require.NoError(t, err)
	server.WaitForLog(t, "GET /v2/"+repository+"/blobs/")
}

func TestDNSRegistries(t *testing.T) {
	ca := lab.NewAuthority(t)
	client := ca.Client(t, "node")
	h := &pullingHost{resolvingHost: startResolvingHost(t, "dns"), registries: lab.StartRegistries(t, ca)}
	lab.Silence(t, silentAddress)
	link := strings.Fields(h.Run(t, "cat /etc/tmpfiles.d/etc-links.conf"))
	h.Install(t, lab.Files{
		link[1]:                     {Link: link[6]},
		"/var/lib/secrets/ca.crt":   {Text: string(ca.Cert)},
		"/var/lib/secrets/node.crt": {Text: string(client.Cert)},
		"/var/lib/secrets/node.key": {Text: string(client.Key)},
	})
	containerd := h.startContainerd(t)

	t.Run("plain HTTP by a cluster name", func(t *testing.T) { h.requirePullsFrom(t, clusterName+":5000", h.registries.HTTP) })

	t.Run("a private CA is trusted for its registry only", func(t *testing.T) {
		h.requirePullsFrom(t, outsideName, h.registries.HTTPS)
		_, err := h.pull(t, "other.example.test")
		require.ErrorContains(t, err, "unknown authority")
	})

	t.Run("a silent and a refusing mirror fall through, in order", func(t *testing.T) {
		h.requirePullsFrom(t, "mirrored.example.test", h.registries.HTTPS)
		require.Contains(t, containerd.Log(), silentAddress+":443: i/o timeout")
		require.NotContains(t, h.registries.HTTP.Log(), "ns=mirrored.example.test")
	})

	t.Run("a changed mirror needs no restart", func(t *testing.T) {
		h.Run(t, "cp /etc/containerd/certs.d/"+clusterName+":5000/hosts.toml /etc/containerd/certs.d/mirrored.example.test")
		h.requirePullsFrom(t, "mirrored.example.test", h.registries.HTTP)
	})

	t.Run("a client certificate and credentials", func(t *testing.T) {
		usePassword := func(password string) {
			h.Install(t, lab.Files{registrySecret: {Text: "robot:" + password + "\r\n"}})
			require.NotContains(t, h.Run(t, h.UnitCommand(t, "slipway-registry-auth")), password)
		}
		requireNeedsPassword := func(registry *lab.Process, password string) {
			defer registry.Kill()
			usePassword("wrong")
			_, err := h.pull(t, privateRegistry)
			require.Error(t, err)
			require.Regexp(t, "(?i)authoriz", err.Error())
			usePassword(password)
			h.requirePullsFrom(t, privateRegistry, registry)
		}
		requireNeedsPassword(h.registries.StartWithPassword(t, "robot", `pa"ss:word`), `pa"ss:word`)
		requireNeedsPassword(h.registries.StartWithTokens(t, "robot", "other", fmt.Sprint("image-", h.images+2)), "other")
	})
	containerd.Kill()

	t.Run("a pause image is pulled with the node's credentials, and pinned", func(t *testing.T) {
		const pause, override = privateRegistry + "/pause:lab", "/etc/containerd/slipway.d/pause.toml"
		defer h.Run(t, "rm "+override)
		h.Install(t, lab.Files{
			override:    {Text: criTable + `sandbox_image = "` + pause + `"`},
			"/pod.json": {Text: `{"metadata": {"name": "a", "namespace": "a", "uid": "a"}, "linux": {"security_context": {"namespace_options": {"network": 2}}}}`},
		})
		h.registries.StartWithPassword(t, "robot", "other")
		h.registries.Push(t, "pause", nil)
		h.startContainerd(t)
		out, _ := h.Try(crictlCommand + "runp /pod.json") // The image has no program, so it ends after the pull.
		require.Contains(t, h.Run(t, crictlCommand+"inspecti "+pause), `"pinned": true`, out)
	})

	// containerd has run without a drop-in so far. Each of these is there first, with the registries to come.
	for _, c := range []struct {
		file    string
		version int
	}{{"00-nvidia.toml", 2}, {"99-nvidia.toml", 3}, {"99-nvidia.toml", 4}} {
		t.Run(fmt.Sprintf("%s of version %d and the registries both survive", c.file, c.version), func(t *testing.T) {
			h.Run(t, "rm -rf /etc/containerd/conf.d; mv /etc/containerd/certs.d /tmp")
			h.Install(t, lab.Files{"/etc/containerd/conf.d/" + c.file: {Text: nvidiaDropIn(c.version)}})
			h.startContainerd(t)
			h.Run(t, "mv /tmp/certs.d /etc/containerd")
			h.requirePullsFrom(t, clusterName+":5000", h.registries.HTTP)

			var info struct {
				Config struct {
					Containerd struct {
						Runtimes map[string]struct{ Options map[string]any }
					}
				}
			}
			require.NoError(t, json.Unmarshal([]byte(h.Run(t, crictlCommand+"info 2>/dev/null")), &info))
			runtimes := info.Config.Containerd.Runtimes
			require.Contains(t, runtimes["nvidia"].Options["BinaryName"], "nvidia-container-runtime")
			require.Equal(t, true, runtimes["runc"].Options["SystemdCgroup"])
			require.Contains(t, h.Run(t, h.UnitCommand(t, "containerd")+" config dump"), "sandbox = 'localhost/slipway-pause:1'")
		})
	}

	t.Run("without our last import, the drop-in's list of folders loses the registries", func(t *testing.T) {
		require.NoError(t, os.RemoveAll(h.Path("/etc/containerd/slipway.d")))
		h.startContainerd(t)
		_, err := h.pull(t, clusterName+":5000")
		require.ErrorContains(t, err, "HTTP response to HTTPS client")
	})

	t.Run("what evaluation refuses does fail", func(t *testing.T) {
		for message, settings := range map[string]string{
			"`mirrors` cannot be set":  "registry.config_path = \"/a\"\nregistry.mirrors.a.endpoint = [\"http://a.test\"]",
			"no corresponding runtime": `containerd.default_runtime_name = "absent"`,
		} {
			h.Install(t, lab.Files{"/etc/containerd/conf.d/99-nvidia.toml": {Text: criTable + settings}})
			broken := lab.Start(t, h.Command(h.UnitCommand(t, "containerd")))
			require.NotZero(t, broken.Wait(t))
			require.Contains(t, broken.Log(), message)
		}
	})
}
