package resolvconf

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const clean = "nameserver 192.0.2.1\nnameserver fe80::1%eth0\nsearch a.test b.test\noptions ndots:2 edns0\n"

var untidy = map[string]string{
	"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
	"byte order mark":  "\ufeff" + clean,
	"no final newline": strings.TrimSpace(clean),
	"tabs and indents": "  " + strings.ReplaceAll(clean, " ", "\t "),
	"comments":         "# nameserver 192.0.2.9\n; options rotate\n" + strings.ReplaceAll(clean, "\n", " # why\n\n"),
	"repeats":          "domain c.test\nnameserver ::ffff:192.0.2.1\n" + clean,
	"nonsense":         "nameserver\nnameserver dns.test\nnameserver 192.0.2.9:53\nsortlist 192.0.2.0\n" + clean + "search\n",
}

func TestUntidyFilesReadLikeCleanOnes(t *testing.T) {
	for name, text := range untidy {
		require.Equal(t, clean, Parse(text).String(), name)
	}
}

func TestOnlyThreeServersAreUsed(t *testing.T) {
	config := Parse("nameserver ::1\nnameserver ::2\nnameserver ::3\nnameserver ::4\n")
	require.Len(t, config.Nameservers, 4)
	require.Equal(t, config.Nameservers[:3], config.Used())
	require.Empty(t, Parse("").Used())
}

func TestReadRefusesWhatIsNoResolvConf(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "resolv.conf")
	_, err := Read(path)
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = Read(dir)
	require.ErrorContains(t, err, "not a regular file")
	for content, message := range map[string]string{
		strings.Repeat("#", int(MaxSize)+1): "larger than 64 KiB", "n\x00a\x00": "UTF-16", strings.ReplaceAll(clean, "\n", "\r"): "CR alone",
	} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		_, err = Read(path)
		require.ErrorContains(t, err, message)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range untidy {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config := Parse(text)
		require.Equal(t, config, Parse(config.String()))
		require.Equal(t, config, Parse(strings.ReplaceAll(text, "\n", "\r\n")))
	})
}
