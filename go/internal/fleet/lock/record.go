// Package lock is the lock by which a fleet's nodes take turns to reboot.
//
// It is one ConfigMap, changed by compare-and-swap, since a node may write no Lease but its own. A slot
// never expires: a node that does not come back must stop the rollout.
package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
)

// Where the lock is.
const (
	Namespace = "kube-system"
	Name      = "slipway-reboot"
)

const (
	version   = 1
	lockKey   = "lock"
	pausedKey = "paused"
	slotsKey  = "slots"
	fenceKey  = "fence"
)

// ErrUnusable means that the lock is absent, refused or damaged.
var ErrUnusable = errors.New("cannot use the fleet lock")

// Store is the API server as the lock needs it.
type Store interface {
	ConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error)
	UpdateConfigMap(ctx context.Context, object *corev1.ConfigMap) error
}

// Record is the content of the lock.
type Record struct {
	Version int `json:"version"`
	// Paused is why no node may reboot. It has a key of its own in the ConfigMap, for kubectl's sake.
	Paused  string   `json:"paused,omitempty"`
	Holders []Holder `json:"holders"`
	Queue   []Waiter `json:"queue"`
	// Fence means nothing. A new value makes a write, which fails every earlier one that is still on its way.
	Fence string `json:"-"`
	// Attempts are by node.
	Attempts map[string]Attempt `json:"-"`
}

// Holder is a node with a slot.
type Holder struct {
	Node  string `json:"node"`
	Group string `json:"group"`
	// Slots is how many the holder believes that its group has. Where nodes disagree, the fewest count.
	Slots  int    `json:"slots"`
	BootID string `json:"bootID"`
	// Since is by the holder's clock, and only for people to read.
	Since time.Time `json:"since"`
	// DeletesNode says that its Node's absence is part of the reboot, not a sign that it is gone for good.
	DeletesNode bool `json:"deletesNode,omitempty"`
	Slot
}

func (h Holder) String() string { return h.Node + " since " + h.Since.UTC().Format(time.RFC3339) }

// Waiter is a node in line for a slot.
type Waiter struct {
	Node  string `json:"node"`
	Group string `json:"group"`
	// Request, if set, is that of another machine which has put it there.
	Request string `json:"request,omitempty"`
}

// Holder returns a node's slot, or nil.
func (r Record) Holder(node string) *Holder {
	if i := slices.IndexFunc(r.Holders, func(h Holder) bool { return h.Node == node }); i >= 0 {
		return &r.Holders[i]
	}
	return nil
}

func (r *Record) drop(node string) {
	r.Holders = slices.DeleteFunc(r.Holders, func(h Holder) bool { return h.Node == node })
	r.Dequeue(node)
}

// Dequeue takes a node out of the line.
func (r *Record) Dequeue(node string) {
	r.Queue = slices.DeleteFunc(r.Queue, func(w Waiter) bool { return w.Node == node })
}

// Parse reads the data of the ConfigMap.
func Parse(data map[string]string) (Record, error) {
	record := Record{Version: version, Holders: []Holder{}, Queue: []Waiter{}, Fence: data[fenceKey]}
	if text := strings.TrimSpace(data[lockKey]); text != "" {
		if err := json.Unmarshal([]byte(text), &record); record.Version > version {
			return record, retry.Permanent(fmt.Errorf("%w: a newer Slipway wrote it, in format %d: upgrade this node", ErrUnusable, record.Version))
		} else if err != nil {
			return record, damaged(lockKey, err)
		}
	}
	if record.Paused = strings.TrimSpace(data[pausedKey]); record.Paused == notPaused {
		record.Paused = ""
	}
	if err := record.readAttempts(data[attemptsKey]); err != nil {
		return record, err
	}
	return record, record.readSlots(data[slotsKey])
}

// notPaused, in the key paused, lets kubectl's users switch a pause off without removing the key.
const notPaused = "false"

// Pause stops the fleet's reboots, whatever the reason says.
func (r *Record) Pause(reason string) {
	switch r.Paused = strings.TrimSpace(reason); r.Paused {
	case "":
		r.Paused = "an operator said so"
	case notPaused:
		r.Paused = "an operator said so: " + notPaused
	}
}

func damaged(key string, err error) error {
	return retry.Permanent(fmt.Errorf("%w: it is damaged (%w): once no node is rebooting, remove the key %q from the ConfigMap %s/%s",
		ErrUnusable, err, key, Namespace, Name))
}

func (r Record) clone() Record {
	r.Holders, r.Queue, r.Attempts = slices.Clone(r.Holders), slices.Clone(r.Queue), maps.Clone(r.Attempts)
	for i := range r.Holders {
		r.Holders[i].Purposes = slices.Clone(r.Holders[i].Purposes)
	}
	return r
}

// write puts the record into the ConfigMap's data.
func (r Record) write(data map[string]string) error {
	if data[pausedKey] = r.Paused; r.Paused == "" {
		delete(data, pausedKey)
	}
	if r.Fence != "" {
		data[fenceKey] = r.Fence
	}
	stored, slots := r.clone(), map[string]storedSlot{}
	stored.Paused = ""
	for i, holder := range r.Holders {
		slots[holder.Node], stored.Holders[i].Slot = storedSlot{holder.Since, holder.Slot}, Slot{}
	}
	lockText, lockErr := json.Marshal(stored)
	slotsText, slotsErr := json.Marshal(slots)
	if data[lockKey], data[slotsKey] = string(lockText), string(slotsText); len(slots) == 0 {
		delete(data, slotsKey)
	}
	return errors.Join(lockErr, slotsErr, r.writeAttempts(data))
}

// Update changes the lock, writing only if something changed, and returns it. change may be called again.
func Update(ctx context.Context, cluster Store, change func(*Record)) (record Record, err error) {
	err = kube.OnConflict(ctx, func() error {
		object, err := cluster.ConfigMap(ctx, Namespace, Name)
		if err != nil {
			return err
		}
		before, err := Parse(object.Data)
		if err != nil {
			return err
		}
		record = before.clone()
		if change(&record); reflect.DeepEqual(record, before) {
			return nil
		}
		if object.Data == nil {
			object.Data = map[string]string{}
		}
		if err := record.write(object.Data); err != nil {
			return err
		}
		return cluster.UpdateConfigMap(ctx, object)
	})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w: %w: apply Slipway's manifests/reboot-lock.yaml", ErrUnusable, err)
	}
	return record, err
}

// Read returns the lock.
func Read(ctx context.Context, cluster Store) (Record, error) {
	return Update(ctx, cluster, func(*Record) {})
}

// Release gives back a node's slot, whatever it is for, and its place in line. It reports whether there was a slot.
func Release(ctx context.Context, cluster Store, node string) (held bool, err error) {
	_, err = Update(ctx, cluster, func(r *Record) {
		held = r.Holder(node) != nil
		r.drop(node)
	})
	return held, err
}
