package source

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func onlyMap(t *testing.T, text string) map[string]any {
	t.Helper()
	documents, err := Parse("f", []byte(text))
	require.NoError(t, err)
	require.Len(t, documents, 1)
	content, err := documents[0].Map()
	require.NoError(t, err)
	return content
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	const clean = "name: é😀\nscript: |\n  one\n  two\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM":             "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          utf16,
		"comments":        "# Above.\n" + clean + "# Below.",
		"empty documents": "---\n---\n# None.\n---\n" + clean + "---\nnull\n...\n",
		"JSON":            "\ufeff{\r\n\t\"name\": \"\\u00e9\\ud83d\\ude00\",\r\n\t\"script\": \"one\\ntwo\\n\"\r\n}",
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, map[string]any{"name": "é😀", "script": "one\ntwo\n"}, onlyMap(t, text))
		})
	}
}

func TestScalarsMeanWhatTheyDoToKubectl(t *testing.T) {
	assert.Equal(t,
		map[string]any{"bare": true, "quoted": "yes", "mode": int64(0o644), "date": "2024-01-02", "80": "port", "big": int64(1<<53 + 1)},
		onlyMap(t, `{bare: yes, quoted: "yes", mode: 0644, date: 2024-01-02, 80: port, big: 9007199254740993}`))
}

func TestASyntaxErrorGivesItsLineAndItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n  b: 1\n\tc: 2\n":         "f:3: .*indent with spaces",
		"```yaml\na: 1\n```\n":         "f:1: .*Markdown fence",
		"a:\u00a01\nb: 2\n":            "f:1: .*no-break space",
		"{\n// Why.\n\"a\": 1\n}\n":    "f:2: .*begin comments with #",
		"a: 1\n---\nb: 1\nc: d: e\n":   "f:4: not valid YAML",
		"a: caf\xe9\nb: and so on\n\n": "save the file as UTF-8",
	} {
		_, err := Parse("f", []byte(text))
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
	}
}

func TestAFilePastTheLimitIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, int64(MaxFileSize)+1))
	_, err := ReadFile(path)
	assert.ErrorContains(t, err, "larger than 32 MiB")
}

// Nix escapes less in JSON than Go does, so the text is tried in both forms.
func FuzzTextInJSONStaysText(f *testing.F) {
	for _, seed := range []string{"", "yes", "a: b # c", `\ud83d\/`, "😀", "\x00\x7f", "a \u0085 b", "a \u2028 b", "\ufeff\uffff", "<<"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		escaped, err := json.Marshal(text)
		require.NoError(t, err)
		bare := strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029", "/", `\/`).Replace(string(escaped))
		assert.Equal(t, map[string]any{"a": text, "b": text}, onlyMap(t, `{"a":`+string(escaped)+`,"b":`+bare+`}`))
	})
}
