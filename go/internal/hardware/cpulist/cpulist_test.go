package cpulist

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/cpuset"
)

func TestEverySpellingOfAListReadsTheSame(t *testing.T) {
	for list, want := range map[string]string{
		"": "", "3": "3", "3,2,1": "1-3", "1-3,2-5\r\n": "1-5", "1,,2, 4": "1-2,4", "010": "10",
		"0-15:2/4": "0-1,4-5,8-9,12-13", "12-N": "12-15", "N": "15", "ALL": "0-15", "all:1/8": "0,8",
	} {
		got, err := Parse(list, 15)
		require.NoError(t, err, list)
		require.Equal(t, want, got.String(), list)
	}
}

func TestABadListIsRefusedWithItsFault(t *testing.T) {
	for list, want := range map[string]string{
		"5-2": "backwards", "16": "last CPU, 15", "0-99999999999999999999": "last CPU", "0-7:3/2": "group", "0-7:0/0": "group",
		"two": "neither", "-1": "neither", "1-": "neither", "1:1/2": "neither", "0x1": "neither", "1–3": "neither",
	} {
		_, err := Parse(list, 15)
		require.ErrorContains(t, err, want, list)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0,4-7", "0-15:2/4", "all", "2-N", "9-1", "1,,"} {
		f.Add(seed, uint8(15))
	}
	f.Fuzz(func(t *testing.T, list string, last uint8) {
		cpus, err := Parse(list, int(last))
		if err != nil {
			return
		}
		for _, cpu := range cpus.UnsortedList() {
			require.LessOrEqual(t, cpu, int(last))
		}
		again, err := Parse(cpus.String(), int(last))
		require.NoError(t, err)
		require.True(t, cpus.Equals(again))
		if kubelets, err := cpuset.Parse(list); err == nil {
			require.True(t, cpus.Equals(kubelets), "kubelet reads %s", kubelets)
		}
	})
}
