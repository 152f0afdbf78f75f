// Package identity remembers which Node this machine is, and proves when that Node is gone.
//
// A sandbox counts as a Node's only if it was listed before an answer that showed that Node, or none.
// No clock is involved.
package identity

import (
	"errors"
	"fmt"
	"slices"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// Verdict is what became of the recorded Node.
type Verdict string

// The verdicts. Every doubt is Unknown.
const (
	Present  Verdict = "present"
	Deleted  Verdict = "deleted"
	Replaced Verdict = "replaced"
	Unknown  Verdict = "unknown"
)

// maxFormer bounds the state file on a node that is replaced again and again but never cleared.
const maxFormer = 16

// Finding is a verdict and its grounds.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	Node    string  `json:"node"`
	Reason  string  `json:"reason"`
}

// Doubt is the finding when the API server could not be asked.
func Doubt(name string, err error) Finding { return Finding{Unknown, name, err.Error()} }

// ErrUnverified means that an answer cannot be told from another cluster's.
var ErrUnverified = errors.New("the API server's certificate is not verified, so it could be any cluster's: give the kubeconfig the cluster's CA")

// Judge compares the record with the API server's answer.
func Judge(record *state.Node, name string, seen kube.Lookup) Finding {
	finding := func(verdict Verdict, format string, args ...any) Finding {
		return Finding{verdict, name, fmt.Sprintf(format, args...)}
	}
	switch {
	case record == nil:
		return finding(Unknown, "no Node has been recorded on this machine: run 'slipway node record' while it exists")
	case record.Name != name:
		return finding(Unknown, "the recorded Node is %s, not %s: check --node", record.Name, name)
	case seen.Cluster == "":
		return Doubt(name, ErrUnverified)
	case seen.Cluster != record.Cluster:
		return finding(Unknown, "the API server has another CA than the cluster in which Node %s was recorded: check --kubeconfig", name)
	case seen.Node == nil:
		return finding(Deleted, "Node %s was deleted", name)
	case seen.Node.UID != record.UID || len(record.Former) > 0:
		return finding(Replaced, "Node %s was replaced by a new one, with UID %s", name, seen.Node.UID)
	}
	return finding(Present, "Node %s is the one that was recorded", name)
}

// Record returns the record with the Node that was seen. An earlier Node of its name and cluster stays on it,
// with its sandboxes, until Forget.
func Record(record *state.Node, seen kube.Lookup) *state.Node {
	if record == nil || record.Name != seen.Node.Name || record.Cluster != seen.Cluster {
		record = &state.Node{Name: seen.Node.Name, Cluster: seen.Cluster, Incarnation: state.Incarnation{UID: seen.Node.UID}}
	}
	record.Address = kube.AddressOf(seen.Node)
	if record.Sealed {
		record.Sandboxes, record.Sealed = nil, false
	}
	if record.UID == seen.Node.UID {
		record.PodCIDRs = seen.Node.Spec.PodCIDRs
		return record
	}
	current := state.Incarnation{UID: seen.Node.UID, PodCIDRs: seen.Node.Spec.PodCIDRs}
	// A restored etcd can bring a former Node back. So can an answer that is recorded late, until the next one.
	if i := slices.IndexFunc(record.Former, func(former state.Incarnation) bool { return former.UID == current.UID }); i >= 0 {
		current.Sandboxes = record.Former[i].Sandboxes
		record.Former = slices.Delete(record.Former, i, i+1)
	}
	record.Former = append(record.Former, record.Incarnation)
	if len(record.Former) > maxFormer {
		record.Former[1].Sandboxes = slices.Concat(record.Former[0].Sandboxes, record.Former[1].Sandboxes)
		record.Former = record.Former[1:]
	}
	record.Incarnation = current
	return record
}

// Attribute notes that the sandboxes, listed before the answer was asked for, are not a later Node's.
func Attribute(record *state.Node, name string, seen kube.Lookup, sandboxes []string) {
	if Judge(record, name, seen).Verdict != Unknown && (seen.Node == nil || seen.Node.UID == record.UID) {
		record.Sandboxes, record.Sealed = sandboxes, false
	}
}

// Remains are what earlier Nodes than the one seen have left on the machine.
type Remains struct {
	// Sandboxes were started under them.
	Sandboxes []string
	// PodCIDRs were theirs, and are not the present Node's.
	PodCIDRs []string
}

// RemainsOf compares the record with the API server's answer.
func RemainsOf(record *state.Node, seen kube.Lookup) (remains Remains) {
	for _, incarnation := range append(slices.Clone(record.Former), record.Incarnation) {
		if seen.Node == nil || seen.Node.UID != incarnation.UID {
			remains.Sandboxes = append(remains.Sandboxes, incarnation.Sandboxes...)
			remains.PodCIDRs = append(remains.PodCIDRs, incarnation.PodCIDRs...)
		}
	}
	if seen.Node != nil { // One that has no range yet may still get the same.
		present := seen.Node.Spec.PodCIDRs
		remains.PodCIDRs = slices.DeleteFunc(remains.PodCIDRs, func(cidr string) bool { return len(present) == 0 || slices.Contains(present, cidr) })
	}
	return remains
}

// Forget drops the former Nodes, once their sandboxes are gone.
func Forget(record *state.Node) *state.Node {
	if record != nil {
		record.Former = nil
	}
	return record
}
