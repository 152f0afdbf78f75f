package hardware

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	somePages = `hugepages: {2Mi: {count: 10}}`
	wholeCard = `devices: {"3B:00.0": {vfio: true}}`
)

func TestCompactionMakesUpASmallShortfall(t *testing.T) {
	f := newFixture(t)
	f.pageLimit = 8
	require.NoError(t, f.prepare(somePages))
	require.Equal(t, "10 hugepages of 2Mi", f.capacity())
}

func TestAShortfallHoldsKubeletBackAtBootButNotInADeploy(t *testing.T) {
	f := newFixture(t)
	f.pageLimit = 3
	require.ErrorContains(t, f.prepare(somePages), "the kernel gave 5 of 10 hugepages of 2Mi")
	require.ErrorContains(t, f.gate(somePages), "there are 5 hugepages of 2Mi, not 10")

	require.NoError(t, f.gate(`hugepages: {2Mi: {count: 5}}`))
	f.kubelet = unitStatus{running: true, hasRun: true}
	require.ErrorContains(t, f.prepare(somePages), "7 of 10")
	require.Equal(t, 1, f.restarts, "the Node must show the 7")
	require.NoError(t, f.gate(somePages))
	require.NoError(t, f.run("").gate(t.Context(), errors.New("a damaged declaration")))

	f.boot, f.kubelet = "second", unitStatus{}
	require.Error(t, f.gate(somePages))
	require.ErrorContains(t, f.run("").gate(t.Context(), errors.New("a damaged declaration")), "damaged")
}

func TestFewerFunctionsThanAskedForAreAnError(t *testing.T) {
	f := newFixture(t)
	f.functionLimit = 3
	require.ErrorContains(t, f.prepare(`devices: {"`+card+`": {functions: 4}}`), "made 3 of 4 functions")
	require.Equal(t, "1", f.text(pciDevices, card, "sriov_drivers_autoprobe"))
}

func TestADeviceThatVFIORefusesGetsItsDriverBack(t *testing.T) {
	f := newFixture(t)
	f.vfioRefuses = true
	require.ErrorContains(t, f.prepare(wholeCard), "the driver did not take it")
	require.Equal(t, "ice", f.driver(card))
}

func TestAGroupGoesToVFIOWhole(t *testing.T) {
	f := newFixture(t)
	f.addDevice("0000:3b:00.1", "1", "snd_hda_intel")
	require.ErrorContains(t, f.prepare(wholeCard), "shares its IOMMU group with 0000:3b:00.1")
	require.NoError(t, f.prepare(`devices: {"3b:00.0": {vfio: true}, "3b:00.1": {vfio: true}}`))
	require.Equal(t, vfioDriver, f.driver("0000:3b:00.1"))
}

func TestFunctionsAreMadeOnTheUplinkOnlyWithLeave(t *testing.T) {
	f := newFixture(t)
	f.put("2", pciDevices, card, "net/ens1/ifindex")
	f.symlink(pciDevices+"/"+card, pciDevices, card, "net/ens1/device")
	f.put("", netClass, "bonding_masters")
	f.symlink(pciDevices+"/"+card+"/net/ens1", netClass, "ens1")
	f.routes = func() (map[int]string, error) { return map[int]string{2: "the default route"}, nil }
	require.ErrorContains(t, f.prepare(`devices: {ens1: {functions: 2}}`), "ens1 carries the default route")
	require.ErrorContains(t, f.prepare(`devices: {ens1: {vfio: true, sharedWithHost: true}}`), "ens1 carries the default route")
	require.ErrorContains(t, f.prepare(`devices: {ens1: {functions: 1}, "`+card+`": {vfio: true}}`), "are the same device")
	require.Zero(t, f.writes)
	require.NoError(t, f.prepare(`devices: {ens1: {functions: 2, sharedWithHost: true}}`))
	require.Len(t, f.functions(card), 2)
}

func TestOneRefusalStopsEveryChange(t *testing.T) {
	for declaration, want := range map[string]string{
		`hugepages: {2Mi: {count: 1}, 32Mi: {count: 1}}`:   "no hugepages of 32Mi: use one of [2Mi 1Gi]",
		`hugepages: {2Mi: {count: 1}, 1Gi: {count: 8}}`:    "take 8194 MiB, but the machine has only 8064 MiB",
		`hugepages: {1Gi: {count: 5}}`:                     "need 5120 MiB more, but only 3968 MiB can be spared",
		somePages + `, cpus: {isolated: 0-7}`:              "every CPU",
		somePages + `, devices: {ens9: {vfio: true}}`:      "no PCI device ens9",
		somePages + `, devices: {3b:00.0: {functions: 9}}`: "at most 8",
		somePages + `, ` + wholeCard:                       "behind no IOMMU",
	} {
		f := newFixture(t)
		require.NoError(t, os.Remove(f.path(pciDevices, card, "iommu_group")))
		require.ErrorContains(t, f.prepare(declaration), want)
		require.Zero(t, f.writes, declaration)
	}
}

func TestADeviceThatAppearsLateIsWaitedFor(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Rename(f.path(pciDevices, card), f.path("late")))
	time.AfterFunc(50*time.Millisecond, func() { _ = os.Rename(f.path("late"), f.path(pciDevices, card)) })
	_, err := f.run(wholeCard).prepare(t.Context(), Options{DeviceWait: time.Minute})
	require.NoError(t, err)
	require.Equal(t, vfioDriver, f.driver(card))
}

func TestWhatWasNeverDeclaredIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	f.put("2", pool{1 << 30, anyNode}.dir(), "nr_hugepages")
	require.NoError(t, f.prepare(somePages))
	require.NoError(t, f.prepare(""))
	require.Equal(t, "2 hugepages of 1Gi", f.capacity())
}

func TestCompareGivesEachDifferenceARemedyAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	found := f.run(somePages + `, ` + wholeCard + `, kernelArguments: {required: [iommu=pt], optional: [nohz_full=2]}`).compare(t.Context())
	var kinds []Kind
	for _, difference := range found {
		kinds = append(kinds, difference.Kind)
		require.NotEmpty(t, difference.Remedy)
	}
	require.Equal(t, []Kind{Change, Missing, Pending, Change}, kinds)
	require.Zero(t, f.writes)
	require.NoDirExists(t, f.path("state"))

	_, err := Compare(t.Context(), f.path("absent"), f.path("state"))
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestAnySequenceOfDeploysEndsAsDeclaredAndAsTheDryRunSaid(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	f := newFixture(t)
	for range 60 {
		pages, functions, bound, declaration := random.IntN(3), random.IntN(4), random.IntN(3), ""
		if pages > 0 {
			declaration = fmt.Sprintf("hugepages: {2Mi: {count: %d}}, ", pages)
		}
		whole := functions == 0 && bound == 0
		if whole {
			declaration += wholeCard
		} else if functions > 0 {
			declaration += fmt.Sprintf(`devices: {"%s": {functions: %d, vfioFunctions: [%d]}}`, card, functions, bound%functions)
		}

		writes := f.writes
		planned, err := f.run(declaration).prepare(t.Context(), Options{DryRun: true})
		require.NoError(t, err, declaration)
		require.Equal(t, writes, f.writes)
		done, err := f.run(declaration).prepare(t.Context(), Options{})
		require.NoError(t, err, declaration)
		require.Equal(t, planned, done)

		require.Equal(t, pages, f.pages(pool{2 << 20, anyNode}))
		require.Equal(t, whole, f.driver(card) == vfioDriver)
		require.Len(t, f.functions(card), functions)
		for index, function := range f.functions(card) {
			require.Equal(t, index == bound%functions, f.driver(function) == vfioDriver, declaration)
		}
		require.Empty(t, f.run(declaration).compare(t.Context()))
	}
}
