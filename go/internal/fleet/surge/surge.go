// Package surge moves a Deployment's last ready pod off the nodes that are about to reboot, the new one first.
//
// It changes no Deployment, so a GitOps tool sees no drift. It starts a pod from the ReplicaSet's own template, but
// without the label by which that counts its pods. Once the pod is ready it gets the label, and the ReplicaSet, which
// then has one too many, ends the old one.
package surge

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const parallelMoves = 16

// Surger works with the operator's credential.
type Surger struct {
	Client kubernetes.Interface
	// Timeout is how long a new pod may take to be ready.
	Timeout time.Duration
}

// Candidate is a Deployment that would have no ready pod during a reboot.
type Candidate struct {
	Deployment string `json:"deployment"` // namespace/name
	Node       string `json:"node"`
	// LeftAlone is why it cannot run twice, if so.
	LeftAlone string `json:"leftAlone,omitempty"`

	pod        *corev1.Pod
	replicaSet *appsv1.ReplicaSet
	minReady   time.Duration
}

// Prepare moves what the reboot of some nodes would interrupt. Leaving are those, and all others that are on their way.
func (s Surger) Prepare(ctx context.Context, nodes, leaving []string) error {
	candidates, err := s.Survey(ctx, nodes, leaving)
	if err != nil {
		return err
	}
	moves, ctx := errgroup.WithContext(ctx)
	moves.SetLimit(parallelMoves)
	for _, candidate := range candidates {
		if candidate.LeftAlone != "" {
			slog.Warn(fmt.Sprintf("Deployment %s will have no ready pod for a while, since %s", candidate.Deployment, candidate.LeftAlone))
			continue
		}
		moves.Go(func() error {
			if err := s.move(ctx, candidate, leaving); err != nil {
				return fmt.Errorf("the roll stopped before Node %s: Deployment %s cannot start a second pod: %w: mend that, or roll without --surge",
					candidate.Node, candidate.Deployment, err)
			}
			return nil
		})
	}
	return moves.Wait()
}

// Survey finds the Deployments that have a ready pod on some nodes, and none on a node that stays.
func (s Surger) Survey(ctx context.Context, nodes, leaving []string) (candidates []Candidate, err error) {
	for _, node := range nodes {
		pods, err := s.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		if err != nil {
			return nil, fmt.Errorf("cannot list the pods of Node %s: %w", node, err)
		}
		for i := range pods.Items {
			candidate, err := s.consider(ctx, &pods.Items[i], leaving)
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("cannot tell whether pod %s needs a second: %w", pods.Items[i].Name, err)
			}
			if candidate != nil && !slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Deployment == candidate.Deployment }) {
				candidates = append(candidates, *candidate)
			}
		}
	}
	return candidates, nil
}

func controllerOf(object metav1.Object, kind string) (name string, found bool) {
	if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == kind && owner.APIVersion == appsv1.SchemeGroupVersion.String() {
		return owner.Name, true
	}
	return "", false
}

func (s Surger) consider(ctx context.Context, pod *corev1.Pod, leaving []string) (*Candidate, error) {
	name, owned := controllerOf(pod, "ReplicaSet")
	if !owned || !isReady(pod) {
		return nil, nil
	}
	replicaSet, err := s.Client.AppsV1().ReplicaSets(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if name, owned = controllerOf(replicaSet, "Deployment"); !owned {
		return nil, nil
	}
	deployment, err := s.Client.AppsV1().Deployments(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	siblings, err := s.Client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(siblings.Items, func(other corev1.Pod) bool {
		_, lasts := controllerOf(&other, "ReplicaSet")
		return lasts && isReady(&other) && !slices.Contains(leaving, other.Spec.NodeName)
	}) {
		return nil, nil
	}
	candidate := &Candidate{
		Deployment: pod.Namespace + "/" + name, Node: pod.Spec.NodeName,
		pod: pod, replicaSet: replicaSet, minReady: time.Duration(deployment.Spec.MinReadySeconds) * time.Second,
	}
	candidate.LeftAlone, err = s.whyOnlyOnce(ctx, deployment, pod, &replicaSet.Spec.Template, leaving)
	return candidate, err
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
