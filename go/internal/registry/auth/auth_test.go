package auth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	bare       = "server = \"https://a.test\"\n[host.\"https://b.test\"]\n"
	authorized = "server = \"https://a.test\"\nheader.Authorization = \"Basic bWU6aHVudGVyOiAjIjI=\"\n[host.\"https://b.test\"]\n"
	secret     = `me:hunter: #"2`
)

type fixture struct {
	plan            Plan
	dir, secretFile string
}

func setUp(t *testing.T) fixture {
	f := fixture{dir: t.TempDir(), secretFile: filepath.Join(t.TempDir(), "secret")}
	f.plan.Registries = map[string][]Endpoint{"a.test:443": {
		{Text: "server = \"https://a.test\"\n", CredentialsFile: f.secretFile}, {Text: "[host.\"https://b.test\"]\n"},
	}}
	return f
}

func (f fixture) writeWith(t *testing.T, secret string) error {
	require.NoError(t, os.WriteFile(f.secretFile, []byte(secret), 0o600))
	return f.plan.Write(f.dir)
}

func (f fixture) result(t *testing.T) string {
	path := filepath.Join(f.dir, "a.test:443.hosts.toml")
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestCredentialsGoToTheirOwnEndpointHoweverTheFileWasSaved(t *testing.T) {
	for _, text := range []string{secret, secret + "\n", "\ufeff" + secret + "\r\n\r\n", "# The robot\n" + secret} {
		f := setUp(t)
		require.NoError(t, f.writeWith(t, text))
		require.Equal(t, authorized, f.result(t))
	}
}

func TestABadSecretIsNamedButNotShownAndChangesNothing(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.writeWith(t, secret))
	for _, text := range []string{"", "hunter", ":hunter", "a:hunter\nb:c", "a\x00:hunter", `{"auths":"hunter"}`, strings.Repeat(secret, 9999)} {
		err := f.writeWith(t, text)
		require.ErrorContains(t, err, f.secretFile)
		require.ErrorContains(t, err, "USER:PASSWORD")
		require.NotContains(t, err.Error(), "hunter")
		require.Equal(t, authorized, f.result(t))
	}
}

func TestMirrorsHoldBeforeTheSecretArrives(t *testing.T) {
	f := setUp(t)
	require.ErrorContains(t, f.plan.Write(f.dir), "no such file")
	require.Equal(t, bare, f.result(t))
}

func TestARemovedRegistryLosesItsFileAndOtherFilesStay(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.writeWith(t, secret))
	require.NoError(t, os.WriteFile(filepath.Join(f.dir, "other.toml"), nil, 0o600))
	require.NoError(t, Plan{}.Write(f.dir))
	require.NoFileExists(t, filepath.Join(f.dir, "a.test:443.hosts.toml"))
	require.FileExists(t, filepath.Join(f.dir, "other.toml"))
}

func TestABadPlanIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.json")
	for text, message := range map[string]string{
		"":               "unexpected end",
		`{"version": 2}`: "its version is 2",
		`{"version": 1, "registries": {"../a": []}}`: "not a registry's name",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		_, err := ReadPlan(path)
		require.ErrorContains(t, err, message)
	}
}
