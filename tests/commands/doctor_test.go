package commands

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func TestDoctorReadsTheCredential(t *testing.T) {
	n, _ := withRuntime(t)
	doctor := func(code int, flags ...string) string {
		t.Helper()
		return n.expect(code, "doctor", append(flags, "--cri-socket", n.socket)...)
	}
	before := lab.ReadFile(t, filepath.Join(n.stateDir, "state.json"))
	assert.Regexp(t, `(?s)^ok machine, settings, state, credential, pods, runtime, registries\n.*there is no systemd.*valid until.*No fault found\n$`, doctor(0, "--delete"))

	with := func(credential lab.KeyPair) string {
		return "--kubeconfig=" + lab.WriteKubeconfig(t, n.Server, n.CA.Cert, credential)
	}
	assert.Contains(t, doctor(1, "--delete", with(n.NodeCredential(t, n.name))), "may not delete its Node\n    remedy: apply")
	assert.Contains(t, doctor(0, with(n.CA.NodeUntil(t, n.name, time.Now().Add(time.Hour)))), "warning credential: the client certificate expires")
	assert.Contains(t, doctor(1, with(n.CA.NodeUntil(t, n.name, time.Now().Add(-time.Minute)))), "fault credential: the client certificate expired")
	assert.Equal(t, before, lab.ReadFile(t, filepath.Join(n.stateDir, "state.json")))
}

// containerd/containerd#12612
func TestDoctorSeesACRIPluginThatDidNotLoad(t *testing.T) {
	n := newNode(t)
	dir, err := os.MkdirTemp("/tmp", "") // A socket's path must be short.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	lab.WriteFile(t, dir+"/certs.d/docker.io/hosts.toml", []byte("[host"))
	lab.Start(t, exec.Command(lab.Tool(t, "containerd"), "--config", lab.WriteFile(t, dir+"/config.toml", fmt.Appendf(nil, `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
grpc.address = "%[1]s/sock"
disabled_plugins = ["io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "%[1]s/certs.d"
mirrors."docker.io".endpoint = ["http://127.0.0.1:1"]
`, dir)))).WaitForLog(t, "successfully booted")

	out := n.expect(1, "doctor", "--cri-socket", dir+"/sock")
	assert.Regexp(t, `fault runtime: containerd's plugin io.containerd.cri.v1.images did not load: .*mirrors`, out)
	assert.Contains(t, out, "with both registry.mirrors and registry.config_path")
	assert.Contains(t, out, "containerd ignores "+dir+"/certs.d/docker.io/hosts.toml")
}
