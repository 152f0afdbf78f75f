package write

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

const clientSideApply = "kubectl-client-side-apply"

// installers are the managers that put an object there from a file, as we do. We succeed them.
var installers = []string{
	Manager,
	HelmManager,
	clientSideApply,
	"kubectl",
	"kubectl-create",
	"kubectl-replace",
	"kubectl-last-applied",
	"before-first-apply",   // The API server's name for whoever wrote before managers were recorded.
	"kube-webhook-certgen", // The hook of ingress-nginx and kube-prometheus-stack.
}

// installerOf returns the test for the managers of an object that we succeed. Helm is none in another release's.
func (w *Writer) installerOf(live *unstructured.Unstructured) func(metav1.ManagedFieldsEntry) bool {
	release := manifest.ReleaseOf(live)
	isForeign := w.Manager != HelmManager && release != "" && !slices.Contains(w.Releases, release)
	return func(entry metav1.ManagedFieldsEntry) bool {
		if isForeign && entry.Manager == HelmManager {
			return false
		}
		return !w.isOwn(entry) && entry.Subresource == "" && slices.Contains(installers, entry.Manager)
	}
}

// isPerson reports whether a manager stands for someone's edit, as kubectl-edit or kubectl-rollout does.
func isPerson(entry metav1.ManagedFieldsEntry) bool {
	return strings.HasPrefix(entry.Manager, "kubectl-") && !slices.Contains(installers, entry.Manager)
}

// mayBeHook takes a program that has updated a CRD for the chart's own hook.
func (w *Writer) mayBeHook(entry metav1.ManagedFieldsEntry, live *unstructured.Unstructured) bool {
	return w.RunsHooks && manifest.KeyOf(live).GroupKind == manifest.CRD &&
		entry.Operation == metav1.ManagedFieldsOperationUpdate && !isPerson(entry)
}

// mayForce reports whether an error is a conflict only over fields that are ours to take.
func (w *Writer) mayForce(err error, live *unstructured.Unstructured) bool {
	var status apierrors.APIStatus
	if !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) || !errors.As(err, &status) {
		return false
	}
	yields := func(conflict metav1.StatusCause) bool {
		return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return strings.HasPrefix(conflict.Message, fmt.Sprintf("conflict with %q", entry.Manager)) &&
				!strings.Contains(conflict.Message, " with subresource ") &&
				(w.installerOf(live)(entry) || w.mayBeHook(entry, live))
		})
	}
	return w.Force || !slices.ContainsFunc(status.Status().Details.Causes, func(conflict metav1.StatusCause) bool { return !yields(conflict) })
}

// succeeded returns an object's managers once we have succeeded its installers, so that a field that
// leaves the manifest leaves the object.
//
// What Helm 3 wrote of a chart becomes ours whole. So does what 'kubectl apply' wrote, if the manifest
// replaces its file. The others lose only the fields that we share with them, since a manifest may be
// meant to add one label to their object.
func (w *Writer) succeeded(t *trial) ([]metav1.ManagedFieldsEntry, error) {
	whole := sets.New(w.Manager)
	if t.replaces {
		whole.Insert(clientSideApply)
	}
	object := t.live.DeepCopy()
	if err := w.claimRollingUpdate(object, t.object); err != nil {
		return nil, err
	}
	if err := csaupgrade.UpgradeManagedFields(object, whole, w.Manager); err != nil {
		return nil, err
	}
	var entries []metav1.ManagedFieldsEntry
	ours := fieldsOf(object.GetManagedFields(), w.isOwn)
	for _, entry := range object.GetManagedFields() {
		theirs := fieldsOf([]metav1.ManagedFieldsEntry{entry}, w.installerOf(t.live))
		if !theirs.Intersection(ours).Empty() {
			left := theirs.Difference(ours)
			if left.Empty() {
				continue
			}
			encoded, err := left.ToJSON()
			if err != nil {
				return nil, err
			}
			entry.FieldsV1 = &metav1.FieldsV1{}
			entry.FieldsV1.SetRawBytes(encoded)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// takeOver comes only before a write, so a hook that applies the same CRD at each upgrade causes none.
func (w *Writer) takeOver(ctx context.Context, t *trial) error {
	if t.live == nil || !t.inPlace && !slices.ContainsFunc(t.live.GetManagedFields(), w.installerOf(t.live)) {
		return nil
	}
	entries, err := w.succeeded(t)
	if err != nil || reflect.DeepEqual(entries, t.live.GetManagedFields()) {
		return err
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"managedFields": entries, "resourceVersion": t.live.GetResourceVersion()},
	})
	if err != nil {
		return err
	}
	if _, err := t.resource.Patch(ctx, t.live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: w.Manager}); err != nil {
		return err
	}
	cluster.Logf(slog.LevelDebug, w.Addon, "took over %s", manifest.KeyOf(t.live))
	return nil
}

// previewTakeOver removes from a dry run's result what only the take-over would let the apply remove.
// The server has no dry run of two requests, so a further one puts the defaults back.
func (w *Writer) previewTakeOver(ctx context.Context, t *trial) (*unstructured.Unstructured, error) {
	if t.inPlace || !slices.ContainsFunc(t.live.GetManagedFields(), w.installerOf(t.live)) {
		return t.wanted, nil
	}
	entries, err := w.succeeded(t)
	if err != nil {
		return nil, err
	}
	others := fieldsOf(entries, func(entry metav1.ManagedFieldsEntry) bool { return !w.isOwn(entry) })
	kept := others.Union(fieldsOf(t.wanted.GetManagedFields(), w.isOwn))
	wanted := withoutFields(t.wanted, fieldsOf(entries, w.isOwn), kept, t.object)
	return t.resource.Update(ctx, wanted, metav1.UpdateOptions{DryRun: dryRun, FieldManager: w.Manager})
}

func hasBelow(fields *fieldpath.Set, path fieldpath.Path) bool {
	for _, step := range path {
		fields = fields.WithPrefix(step)
	}
	return !fields.Empty()
}

// isWrittenAsString reports whether a path is in a Secret's data, and the manifest has it in stringData.
func isWrittenAsString(object *unstructured.Unstructured, path fieldpath.Path) bool {
	_, found := valueAt(object.Object, inStringData(path))
	return found && isSecret(object)
}
