package commands

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

var exampleAddresses = map[string]string{"control-plane": "192.0.2.10", "worker-1": "192.0.2.11"}

// remoteShell makes ssh and scp act on the folder $MACHINES/<address>. Between local paths scp is cp.
const remoteShell = `
set -e
ssh() {
	local root=$MACHINES/${1#root@}
	shift
	"${@/#\//$root/}"
}
scp() {
	local argument arguments=()
	for argument; do
		if [[ $argument =~ ^root@([^:]+):(.*) ]]; then
			arguments+=("$MACHINES/${BASH_REMATCH[1]}"${BASH_REMATCH[2]})
		else
			arguments+=("$argument")
		fi
	done
	cp "${arguments[@]}"
}
`

// operator follows docs/fleet.md in a copy of the template.
type operator struct{ fleet, machines string }

func newOperator(t *testing.T) operator {
	t.Helper()
	o := operator{fleet: t.TempDir(), machines: t.TempDir()}
	template, err := checkout.ReadTree(checkout.Path("hosts"))
	require.NoError(t, err)
	for name, file := range template { // Without run bits, as from `nix flake init`.
		lab.WriteFile(t, filepath.Join(o.fleet, name), []byte(file.Text))
	}
	return o
}

func (o operator) shell(command string) (string, error) {
	cmd := exec.Command("bash", "-c", remoteShell+command)
	cmd.Dir, cmd.Env = o.fleet, append(os.Environ(), "MACHINES="+o.machines)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// follow runs the guide's commands that match a pattern. Those for worker-1 are run for the machine.
func (o operator) follow(t *testing.T, pattern, machine string) {
	t.Helper()
	guide := lab.ReadFile(t, checkout.Path("docs", "fleet.md")).Text
	commands := regexp.MustCompile(`(?m)^ {4,}(`+pattern+`).*$`).FindAllString(guide, -1)
	require.NotEmpty(t, commands, "the guide has no command like %s", pattern)
	forMachine := strings.NewReplacer("worker-1", machine, exampleAddresses["worker-1"], exampleAddresses[machine])
	out, err := o.shell(forMachine.Replace(strings.Join(commands, "\n")))
	require.NoError(t, err, out)
}

func (o operator) makeSecrets(t *testing.T) {
	t.Helper()
	o.follow(t, `.*make-secrets 192`, "worker-1")
}

func (o operator) copySecrets(t *testing.T, machine string) {
	t.Helper()
	o.follow(t, `(ssh|scp) .*/var/lib/secrets`, machine)
}

func (o operator) secret(machine, name string) string {
	return filepath.Join(o.fleet, "secrets", machine, name)
}

func (o operator) on(machine, path string) string {
	return filepath.Join(o.machines, exampleAddresses[machine], path)
}

func readTree(t *testing.T, root string) map[string]checkout.File {
	t.Helper()
	files, err := checkout.ReadTree(root)
	require.NoError(t, err)
	return files
}

func TestTheExampleGuideCopiesAMachinesOwnFilesAgainAndAgain(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	for _, text := range []string{"as installed", "as changed"} {
		for _, name := range []string{"configuration.nix", "hardware-configuration.nix", "more/network.nix"} {
			lab.WriteFile(t, o.on("worker-1", "/etc/nixos/"+name), []byte(text))
		}
		o.follow(t, `(mkdir|scp) .*machines/`, "worker-1")
		assert.Equal(t, readTree(t, o.on("worker-1", "/etc/nixos")), readTree(t, filepath.Join(o.fleet, "machines", "worker-1")))
	}
}

func TestTheExampleGuideRenewsOnlyWhatWasRemoved(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	deploy := func(machine string) map[string]checkout.File {
		o.makeSecrets(t)
		o.copySecrets(t, machine)
		files := readTree(t, o.on(machine, "/var/lib/secrets"))
		require.Equal(t, readTree(t, o.secret(machine, "")), files)
		return files
	}
	before, workerBefore := deploy("control-plane"), deploy("worker-1")
	assert.Len(t, workerBefore, 2, "a worker gets only the authority's certificate and the token")
	key, err := os.Stat(o.on("control-plane", "/var/lib/secrets/ca.key"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), key.Mode())

	o.follow(t, `rm secrets/`, "worker-1")
	require.NoError(t, os.Remove(o.secret("control-plane", "bootstrap-token")))
	var changed []string
	for name, file := range deploy("control-plane") {
		if file != before[name] {
			changed = append(changed, name)
		}
	}
	assert.ElementsMatch(t, []string{"apiserver.crt", "bootstrap-token", "tokens.csv"}, changed)
	assert.NotEqual(t, workerBefore["bootstrap-token"], deploy("worker-1")["bootstrap-token"])
}

func TestTheExampleSecretsFollowANewAddressKeyOrAuthority(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.makeSecrets(t)
	for _, removed := range []string{"admin.crt", "apiserver.key", "ca.key"} {
		require.NoError(t, os.Remove(o.secret("control-plane", removed)))
		out, err := o.shell("bash make-secrets 192.0.2.20")
		require.NoError(t, err, out)

		pair, err := tls.LoadX509KeyPair(o.secret("control-plane", "apiserver.crt"), o.secret("control-plane", "apiserver.key"))
		require.NoError(t, err, "without %s", removed)
		_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: "192.0.2.20", Roots: authorities(t, o.secret("worker-2", "ca.crt"))})
		assert.NoError(t, err, "without %s", removed)
	}
}

func TestTheExampleSecretsAreNotMadeFromBadArguments(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	for arguments, message := range map[string]string{
		"":                         "usage:",
		"worker-1":                 "usage:",
		"192.0.2.300":              "usage:",
		"192.0.2.10 ../worker":     "'../worker' is not a worker's name",
		"192.0.2.10 control-plane": "'control-plane' is not a worker's name",
	} {
		out, err := o.shell("bash make-secrets " + arguments)
		require.Error(t, err, arguments)
		assert.Contains(t, out, message)
		assert.NoDirExists(t, filepath.Join(o.fleet, "secrets"))
	}
}

func authorities(t *testing.T, file string) *x509.CertPool {
	t.Helper()
	pool := x509.NewCertPool()
	require.True(t, pool.AppendCertsFromPEM([]byte(lab.ReadFile(t, file).Text)))
	return pool
}
