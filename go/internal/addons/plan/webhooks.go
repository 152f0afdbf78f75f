package plan

import (
	"fmt"
	"log/slog"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"slipway/internal/addons/manifest"
)

// warnOfWebhooks finds the fail-closed webhooks that must admit the pods that serve them.
func (p *Plan) warnOfWebhooks() {
	for object := range p.all {
		var parsed admissionv1.ValidatingWebhookConfiguration
		if !manifest.IsWebhook(object.Key().GroupKind) || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object.Object, &parsed) != nil {
			continue
		}
		for _, hook := range parsed.Webhooks {
			if workload := p.blockedServer(hook); workload != nil {
				slog.Warn(fmt.Sprintf("%s: the webhook %s fails closed, and matches the pods of %s, which serve it, so none can start once all are gone: "+
					"exempt them with its namespaceSelector or objectSelector", object.At, hook.Name, workload.Key()))
			}
		}
	}
}

func (p *Plan) blockedServer(hook admissionv1.ValidatingWebhook) *Placed {
	named := hook.ClientConfig.Service
	if named == nil || ptr.Deref(hook.FailurePolicy, "") == admissionv1.Ignore || len(hook.MatchConditions) > 0 ||
		!slices.ContainsFunc(hook.Rules, matchesNewPods) {
		return nil
	}
	service := p.objects[manifest.Key{GroupKind: manifest.Service, Namespace: named.Namespace, Name: named.Name}]
	namespace := labels.Set{corev1.LabelMetadataName: named.Namespace}
	if stated := p.objects[manifest.Key{GroupKind: manifest.Namespace, Name: named.Namespace}]; stated != nil {
		namespace = labels.Merge(stated.GetLabels(), namespace)
	}
	if service == nil || !selects(hook.NamespaceSelector, namespace) {
		return nil
	}
	for workload := range p.all {
		if workload.Key().Group == "apps" && manifest.Serves(workload.Unstructured, service.Unstructured) &&
			selects(hook.ObjectSelector, manifest.PodLabels(workload.Unstructured)) {
			return workload
		}
	}
	return nil
}

func matchesNewPods(rule admissionv1.RuleWithOperations) bool {
	return (slices.Contains(rule.Operations, admissionv1.Create) || slices.Contains(rule.Operations, admissionv1.OperationAll)) &&
		(slices.Contains(rule.APIGroups, "") || slices.Contains(rule.APIGroups, "*")) &&
		manifest.CoversResource(rule.Resources, "pods") && ptr.Deref(rule.Scope, "") != admissionv1.ClusterScope
}

// selects takes an absent selector to match everything, as a webhook's does.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}
