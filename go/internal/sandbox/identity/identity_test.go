package identity

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

func answer(uid string) kube.Lookup {
	if uid == "" {
		return kube.Lookup{Cluster: "ours"}
	}
	return kube.Lookup{Cluster: "ours", Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: types.UID(uid)}}}
}

// recorded returns the record of Nodes that followed each other, each with a sandbox of its own name.
func recorded(uids ...string) (record *state.Node) {
	for _, uid := range uids {
		record = Record(record, answer(uid))
		Attribute(record, "n1", answer(uid), []string{uid})
	}
	return record
}

func TestEveryDoubtIsUnknown(t *testing.T) {
	for name, c := range map[string]struct {
		record *state.Node
		node   string
		found  kube.Lookup
		want   Verdict
	}{
		"the same Node":        {recorded("a"), "n1", answer("a"), Present},
		"no Node":              {recorded("a"), "n1", answer(""), Deleted},
		"a new Node":           {recorded("a"), "n1", answer("b"), Replaced},
		"one not yet cleared":  {recorded("a", "b"), "n1", answer("b"), Replaced},
		"one that was cleared": {Forget(recorded("a", "b")), "n1", answer("b"), Present},
		"no record":            {nil, "n1", answer(""), Unknown},
		"another name":         {recorded("a"), "n2", answer(""), Unknown},
		"another cluster":      {recorded("a"), "n1", kube.Lookup{Cluster: "theirs"}, Unknown},
		"an unverified server": {recorded("a"), "n1", kube.Lookup{}, Unknown},
	} {
		assert.Equal(t, c.want, Judge(c.record, c.node, c.found).Verdict, name)
	}
}

func TestOnlyEarlierNodesSandboxesAreOrphans(t *testing.T) {
	assert.Equal(t, []string{"a"}, RemainsOf(recorded("a", "b"), answer("b")).Sandboxes)
	assert.Equal(t, []string{"a", "b"}, RemainsOf(recorded("a", "b"), answer("")).Sandboxes)
	assert.Equal(t, []string{"b"}, RemainsOf(recorded("a", "b", "a"), answer("a")).Sandboxes, "a restored etcd brings a Node back")
}

func TestALateAnswerAboutAFormerNodeLosesNoOrphan(t *testing.T) {
	record := Record(recorded("a", "b"), answer("a"))
	assert.Equal(t, []string{"a"}, RemainsOf(record, answer("b")).Sandboxes)
	assert.Equal(t, []string{"a"}, RemainsOf(Record(record, answer("b")), answer("b")).Sandboxes)
}

func TestSandboxesListedUnderANewerNodeAreNotTheRecordedOnes(t *testing.T) {
	record := recorded("a")
	Attribute(record, "n1", answer("b"), []string{"a", "b"})
	assert.Equal(t, []string{"a"}, RemainsOf(record, answer("b")).Sandboxes)
}

func TestTheRecordIsBoundedAndLosesNoOrphan(t *testing.T) {
	var uids []string
	for i := range 3 * maxFormer {
		uids = append(uids, fmt.Sprint(i))
	}
	record := recorded(uids...)
	assert.Len(t, record.Former, maxFormer)
	assert.Equal(t, uids, RemainsOf(record, answer("")).Sandboxes)
}
