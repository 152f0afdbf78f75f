package member

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/reboot"
	"slipway/internal/host/printable"
	"slipway/internal/lifecycle/state"
)

const (
	// StatusAnnotation holds a Status as JSON, which only ever gains fields.
	StatusAnnotation = "slipway/status"

	maxStatusSize = 16 << 10
	maxTextLength = 500
)

// Activity is what a node is doing.
type Activity string

// The activities.
const (
	Idle      Activity = "idle"
	Waiting   Activity = "waiting"   // For a gate or a slot.
	Postponed Activity = "postponed" // By work on the node.
	Blocked   Activity = "blocked"   // Its last reboot backed out.
	Draining  Activity = "draining"
	Drained   Activity = "drained" // By `slipway drain`.
	GoingDown Activity = "going-down"
	Down      Activity = "down" // Cordoned by `slipway-fleet down`.
	Returning Activity = "returning"
	Unhealthy Activity = "unhealthy"
)

// Status is what a node's daemon says of it. It is written when it changes, and so is no heartbeat.
type Status struct {
	// Version is Slipway's.
	Version string `json:"version"`
	BootID  string `json:"bootID"`
	// BootedAt is by the API server's clock.
	BootedAt time.Time `json:"bootedAt,omitzero"`
	// Server is the host by which it reaches the API server.
	Server       string `json:"server,omitempty"`
	ControlPlane bool   `json:"controlPlane,omitempty"`
	Group        string `json:"group,omitempty"`
	Slots        int    `json:"slots,omitempty"`
	Accepts      []Word `json:"accepts,omitempty"`

	Booted reboot.System `json:"booted,omitzero"`
	Next   reboot.System `json:"next,omitzero"`
	// Need is why its timer would reboot it, and Fault why that cannot be told.
	Need  string `json:"need,omitempty"`
	Fault string `json:"fault,omitempty"`
	// RolledBack is why it left a system, for as long as no other has been deployed.
	RolledBack string `json:"rolledBack,omitempty"`
	// NotRolledBack is why it stays on a system that has failed its trial.
	NotRolledBack string `json:"notRolledBack,omitempty"`

	Activity Activity `json:"activity"`
	// Detail is what it waits for, or what is wrong.
	Detail string `json:"detail,omitempty"`
	// Answer is to the last request.
	Answer state.Answer `json:"answer,omitzero"`
}

// IsOutdated reports whether a roll would reboot it.
func (s Status) IsOutdated() bool { return s.Need != "" || s.Booted.Path != s.Next.Path }

// Why says why it is outdated.
func (s Status) Why() string {
	if s.Need == "" && s.IsOutdated() {
		return "the system has a new generation"
	}
	return s.Need
}

// StatusOf returns a Node's status, or nil if it has none that can be read.
func StatusOf(node *corev1.Node) *Status {
	var status Status
	text := node.Annotations[StatusAnnotation]
	if len(text) > maxStatusSize || json.Unmarshal([]byte(text), &status) != nil || status.BootID == "" {
		return nil
	}
	return new(status.bounded())
}

// Encode returns the annotation's value.
func (s Status) Encode() string {
	text, _ := json.Marshal(s.bounded()) // It has only plain fields.
	return string(text)
}

// bounded makes a short line of each text that can hold a command's output or a pod's name.
func (s Status) bounded() Status {
	for _, text := range []*string{&s.Need, &s.Fault, &s.RolledBack, &s.NotRolledBack, &s.Detail, &s.Answer.Error} {
		*text = fmt.Sprintf("%.*s", maxTextLength, printable.Line(*text))
	}
	return s
}
