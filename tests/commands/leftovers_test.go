package commands

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (n *node) statePath() string { return filepath.Join(n.stateDir, "state.json") }

func (n *node) hasLeft() bool { return exists(filepath.Join(n.stateDir, "left")) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// debts returns what the stored requests have yet to undo.
func (n *node) debts() (debts []string) {
	var state struct {
		Requests map[string]struct {
			Kind string
			Owes []string
		}
	}
	if text, err := os.ReadFile(n.statePath()); err == nil {
		require.NoError(n.t, json.Unmarshal(text, &state))
	}
	for _, request := range state.Requests {
		if len(request.Owes) > 0 {
			debts = append(debts, fmt.Sprintf("a %s that owes %v", request.Kind, request.Owes))
		}
	}
	return debts
}

// marksOf returns a Node's annotations but for the status, which is always there.
func marksOf(object *corev1.Node) map[string]string {
	marks := maps.Clone(object.Annotations)
	delete(marks, "slipway/status")
	return marks
}

// marked reports whether a Node has Slipway's annotations or label. Nothing else gives it any here.
func marked(object *corev1.Node) bool { return len(marksOf(object))+len(object.Labels) > 0 }

// leftovers returns all that departures have left on the Node, in a lock of the test's own and in the state.
func (n *node) leftovers() []string {
	left := n.debts()
	if object := n.object(); object.Spec.Unschedulable || marked(object) {
		left = append(left, fmt.Sprint("the cordon ", object.Annotations))
	}
	if n.lockNamespace == metav1.NamespaceSystem {
		return left
	}
	if n.holdsSlot() {
		left = append(left, "the slot")
	}
	if slices.Contains(n.line(), n.name) {
		left = append(left, "the place in line")
	}
	return left
}

// untilNothingIsLeft wants three clean looks in a row. The daemon's watch may still bring it the Node as it was, whose
// mark it then undoes a second time.
func (n *node) untilNothingIsLeft() {
	n.t.Helper()
	for start, clean := time.Now(), 0; clean < 3; time.Sleep(100 * time.Millisecond) {
		if left := n.leftovers(); len(left) == 0 {
			clean++
		} else {
			clean = 0
			require.Less(n.t, time.Since(start), 2*time.Minute, "still left: %v", left)
		}
	}
}

// staysCordoned gives a daemon some turns in which to do wrong. Nothing says when it has decided not to.
func (n *node) staysCordoned() {
	n.t.Helper()
	time.Sleep(2 * time.Second)
	assert.True(n.t, n.cordoned())
}
