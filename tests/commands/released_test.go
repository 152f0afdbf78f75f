package commands

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

// These are as the first release (1b1f94c) writes them, with words in capitals for what differs between tests.
const (
	releasedLock = `{"version":1,"holders":[{"node":"NAME","group":"default","slots":1,"bootID":"BOOT","since":"2026-05-04T02:00:07Z"}],"queue":[]}`
	releasedNode = `{
 "metadata": {
  "annotations": {
   "slipway/cordon": "{\"reason\":\"TRIGGER\",\"bootID\":\"BOOT\"}",
   "slipway/load-balancer-exclusion": "{\"reason\":\"TRIGGER\",\"bootID\":\"BOOT\"}"
  },
  "labels": {"node.kubernetes.io/exclude-from-external-load-balancers": "slipway"}
 },
 "spec": {"unschedulable": true}
}`
	releasedState = `{
 "version": 1,
 "departure": {
  "trigger": "TRIGGER", "deadline": 602000000000, "evict": true, "delete": false,
  "bootID": "BOOT", "began": "2026-05-04T02:00:07.25Z", "start": 2000000000, "seen": 4000000000,
  "nodeUID": "UID",
  PROGRESS
 }
}`
	releasedFinished = `"steps": [{"phase": "cordon", "start": 2000000000, "end": 2100000000}, {"phase": "evict", "start": 2100000000, "end": 4000000000}],
  "outcome": "clean"`
	releasedEvicting = `"steps": [{"phase": "cordon", "start": 2000000000, "end": 2100000000}, {"phase": "evict", "start": 2100000000}],
  "waiting": [{"kind": "pod", "name": "shop/ledger", "reason": "blocked by the disruption budget shop/ledger"}]`
)

// asReleased leaves the Node, the state and the lock as a departure by the first release does.
func (n *node) asReleased(trigger, boot, progress string) {
	n.t.Helper()
	if trigger == "drain" {
		progress += `, "hold": true`
	}
	fill := strings.NewReplacer(
		`"NAME"`, `"`+n.name+`"`, `"UID"`, `"`+string(n.object().UID)+`"`, "BOOT", boot, "TRIGGER", trigger, "PROGRESS", progress,
	).Replace
	lab.WriteFile(n.t, n.statePath(), []byte(fill(releasedState)))
	_, err := n.CoreV1().Nodes().Patch(n.t.Context(), n.name, types.MergePatchType, []byte(fill(releasedNode)), metav1.PatchOptions{FieldManager: "slipway"})
	require.NoError(n.t, err)
	if trigger != "drain" {
		n.editLock(func(data map[string]string) { data["lock"] = fill(releasedLock) })
	}
}

func TestARebootByTheFirstReleaseIsFinishedAfterTheBoot(t *testing.T) {
	fleet := ownFleet(t, 2)
	n, next := fleet[0], fleet[1]
	n.asReleased("shutdown", "the-last-boot", releasedFinished)
	take := next.start("lock take")
	take.WaitForLog(t, "held by "+n.name)

	returning := n.start("lock return")
	returning.WaitForLog(t, "still has the reboot's cordon")
	n.start("scuttle", "--shutdown-only")
	assert.Zero(t, returning.Wait(t))
	n.untilNothingIsLeft()
	assert.Zero(t, take.Wait(t))
	assert.Equal(t, "clean", n.json("report")["outcome"])
}

func TestARebootThatTheFirstReleaseAbandonedIsUndone(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.asReleased("reboot", thisBoot(t), releasedEvicting)
	n.start("scuttle", "--shutdown-only")
	n.untilNothingIsLeft()
}

func TestADrainByTheFirstReleaseKeepsItsCordon(t *testing.T) {
	n := newNode(t)
	n.asReleased("drain", "the-last-boot", releasedFinished)
	n.daemon("--shutdown-only")
	n.staysCordoned()
	n.expect(0, "uncordon")
	n.untilNothingIsLeft()
}

// releasedRecord has the fields of the key lock that the first release knows.
type releasedRecord struct {
	Version int              `json:"version"`
	Holders []releasedHolder `json:"holders"`
	Queue   []struct {
		Node  string `json:"node"`
		Group string `json:"group"`
	} `json:"queue"`
}

type releasedHolder struct {
	Node        string `json:"node"`
	Group       string `json:"group"`
	Slots       int    `json:"slots"`
	BootID      string `json:"bootID"`
	Since       string `json:"since"`
	DeletesNode bool   `json:"deletesNode,omitempty"`
}

// editLockAsReleased drops every other field, and leaves the other keys alone.
func (n *node) editLockAsReleased(edit func(*releasedRecord)) {
	n.editLock(func(data map[string]string) {
		record := releasedRecord{Version: 1}
		if data["lock"] != "" {
			require.NoError(n.t, json.Unmarshal([]byte(data["lock"]), &record))
		}
		require.Equal(n.t, 1, record.Version, "the first release refuses any other")
		edit(&record)
		text, err := json.Marshal(record)
		require.NoError(n.t, err)
		data["lock"] = string(text)
	})
}

func TestASlotKeepsItsPurposeWhenTheFirstReleaseRewritesTheLock(t *testing.T) {
	n := ownFleet(t, 1)[0]
	heldFor := func(name, use string) string { return fmt.Sprintf("held by %s .*, for %s\n", name, use) }
	n.expect(0, "lock take")
	n.editLockAsReleased(func(r *releasedRecord) {
		r.Holders = append(r.Holders, releasedHolder{Node: "gpu-3", Group: "gpu", Slots: 1, BootID: "theirs", Since: "2026-05-04T02:00:07Z"})
	})
	n.nextBoot()
	n.expect(0, "lock return")
	status := n.expect(0, "lock status")
	assert.Regexp(t, heldFor(n.name, "maintenance"), status)
	assert.Regexp(t, heldFor("gpu-3", "reboot"), status)

	// It frees the slot and takes another, which must not inherit the purpose.
	n.editLockAsReleased(func(r *releasedRecord) { r.Holders[0].Since = "2026-05-04T03:00:00Z" })
	assert.Regexp(t, heldFor(n.name, "reboot"), n.expect(0, "lock status"))
	n.expect(0, "lock return")
	assert.Equal(t, []string{"gpu-3"}, lab.Holders(t, n.lock()))
}
