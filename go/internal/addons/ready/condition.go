package ready

import (
	"cmp"
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/spec"
)

// Stated returns the task that waits for a condition from the add-on file.
func Stated(client *cluster.Client, stated *spec.Condition, namespace string) cluster.Task {
	kind := schema.FromAPIVersionAndKind(stated.APIVersion, stated.Kind)
	key := manifest.Key{GroupKind: kind.GroupKind(), Namespace: cmp.Or(stated.Namespace, namespace), Name: stated.Name}
	if mapping, err := client.Mapping(kind); err == nil {
		key.GroupKind = mapping.GroupVersionKind.GroupKind()
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			key.Namespace = ""
		}
	}
	return cluster.Task{Object: key, Goal: "to be ready", Timeout: stated.Timeout.Duration, Try: func(ctx context.Context) error {
		live, err := client.Get(ctx, kind, key.Namespace, key.Name)
		if apierrors.IsNotFound(err) {
			return absent
		} else if err != nil {
			return err
		}
		return Holds(stated, live)
	}}
}

// Holds judges an object by a stated condition, or by its kind's own rule if only the object is stated.
func Holds(stated *spec.Condition, live *unstructured.Unstructured) error {
	if stated.Type == "" && stated.JSONPath == "" {
		return Judge(live)
	}
	if stated.Type != "" {
		if err := hasCondition(live, stated.Type, stated.Status); err != nil || stated.JSONPath == "" {
			return err
		}
	}
	path := jsonpath.New("").AllowMissingKeys(true)
	if err := path.Parse(stated.JSONPath); err != nil {
		return err
	}
	var found strings.Builder
	switch err := path.Execute(&found, live.Object); {
	case err != nil:
		return cluster.NotYetf("%s is not set: %v", stated.JSONPath, err)
	case found.Len() == 0:
		return cluster.NotYetf("%s is not set", stated.JSONPath)
	case stated.Value == "" || found.String() == stated.Value:
		return nil
	case manifest.KeyOf(live).GroupKind == manifest.Secret:
		return cluster.NotYetf("%s has another value", stated.JSONPath)
	}
	return cluster.NotYetf("%s is %q, not %q", stated.JSONPath, found.String(), stated.Value)
}

func hasCondition(live *unstructured.Unstructured, name, want string) error {
	found := condition(live, name)
	observed, dated := manifest.Field(found, "observedGeneration").(int64)
	switch have := manifest.Text(found, "status"); {
	case found == nil:
		return cluster.NotYetf("it has no condition %s", name)
	case dated && observed < live.GetGeneration():
		return cluster.NotYetf("its condition %s dates from before its last change", name)
	case !strings.EqualFold(have, want):
		return cluster.NotYet(describe(found))
	}
	return nil
}

func condition(live *unstructured.Unstructured, name string) any {
	for _, one := range manifest.List(live.Object, "status", "conditions") {
		if strings.EqualFold(manifest.Text(one, "type"), name) {
			return one
		}
	}
	return nil
}

func describe(condition any) string {
	return strings.TrimSuffix(manifest.Text(condition, "type")+" is "+manifest.Text(condition, "status")+": "+explain(condition), ": ")
}

func explain(condition any) string {
	return cmp.Or(manifest.Text(condition, "message"), manifest.Text(condition, "reason"))
}
