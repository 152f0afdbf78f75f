package lab

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

// Registries are real registries on ControlPlaneAddress, all with the same images.
type Registries struct {
	HTTP, HTTPS *Process // On the ports 5000 and 443.
	chroot      *Chroot
}

const registryTLS = "REGISTRY_HTTP_TLS_CERTIFICATE=/server.crt REGISTRY_HTTP_TLS_KEY=/server.key "

// StartRegistries starts the two that need no credentials. Their certificate is for *.example.test.
func StartRegistries(t testing.TB, ca *Authority) *Registries {
	t.Helper()
	server := ca.Server(t, "*.example.test")
	r := &Registries{chroot: NewChroot(t, Files{
		"/server.crt": {Text: string(server.Cert)}, "/server.key": {Text: string(server.Key)}, "/ca.crt": {Text: string(ca.Cert)},
		"/config.yml": {Text: "version: 0.1\nlog: {level: info}\nstorage: {filesystem: {rootdirectory: /images}}\n"},
	})}
	r.HTTP, r.HTTPS = r.start(t, "5000", ""), r.start(t, "443", registryTLS)
	return r
}

func (r *Registries) start(t testing.TB, port, environment string) *Process {
	t.Helper()
	registry := Start(t, r.chroot.Command(fmt.Sprintf("exec env REGISTRY_HTTP_ADDR=%s:%s %s docker-registry serve /config.yml",
		ControlPlaneAddress, port, environment)))
	registry.WaitForLog(t, "listening on")
	return registry
}

func (r *Registries) startPrivate(t testing.TB, auth string) *Process {
	t.Helper()
	return r.start(t, "5001", registryTLS+"REGISTRY_HTTP_TLS_CLIENTCAS='[/ca.crt]' "+auth)
}

// StartWithPassword starts a registry on port 5001 that wants a client certificate and a password.
func (r *Registries) StartWithPassword(t testing.TB, user, password string) *Process {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	r.chroot.Install(t, Files{"/htpasswd": {Text: user + ":" + string(hash)}})
	return r.startPrivate(t, "REGISTRY_AUTH_HTPASSWD_REALM=lab REGISTRY_AUTH_HTPASSWD_PATH=/htpasswd")
}

// StartWithTokens is StartWithPassword in the way of Docker Hub and GitLab: the password buys a token for
// a repository from another server. The registry has no such server of its own.
func (r *Registries) StartWithTokens(t testing.TB, user, password, repository string) *Process {
	t.Helper()
	issuer := NewAuthority(t)
	encode := base64.RawURLEncoding.EncodeToString
	token := encode(asJSON(t, object{"alg": "ES256", "x5c": [][]byte{issuer.cert.Raw}})) + "." + encode(asJSON(t, object{
		"iss": "lab", "aud": "lab", "exp": time.Now().Add(time.Hour).Unix(),
		"access": []object{{"type": "repository", "name": repository, "actions": []string{"pull"}}},
	}))
	digest := sha256.Sum256([]byte(token))
	sigR, sigS, err := ecdsa.Sign(rand.Reader, issuer.key, digest[:])
	require.NoError(t, err)
	answer := asJSON(t, object{"token": token + "." + encode(append(sigR.FillBytes(make([]byte, 32)), sigS.FillBytes(make([]byte, 32))...))})

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if u, p, _ := request.BasicAuth(); u != user || p != password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = w.Write(answer)
	}))
	require.NoError(t, server.Listener.Close())
	server.Listener, err = net.Listen("tcp", ControlPlaneAddress+":0")
	require.NoError(t, err)
	server.Start()
	t.Cleanup(server.Close)
	r.chroot.Install(t, Files{"/issuer.crt": {Text: string(issuer.Cert)}})
	return r.startPrivate(t, "REGISTRY_AUTH_TOKEN_REALM="+server.URL+
		" REGISTRY_AUTH_TOKEN_SERVICE=lab REGISTRY_AUTH_TOKEN_ISSUER=lab REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE=/issuer.crt")
}

// Push uploads an image as REPOSITORY:lab. Its one layer is unlike any other, so a pull must fetch it.
func (r *Registries) Push(t testing.TB, repository string, files Files, command ...string) {
	t.Helper()
	base := "http://" + ControlPlaneAddress + ":5000/v2/" + repository
	send := func(method, url, mediaType string, body []byte) string {
		request, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", mediaType)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Less(t, response.StatusCode, 300, "%s %s", method, url)
		return response.Header.Get("Location")
	}
	upload := func(kind string, blob []byte) object {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
		send("PUT", send("POST", base+"/blobs/uploads/", "", nil)+"&digest="+digest, "application/octet-stream", blob)
		return object{"mediaType": "application/vnd.oci.image." + kind, "digest": digest, "size": len(blob)}
	}
	content := Files{"repository": {Text: repository}}
	for path, file := range files {
		content[strings.TrimPrefix(path, "/")] = file
	}
	layer := upload("layer.v1.tar", content.Tar(t))
	config := upload("config.v1+json", asJSON(t, object{
		"architecture": runtime.GOARCH, "os": "linux", "config": object{"Cmd": command},
		"rootfs": object{"type": "layers", "diff_ids": []any{layer["digest"]}},
	}))
	const manifest = "application/vnd.oci.image.manifest.v1+json"
	send("PUT", base+"/manifests/lab", manifest,
		asJSON(t, object{"schemaVersion": 2, "mediaType": manifest, "config": config, "layers": []object{layer}}))
}

type object = map[string]any

func asJSON(t testing.TB, value object) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return text
}
