package webhook

import (
	"context"
	"errors"
	"net"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// maxResources bounds the resources that are tried for one backend.
const maxResources = 8

var dryRun = []string{metav1.DryRunAll}

// request is a dry run that may make the API server call a webhook.
type request func(context.Context) error

// round is one look for dry runs.
type round struct {
	*Prober
	kinds map[string][]schema.GroupVersionKind // By API group.
}

// requests returns dry runs that match the hooks' rules and selectors.
func (p *Prober) requests(ctx context.Context, hooks []hook) ([]request, error) {
	namespaces, err := p.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var requests []request
	tried := 0
	look := &round{p, map[string][]schema.GroupVersionKind{}}
	for _, h := range hooks {
		namespace, matched := p.namespaceFor(h, namespaces.Items)
		for _, rule := range h.Rules {
			for _, mapping := range look.mappings(rule.Rule) {
				if tried == maxResources || !matched && mapping.Scope.Name() == meta.RESTScopeNameNamespace {
					continue
				}
				tried++
				if covers(rule.Operations, admissionv1.Create) {
					requests = append(requests, p.creations(ctx, h, mapping, namespace)...)
				}
				if covers(rule.Operations, admissionv1.Update) {
					requests = append(requests, p.update(h, mapping, namespace))
				}
			}
		}
	}
	return requests, nil
}

func covers[T ~string](list []T, item T) bool {
	return slices.Contains(list, item) || slices.Contains(list, "*")
}

// namespaceFor picks a namespace that a hook does not exempt, the add-on's own if it can.
func (p *Prober) namespaceFor(h hook, namespaces []corev1.Namespace) (name string, matched bool) {
	selector, err := metav1.LabelSelectorAsSelector(h.NamespaceSelector)
	for _, namespace := range namespaces {
		if err == nil && namespace.DeletionTimestamp == nil && selector.Matches(labels.Set(namespace.Labels)) &&
			(!matched || namespace.Name == p.Namespace) {
			name, matched = namespace.Name, true
		}
	}
	return name, matched
}

// mappings returns resources that a rule matches and the cluster serves. The kinds of which there is a
// valid object at hand come first, and are all that a wildcard among the groups stands for.
func (p *round) mappings(rule admissionv1.Rule) (found []*meta.RESTMapping) {
	kinds := []schema.GroupVersionKind{}
	for _, sample := range slices.Concat(p.Samples, builtInSamples()) {
		kinds = append(kinds, sample.GroupVersionKind())
	}
	for _, group := range rule.APIGroups {
		if group != "*" {
			kinds = append(kinds, p.creatableKinds(group)...)
		}
	}
	for _, kind := range kinds {
		if !covers(rule.APIGroups, kind.Group) || !covers(rule.APIVersions, kind.Version) {
			continue
		}
		mapping, err := p.Client.Mapping(kind)
		if err == nil && manifest.CoversResource(rule.Resources, mapping.Resource.Resource) &&
			!slices.ContainsFunc(found, func(m *meta.RESTMapping) bool { return m.GroupVersionKind.GroupKind() == kind.GroupKind() }) {
			found = append(found, mapping)
		}
	}
	return found
}

// creatableKinds asks once for each round of dry runs, since dozens of rules may name one group.
func (p *round) creatableKinds(group string) []schema.GroupVersionKind {
	if _, known := p.kinds[group]; !known {
		p.kinds[group] = p.Client.CreatableKinds(group)
	}
	return p.kinds[group]
}

// creations tries the user's first object of the kind as it is and where the hook's selectors want it,
// and then a made-up one. A validating webhook is called only for an object that the schema allows.
func (p *Prober) creations(ctx context.Context, h hook, mapping *meta.RESTMapping, namespace string) (requests []request) {
	candidates := []*unstructured.Unstructured{p.madeUp(ctx, mapping)}
	if i := slices.IndexFunc(p.Samples, func(s *unstructured.Unstructured) bool { return s.GroupVersionKind() == mapping.GroupVersionKind }); i >= 0 {
		candidates = slices.Insert(candidates, 0, manifest.Portable(p.Samples[i]))
		if own := p.Samples[i].GetNamespace(); own != "" && own != namespace {
			requests = append(requests, p.creation(mapping, manifest.Portable(p.Samples[i])))
		}
	}
	for _, object := range candidates {
		object.SetNamespace(namespace)
		object.SetLabels(labels.Merge(object.GetLabels(), wantedLabels(h.ObjectSelector)))
		if manifest.KeyOf(object).GroupKind == manifest.Namespace {
			object.SetLabels(labels.Merge(object.GetLabels(), wantedLabels(h.NamespaceSelector)))
		}
		requests = append(requests, p.creation(mapping, object))
	}
	return requests
}

func (p *Prober) creation(mapping *meta.RESTMapping, object *unstructured.Unstructured) request {
	return func(ctx context.Context) error {
		_, err := p.Client.Resource(mapping, object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{DryRun: dryRun})
		return aboutWebhooks(err)
	}
}

// update tries an empty patch on any object that exists.
func (p *Prober) update(h hook, mapping *meta.RESTMapping, namespace string) request {
	return func(ctx context.Context) error {
		resource := p.Client.Resource(mapping, namespace)
		list, err := resource.List(ctx, metav1.ListOptions{Limit: 1, LabelSelector: wantedLabels(h.ObjectSelector).String()})
		if err == nil && len(list.Items) > 0 {
			_, err = resource.Patch(ctx, list.Items[0].GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: dryRun})
		}
		return aboutWebhooks(err)
	}
}

// aboutWebhooks drops the errors that look passing, but are only about the object that was tried.
func aboutWebhooks(err error) error {
	if (apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)) && !says(err, "admission webhook") {
		return nil
	}
	return err
}

func wantedLabels(selector *metav1.LabelSelector) labels.Set {
	if selector == nil {
		return nil
	}
	wanted := labels.Merge(selector.MatchLabels, nil)
	for _, expression := range selector.MatchExpressions {
		switch expression.Operator {
		case metav1.LabelSelectorOpIn:
			wanted[expression.Key] = expression.Values[0]
		case metav1.LabelSelectorOpExists:
			wanted[expression.Key] = probeName
		}
	}
	return wanted
}

// converts tries a custom resource in a version other than the stored one.
func (p *Prober) converts(ctx context.Context, crd *unstructured.Unstructured) error {
	ctx = cluster.Quietly(ctx)
	for _, version := range manifest.List(crd.Object, "spec", "versions") {
		if manifest.Field(version, "served") != true || manifest.Field(version, "storage") == true {
			continue
		}
		mapping, err := p.Client.Mapping(manifest.Define(crd.Object).WithVersion(manifest.Text(version, "name")))
		if err != nil {
			return err
		}
		object := p.madeUp(ctx, mapping)
		object.SetNamespace(p.Namespace)
		if err := p.creation(mapping, object)(ctx); says(err, "conversion webhook for") || errors.As(err, new(net.Error)) {
			return cluster.NotYet(err.Error())
		}
	}
	return nil
}
