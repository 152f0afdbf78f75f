package hardware

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABadDeclarationIsRefusedWithItsFault(t *testing.T) {
	f := newFixture(t)
	for text, want := range map[string]string{
		"version: 2":                                                      "only format 1",
		"version: 1\nhugePage: {}":                                        `unknown field "hugePage"`,
		"version: 1\nhugepages: {2M: {count: 1}}":                         `"2M" is not a hugepage size`,
		"version: 1\nhugepages: {2048Ki: {count: 1}}":                     "as Kubernetes does",
		"version: 1\nhugepages: {3Mi: {count: 1}}":                        "not a hugepage size",
		"version: 1\nhugepages: {2Mi: {}}":                                "either count or perNode",
		"version: 1\nhugepages: {2Mi: {count: -1}}":                       "negative",
		"version: 1\nhugepages: {1Gi: {count: 9999999999}}":               "more than any machine",
		"version: 1\ncpus: {isolated: 3-1}":                               "runs backwards",
		"version: 1\ncpus: {isolated: 1-3, reserved: 0-1}":                "CPUs 1 are both",
		"version: 1\ndevices: {../eth0: {vfio: true}}":                    "neither a PCI address",
		"version: 1\ndevices: {'3b:20.0': {vfio: true}}":                  "neither a PCI address",
		"version: 1\ndevices: {eth1: {}}":                                 "either vfio or functions",
		"version: 1\nkernelArguments: {required: [a b]}":                  "not one kernel argument",
		"version: 1\ndevices: {eth1: {functions: 1, vfioFunctions: [1]}}": "no function 1",
		"":                         "it is empty",
		strings.Repeat(" ", 5<<20): "larger than 4 MiB",
	} {
		f.put(text, "config")
		_, err := Load(f.path("config"))
		require.ErrorContains(t, err, want)
		require.ErrorAs(t, err, new(InvalidError))
	}
}

func TestADeclarationReadsTheSameHoweverItWasSaved(t *testing.T) {
	f := newFixture(t)
	f.put("\ufeff# By hand.\r\n{\r // One size.\r\n\t\"version\": 1,\r\n\t\"hugepages\": {\"2Mi\": {\"perNode\": {\"1\": 4}}},\r\n}\r\n", "config")
	config, err := Load(f.path("config"))
	require.NoError(t, err)
	require.Equal(t, map[int]int{1: 4}, config.Hugepages["2Mi"].PerNode)
}
