// Package write applies objects on the server, in order, and beside the other programs that write them.
package write

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// The field managers. A chart's objects are helm's, or a later 'helm upgrade' would conflict with us.
const (
	Manager     = "slipway-addons"
	HelmManager = "helm"
)

// DigestAnnotation marks a custom resource with the manifest that it was applied from.
const DigestAnnotation = "slipway-addons/digest"

var dryRun = []string{metav1.DryRunAll}

// Writer applies objects as one field manager.
type Writer struct {
	Client  *cluster.Client
	Addon   string
	Manager string
	// Releases are those of the add-on file, as namespace/name. The fields of another are not taken over.
	Releases []string
	// Force takes over any manager's fields.
	Force bool
	// RunsHooks is set for a chart with Jobs among its hooks, which may write its CRDs under any name.
	RunsHooks bool
	// Written, if set, is called after each write. The object before it is nil for a creation.
	Written func(before, after *unstructured.Unstructured)
}

// trial is what a dry run has shown of an object.
type trial struct {
	resource dynamic.ResourceInterface
	options  metav1.ApplyOptions
	object   *unstructured.Unstructured // What is sent.
	live     *unstructured.Unstructured // Nil if it does not exist.
	wanted   *unstructured.Unstructured // The result of the dry run on an object that exists.
	changes  bool
	replaces bool // The manifest takes the place of the file that 'kubectl apply' was given.
	inPlace  bool // The dry run was made without the predecessor's fields.

	abandoned []string // Keys of a Secret.
}

func (t *trial) apply(ctx context.Context, dryRun []string) (*unstructured.Unstructured, error) {
	options := t.options
	options.DryRun = dryRun
	return t.resource.Apply(ctx, t.object.GetName(), t.object, options)
}

// Apply applies an object, unless a dry run shows that nothing would change.
func (w *Writer) Apply(ctx context.Context, object *unstructured.Unstructured) (changed bool, err error) {
	t, err := w.try(ctx, object)
	if err != nil || !t.changes {
		return false, err
	}
	if err := w.takeOver(ctx, t); err != nil {
		return false, err
	}
	if err := w.removeAbandonedKeys(ctx, t); err != nil {
		return false, err
	}
	applied, err := t.apply(ctx, nil)
	if err == nil && w.Written != nil {
		w.Written(t.live, applied)
	}
	return err == nil, err
}

// Preview returns an object as it is, or nil, and as Apply would leave it. It writes nothing.
func (w *Writer) Preview(ctx context.Context, object *unstructured.Unstructured) (live, wanted *unstructured.Unstructured, err error) {
	t, err := w.try(ctx, object)
	switch {
	case err != nil:
		return t.live, nil, err
	case !t.changes:
		return t.live, t.live, nil
	case t.live == nil:
		wanted, err = t.apply(ctx, dryRun)
	default:
		wanted, err = w.previewTakeOver(ctx, t)
	}
	return t.live, wanted, err
}

func (w *Writer) try(ctx context.Context, object *unstructured.Unstructured) (*trial, error) {
	t := &trial{options: metav1.ApplyOptions{FieldManager: w.Manager}, object: manifest.Portable(object)}
	mapping, err := w.Client.Mapping(object.GroupVersionKind())
	if err != nil {
		return t, err
	}
	t.resource = w.Client.Resource(mapping, object.GetNamespace())
	if w.marks(object) {
		if err := unstructured.SetNestedField(t.object.Object, manifest.Digest(t.object), "metadata", "annotations", DigestAnnotation); err != nil {
			return t, err
		}
	}
	if err := w.tidy(ctx, mapping, t.object); err != nil {
		return t, err
	}
	live, err := t.resource.Get(ctx, object.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		t.changes = true
		return t, checkSecret(object)
	} else if err != nil {
		return t, err
	}
	t.live = live
	if err := checkSecret(object); err != nil {
		return t, err
	}
	if live.GetDeletionTimestamp() != nil {
		return t, cluster.NotYetf("it is being deleted, and waits for the finalizers %v", live.GetFinalizers())
	}

	w.leaveFilledPlaceholders(t.object, live)
	encodeOwnedKeys(t.object, live)
	t.wanted, err = t.apply(ctx, dryRun)
	if w.mayForce(err, live) {
		t.options.Force = true
		t.wanted, err = t.apply(ctx, dryRun)
	}
	if w.isDeniedInVain(err, t) {
		return t, nil
	}
	if apierrors.IsInvalid(err) {
		return t, w.tryInPlace(ctx, t, err)
	}
	if err != nil {
		return t, err
	}
	if t.replaces, err = w.replaces(ctx, t); err != nil {
		return t, err
	}
	t.abandoned = w.abandonedKeys(t)
	for _, key := range t.abandoned {
		unstructured.RemoveNestedField(t.wanted.Object, "data", key)
	}
	t.changes = !reflect.DeepEqual(w.essence(live), w.essence(t.wanted))
	return t, nil
}

// marks reports whether an object gets a digest. A chart's need none, since their release has one.
func (w *Writer) marks(object *unstructured.Unstructured) bool {
	return w.Manager == Manager && manifest.IsCustom(object)
}

// essence is what an apply can change: the content, and which fields the manager owns. A custom
// resource's content is known by its digest, since a webhook may respell it at creation only: Kueue's
// makes "8" of 8. Whoever else changes a field takes it from the manager, so that still shows.
func (w *Writer) essence(object *unstructured.Unstructured) []any {
	parts := []any{manifest.Portable(object).Object}
	if w.marks(object) {
		parts = []any{object.GetAnnotations()[DigestAnnotation]}
	}
	owned := fieldsOf(object.GetManagedFields(), w.isOwn)
	if isSecret(object) {
		// The server moves stringData into data, so owning it has no effect.
		owned = owned.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("stringData")))
	}
	return append(parts, owned.String())
}

func (w *Writer) isOwn(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == w.Manager && entry.Operation == metav1.ManagedFieldsOperationApply
}
