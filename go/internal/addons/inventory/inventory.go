// Package inventory remembers what an add-on has had, and finds what it has no more.
package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/write"
)

const (
	// dataKey has the format's number in it, so that another format can lie beside it.
	dataKey = "objects-1.json"
	// label marks the inventories among the ConfigMaps.
	label = "slipway-addons/inventory"
	// maxSize leaves room in the ConfigMap's 1 MiB.
	maxSize = 1000 << 10
)

// Source is the part of an add-on that brought an object.
type Source struct {
	Step    string `json:"step"` // pre, chart or post.
	Release string `json:"release,omitempty"`
}

// SourceOf names a step.
func SourceOf(addon *plan.Addon, step plan.Step) Source {
	switch step {
	case plan.Pre:
		return Source{Step: "pre"}
	case plan.Post:
		return Source{Step: "post"}
	}
	return Source{Step: "chart", Release: addon.Chart.Release}
}

type entry struct {
	Source
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Inventory is the objects that one add-on has, and those that it had and that may still exist.
type Inventory struct {
	client *cluster.Client
	plan   *plan.Plan
	addon  *plan.Addon

	entries map[manifest.Key]Source
	has     map[manifest.Key]bool
	stored  string // Empty if there is no ConfigMap.
	isNew   bool
}

// Read reads an add-on's inventory, and adds its manifests.
func Read(ctx context.Context, client *cluster.Client, p *plan.Plan, addon *plan.Addon) (*Inventory, error) {
	in := &Inventory{client: client, plan: p, addon: addon, entries: map[manifest.Key]Source{}, has: map[manifest.Key]bool{}}
	key := in.key()
	err := cluster.Await(ctx, addon.Name, cluster.Task{Object: key, Goal: "to be read", Try: func(ctx context.Context) error {
		record, err := client.CoreV1().ConfigMaps(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		in.stored = cmp.Or(record.Data[dataKey], "[]")
		if err := decode(in.stored, in.entries); err != nil {
			return fmt.Errorf("it is no list of objects (%w): delete it, and prune by hand what the add-on has dropped", err)
		}
		return nil
	}})
	in.isNew = !in.IsStored()
	in.Add(plan.Pre, manifest.Contents(addon.Steps[plan.Pre]))
	in.Add(plan.Post, manifest.Contents(addon.Steps[plan.Post]))
	in.Add(plan.PostHooks, manifest.Contents(addon.HookedWebhooks()))
	return in, err
}

func decode(stored string, into map[manifest.Key]Source) error {
	var entries []entry
	err := json.Unmarshal([]byte(stored), &entries)
	for _, e := range entries {
		into[manifest.Key{GroupKind: schema.GroupKind{Group: e.Group, Kind: e.Kind}, Namespace: e.Namespace, Name: e.Name}] = e.Source
	}
	return err
}

// key has the add-on's namespace in it, since two files may each have an add-on of one name.
func (in *Inventory) key() manifest.Key {
	return manifest.Key{GroupKind: manifest.ConfigMap, Namespace: "kube-system", Name: "slipway-addons." + in.addon.Namespace + "." + in.addon.Name}
}

// IsStored reports whether the cluster has the inventory.
func (in *Inventory) IsStored() bool { return in.stored != "" }

// IsNew reports whether the cluster had no inventory when it was read.
func (in *Inventory) IsNew() bool { return in.isNew }

// Add notes what a step has now.
func (in *Inventory) Add(step plan.Step, objects []*unstructured.Unstructured) {
	for _, object := range objects {
		if key := manifest.KeyOf(object); key.Name != "" {
			in.entries[key], in.has[key] = SourceOf(in.addon, step), true
		}
	}
}

// AddHistory notes what the stored revisions of the release had, whoever made them.
func (in *Inventory) AddHistory(history []*releasev1.Release) {
	read := map[string]bool{}
	for _, revision := range history {
		if read[revision.Manifest] {
			continue
		}
		read[revision.Manifest] = true
		objects, _ := in.addon.Release.Objects("", revision.Manifest) // Helm has read it before.
		for _, object := range objects {
			key := in.plan.Place(object.Key(), in.addon)
			if _, known := in.entries[key]; !known && key.Name != "" {
				in.entries[key] = SourceOf(in.addon, plan.Templates)
			}
		}
	}
}

func (in *Inventory) sortedKeys() []manifest.Key {
	return slices.SortedFunc(maps.Keys(in.entries), func(a, b manifest.Key) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.Group, b.Group))
	})
}

// Save stores the inventory if it has changed. One that is too large is an error only for prune.
func (in *Inventory) Save(ctx context.Context) error {
	entries := []entry{}
	for _, key := range in.sortedKeys() {
		entries = append(entries, entry{in.entries[key], key.Group, key.Kind, key.Namespace, key.Name})
	}
	encoded, err := json.Marshal(entries)
	switch {
	case err != nil:
		return err
	case len(encoded) > maxSize && in.addon.Prune:
		return fmt.Errorf("the names of its %d objects take more than the %d KiB that prune can record: split the add-on", len(entries), maxSize>>10)
	case len(encoded) > maxSize, string(encoded) == cmp.Or(in.stored, "[]"):
		return nil
	}
	key := in.key()
	record := applycorev1.ConfigMap(key.Name, key.Namespace).WithLabels(map[string]string{label: "true"}).WithData(map[string]string{dataKey: string(encoded)})
	return cluster.Await(ctx, in.addon.Name, cluster.Task{Object: key, Goal: "to be written", Try: func(ctx context.Context) error {
		_, err := in.client.CoreV1().ConfigMaps(key.Namespace).Apply(ctx, record, metav1.ApplyOptions{FieldManager: write.Manager, Force: true})
		if err == nil {
			in.stored = string(encoded)
		}
		return err
	}})
}
