package ready

import (
	"bytes"
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// isReported reports whether some program has written an object's status. A schema's default is nobody's.
func isReported(live *unstructured.Unstructured) bool {
	return hasValue(live.Object["status"]) && slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:status":`)) &&
			(entry.Subresource == "status" || entry.Operation == metav1.ManagedFieldsOperationUpdate)
	})
}

// hasValue is false of the empty status that a controller may write before it has looked at an object.
func hasValue(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasValue)
	case []any:
		return len(value) > 0
	}
	return value != nil && value != ""
}

// observedGeneration returns the generation that a status speaks of, if it says: that of its Ready condition,
// or else the latest.
func observedGeneration(live *unstructured.Unstructured) (latest int64, dated bool) {
	if generation, found := manifest.Field(condition(live, "Ready"), "observedGeneration").(int64); found {
		return generation, true
	}
	for _, holder := range slices.Concat([]any{live.Object["status"]}, manifest.List(live.Object, "status", "conditions")) {
		if generation, found := manifest.Field(holder, "observedGeneration").(int64); found {
			latest, dated = max(latest, generation), true
		}
	}
	return latest, dated
}

func hasSameStatus(a, b *unstructured.Unstructured) bool {
	return reflect.DeepEqual(a.Object["status"], b.Object["status"])
}

// unreadyWords are what operators put in status.phase or status.state while there is work left.
var unreadyWords = []string{
	"connecting", "creating", "degraded", "deploying", "error", "failed", "failure", "initializing", "inprogress", "installing",
	"notready", "pending", "progressing", "provisioning", "reconcilefailed", "reconciling", "starting", "updating", "upgrading",
}

// judgeReport reads the conventions that kstatus does not know. A Ready condition overrules them.
func judgeReport(live *unstructured.Unstructured) error {
	if manifest.Text(condition(live, "Ready"), "status") == "True" {
		return nil
	}
	if available := condition(live, "Available"); slices.Contains([]string{"False", "Unknown"}, manifest.Text(available, "status")) {
		return cluster.NotYet(describe(available))
	}
	status := live.Object["status"]
	if manifest.Field(status, "ready") == false {
		return cluster.NotYetf("its status has ready: false; if that is meant, add %s/%s to notNeeded", live.GetKind(), live.GetName())
	}
	for _, field := range []string{"phase", "state"} {
		word := manifest.Text(status, field)
		if slices.Contains(unreadyWords, strings.NewReplacer(" ", "", "-", "", "_", "").Replace(strings.ToLower(word))) {
			why := cmp.Or(manifest.Text(status, "message"), manifest.Text(status, "reason"))
			return cluster.NotYet(strings.TrimSuffix("its "+field+" is "+word+": "+why, ": "))
		}
	}
	return nil
}

// reporting is what a version of a CRD says of its objects' status.
type reporting struct {
	possible bool // It has room for a word on readiness.
	shown    bool // 'kubectl get' shows it.
}

func reportingOf(version any) (r reporting) {
	r.shown = slices.ContainsFunc(manifest.List(version, "additionalPrinterColumns"), func(column any) bool {
		return strings.HasPrefix(manifest.Text(column, "jsonPath"), ".status.")
	})
	fields, _ := manifest.Field(version, "schema", "openAPIV3Schema", "properties", "status", "properties").(map[string]any)
	telling := slices.ContainsFunc([]string{"conditions", "observedGeneration", "phase", "state", "ready"}, func(name string) bool { return fields[name] != nil })
	root := manifest.Field(version, "schema", "openAPIV3Schema")
	if status := manifest.Field(root, "properties", "status"); status != nil {
		root = status
	}
	open := manifest.Field(root, "x-kubernetes-preserve-unknown-fields") == true
	r.possible = telling || (open || r.shown) && manifest.Field(version, "subresources", "status") != nil
	return r
}
