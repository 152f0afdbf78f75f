package lock

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// maxPurposes bounds the ConfigMap where a node takes its slot again and again.
const maxPurposes = 16

// Use is what a slot is for.
type Use string

// The uses.
const (
	// Reboot ends when the departure is undone, or when the node is back from it and healthy.
	Reboot Use = "reboot"
	// Maintenance ends only by `slipway lock release`.
	Maintenance Use = "maintenance"
)

// Purpose is one reason for which a node has its slot. The slot is free when none is left.
type Purpose struct {
	For    Use    `json:"for"`
	BootID string `json:"bootID"`
	// Request is empty for a slot that the first release took.
	Request string `json:"request,omitempty"`
	// Seconds, if set, says that another machine has asked for the reboot, and for how long that may be under way.
	Seconds int `json:"seconds,omitempty"`
}

// IsReboot reports whether it is for one.
func (p Purpose) IsReboot() bool { return p.For == Reboot }

// Slot is what the first release does not know of a holder. That drops unknown fields from the key lock, and
// leaves other keys alone, so this is stored under a key of its own.
type Slot struct {
	Purposes []Purpose `json:"purposes,omitempty"`
	// Problem is what keeps the node from giving it back.
	Problem string `json:"problem,omitempty"`
}

// storedSlot belongs to the holder that has had its slot since that time, and to no later one.
type storedSlot struct {
	Since time.Time `json:"since"`
	Slot
}

func (r *Record) readSlots(text string) error {
	var slots map[string]storedSlot
	if text = strings.TrimSpace(text); text != "" {
		if err := json.Unmarshal([]byte(text), &slots); err != nil {
			return damaged(slotsKey, err)
		}
	}
	for i := range r.Holders {
		holder := &r.Holders[i]
		if stored := slots[holder.Node]; stored.Since.Equal(holder.Since) {
			holder.Slot = stored.Slot
		}
		if !holder.Has(func(p Purpose) bool { return p.BootID == holder.BootID }) {
			holder.Purposes = append(holder.Purposes, Purpose{For: Reboot, BootID: holder.BootID})
		}
	}
	return nil
}

// Has reports whether the slot has a purpose that matches. A nil holder has none.
func (h *Holder) Has(match func(Purpose) bool) bool {
	return h != nil && slices.ContainsFunc(h.Purposes, match)
}

func (h *Holder) add(purpose Purpose) {
	if h.BootID = purpose.BootID; slices.Contains(h.Purposes, purpose) {
		return
	}
	sameUse := func(p Purpose) bool { return p.For == purpose.For }
	if oldest := slices.IndexFunc(h.Purposes, sameUse); len(h.Purposes) >= maxPurposes && oldest >= 0 {
		h.Purposes = slices.Delete(h.Purposes, oldest, oldest+1)
	}
	h.Purposes = append(h.Purposes, purpose)
}

// End ends a node's purposes that match, and frees its slot if none is left.
func (r *Record) End(node string, match func(Purpose) bool) {
	holder := r.Holder(node)
	if !holder.Has(match) {
		return
	}
	if holder.Purposes = slices.DeleteFunc(holder.Purposes, match); len(holder.Purposes) == 0 {
		r.Holders = slices.DeleteFunc(r.Holders, func(h Holder) bool { return h.Node == node })
		return
	}
	// The first release goes by this alone.
	holder.BootID = holder.Purposes[len(holder.Purposes)-1].BootID
}

// Uses names what the slot is for, like "reboot and maintenance".
func (s Slot) Uses() string {
	var uses []string
	for _, purpose := range s.Purposes {
		if use := string(purpose.For); !slices.Contains(uses, use) {
			uses = append(uses, use)
		}
	}
	return strings.Join(uses, " and ")
}
