package rendered

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab/checkout"
)

func TestWhatHostsShareIsStoredOnce(t *testing.T) {
	hosts := map[string]Tree{
		"a": {"etc/unit": {Text: "[Unit]\nAfter=x\nType=exec\n"}, "etc/wants/unit": {Link: "../unit"}},
		"b": {"etc/unit": {Text: "[Unit]\nAfter=y\nType=exec\n"}, "etc/own": {Text: "{}"}},
		"c": {"etc/unit": {Text: "[Unit]\nAfter=x\nType=exec\n"}, "etc/wants/unit": {Link: "../unit"}},
	}
	packed := Tree{
		"hosts":    {Text: "a\nb\nc\n"},
		"links":    {Text: "#@ all but b\netc/wants/unit -> ../unit\n"},
		"etc/own":  {Text: "#@ only b\n{}"},
		"etc/unit": {Text: "#@ all\n[Unit]\n#@ all but b\nAfter=x\n#@ only b\nAfter=y\n#@ all\nType=exec\n"},
	}

	written, err := Pack(hosts)
	require.NoError(t, err)
	assert.Equal(t, packed, written)

	read, err := Unpack(packed)
	require.NoError(t, err)
	assert.Equal(t, hosts, read)
}

// So few kinds of line give empty files, repeated and reordered lines, and either ending.
func TestHostsComeBackByteForByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"\n", "a\n", "b\n", "c", "#@\n", " #@ all\n", "\r\n"}
	for range 2000 {
		hosts := map[string]Tree{"all": {}, "but": {}, "only": {}, "worker": {}}
		for _, files := range []Tree{hosts["all"], hosts["but"], hosts["only"], hosts["worker"]} {
			for _, path := range []string{"etc/a", "etc/b"} {
				var text strings.Builder
				for range random.IntN(6) {
					text.WriteString(pieces[random.IntN(len(pieces))])
				}
				switch random.IntN(4) {
				case 0:
				case 1:
					files[path] = checkout.File{Link: "../a -> b"}
				default:
					files[path] = checkout.File{Text: text.String()}
				}
			}
		}
		packed, err := Pack(hosts)
		require.NoError(t, err)
		read, err := Unpack(packed)
		require.NoError(t, err)
		require.Equal(t, hosts, read)
	}
}

func TestPackRefusesWhatWouldNotComeBack(t *testing.T) {
	for problem, hosts := range map[string]map[string]Tree{
		"one word":          {"a b": {}},
		"hosts is reserved": {"a": {"hosts": {}}},
		"links is reserved": {"a": {"links": {}}},
		"read as a mark":    {"a": {"etc/a": {Text: "x\n#@ all\n"}}},
		`"etc/a" cannot`:    {"a": {"etc/a": {Link: "b\nc"}}},
		`"a -> b" cannot`:   {"a": {"a -> b": {Link: "c"}}},
	} {
		_, err := Pack(hosts)
		assert.ErrorContains(t, err, problem)
	}
}

func TestUnpackRefusesADamagedFile(t *testing.T) {
	for text, problem := range map[string]string{
		"x\n":               "links: the first line is not a mark",
		"#@ some a\n":       `"#@ some a" is not a mark`,
		"#@ only b\n":       "b, which is not a host",
		"#@ all but b\n":    "b, which is not a host",
		"#@ all\netc/a b\n": "is not a link",
	} {
		_, err := Unpack(Tree{"hosts": {Text: "a\n"}, "links": {Text: text}})
		assert.ErrorContains(t, err, problem)
	}
}
