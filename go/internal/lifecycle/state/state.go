// Package state owns what Slipway remembers across restarts and boots: the Node, the requests to leave, and
// the last departure. A Store's transitions are the only way to change it.
//
// Format 1 has only ever gained fields. A release that does not know them drops them, and released.go
// then rebuilds the requests from what is left.
package state

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Version is the format of the state file.
const Version = 1

// maxOthers bounds the state file on a desk from which a whole fleet is drained.
const maxOthers = 16

// State is the content of the state file.
type State struct {
	Version int   `json:"version"`
	Node    *Node `json:"node,omitempty"`
	// Lifecycle is that of this machine's Node, and Others are those of Nodes that a command here was about.
	Lifecycle
	Others map[string]*Lifecycle `json:"others,omitempty"`
}

// Lifecycle is the leaving and returning of one Node.
type Lifecycle struct {
	Name      string              `json:"nodeName,omitempty"`
	Departure *Departure          `json:"departure,omitempty"`
	Requests  map[string]*Request `json:"requests,omitempty"`
	// Forgotten are the IDs of the last reboots that were asked for here. A write of theirs can land after their undo.
	Forgotten []string `json:"forgotten,omitempty"`
	// Announced are other machines' requests for this Node, each with the time at which it is surely over.
	Announced map[string]time.Time `json:"announced,omitempty"`
	// Hooks are those that have run, or begun to, and are not undone yet.
	Hooks map[string]*Hook `json:"hooks,omitempty"`
	// Problems are what keeps the node from returning, by the step that found each.
	Problems map[string]Problem `json:"problems,omitempty"`
	// Advice is the last advice of the provider that was acted on. None is followed twice.
	Advice string `json:"advice,omitempty"`
	// Answers are to the latest requests that came through the Node.
	Answers     []Answer    `json:"answers,omitempty"`
	Generations Generations `json:"generations,omitzero"`
	// Recent is what matters only until the next boot.
	Recent *Recent `json:"recent,omitempty"`
}

// Problem is a failing check or undo. It counts only in the boot that found it.
type Problem struct {
	Message string `json:"message"`
	BootID  string `json:"bootID"`
	// Found is an uptime.
	Found time.Duration `json:"found"`
}

// Node is the Node as which this machine was last seen.
type Node struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	Incarnation
	// Sealed, which only earlier releases set, says that Sandboxes were listed without an answer, and so prove nothing.
	Sealed bool `json:"sealed,omitempty"`
	// Former are earlier Nodes of this name whose sandboxes have not been cleared yet.
	Former []Incarnation `json:"former,omitempty"`
	// Address and Sidecars are what stopping a pod takes and the runtime does not know: the Node's IP address, and for
	// each pod of several containers, its sidecars in their order.
	Address  string                 `json:"address,omitempty"`
	Sidecars map[types.UID][]string `json:"sidecars,omitempty"`
	// LostIn is the boot that found no record, although the daemon had looked after this Node in an earlier one.
	LostIn string `json:"lostIn,omitempty"`
}

// Incarnation is one Node object, and the sandboxes that are known to have been started under it.
type Incarnation struct {
	UID       types.UID `json:"uid"`
	Sandboxes []string  `json:"sandboxes,omitempty"`
	// PodCIDRs are the ranges that the cluster gave it for its pods.
	PodCIDRs []string `json:"podCIDRs,omitempty"`
}

// lifecycleOf returns a Node's lifecycle, which it makes if there is none.
func (s *State) lifecycleOf(scope Scope) *Lifecycle {
	name := scope.Node
	other := s.Others[name]
	unclaimed := s.Name == "" && (s.Node == nil || s.Node.Name == name)
	switch {
	case s.Name == name:
		return &s.Lifecycle
	case scope.Place == Here && s.Name != "":
		former := s.Lifecycle
		s.Lifecycle = Lifecycle{Name: name}
		s.setOther(&former)
		fallthrough
	case scope.Place == Here, scope.Place == Unknown && unclaimed && other == nil:
		if other != nil {
			s.Lifecycle = *other
			delete(s.Others, name)
		} else if s.Name == "" {
			s.adoptReleased(name, scope.BootID)
		}
		s.Name = name
		return &s.Lifecycle
	case other == nil:
		other = &Lifecycle{Name: name}
		s.setOther(other)
	}
	return other
}

func (s *State) setOther(l *Lifecycle) {
	if s.Others == nil {
		s.Others = map[string]*Lifecycle{}
	}
	oldestFirst := slices.SortedFunc(maps.Values(s.Others), func(a, b *Lifecycle) int { return a.began().Compare(b.began()) })
	for _, old := range oldestFirst {
		if len(s.Others) >= maxOthers && len(old.Requests) == 0 {
			delete(s.Others, old.Name)
		}
	}
	s.Others[l.Name] = l
}

func (l *Lifecycle) began() time.Time {
	if l.Departure == nil {
		return time.Time{}
	}
	return l.Departure.Began
}

// DefaultNode returns the name of this machine's Node, or on a desk that of the last one to depart. It can be empty.
func (s State) DefaultNode() string {
	switch {
	case s.Node != nil && s.Name == "":
		return s.Node.Name
	case s.Name != "" || s.Departure != nil || len(s.Others) == 0:
		return s.Name
	}
	return slices.MaxFunc(slices.Collect(maps.Values(s.Others)), func(a, b *Lifecycle) int { return a.began().Compare(b.began()) }).Name
}
