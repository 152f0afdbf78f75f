package kubetest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
)

// Verb is a kind of request.
type Verb string

// The verbs.
const (
	Read         Verb = "read"
	Watch        Verb = "watch" // An event on a watch that is open.
	UpdateNode   Verb = "update Node"
	UpdateStatus Verb = "update Node status"
	DeleteNode   Verb = "delete Node"
	Evict        Verb = "evict"
	DeletePod    Verb = "delete pod"
	UpdateLock   Verb = "update ConfigMap"
)

// Client is one process's kube.Cluster.
type Client struct {
	// Network, if set, stands between the client and the server. It may delay or fail a request, or lose its answer.
	Network func(ctx context.Context, verb Verb, send func() error) error

	server  *Server
	node    string
	contact atomic.Pointer[time.Time]
}

// Client returns a client on behalf of a node.
func (s *Server) Client(node string) *Client { return &Client{server: s, node: node} }

// ErrStarting is the answer of an API server that has not read its RBAC yet.
var ErrStarting = apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("the API server is starting"))

func (c *Client) call(ctx context.Context, verb Verb, handle func(*Server) error) (err error) {
	send := func() error {
		c.server.mutex.Lock()
		defer c.server.mutex.Unlock()
		return handle(c.server)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.Network == nil:
		err = send()
	default:
		err = c.Network(ctx, verb, send)
	}
	if err == nil && verb != Watch {
		c.contact.Store(new(time.Now()))
	}
	return err
}

func (c *Client) observe(write Write) {
	if s := c.server; s.Observe != nil {
		write.Client, write.Node, write.Pods = c, cmp.Or(write.Node, s.nodes[c.node]), s.podsOn(c.node)
		s.Observe(write)
	}
}

// NodeName implements kube.Cluster, as do the methods below.
func (c *Client) NodeName() string { return c.node }

func (c *Client) KeepFresh() func() { return func() {} }

func (c *Client) LastContact() time.Time {
	if last := c.contact.Load(); last != nil {
		return *last
	}
	return time.Time{}
}

func (c *Client) ServerTime() time.Time { return time.Now().Truncate(time.Second) }

func (c *Client) Serving(ctx context.Context) bool {
	return c.call(ctx, Read, func(*Server) error { return nil }) == nil
}

func (c *Client) Lookup(ctx context.Context, name string) (found kube.Lookup, err error) {
	err = c.call(ctx, Read, func(s *Server) error {
		found = kube.Lookup{Node: s.nodes[name], Cluster: "sha256:test"}
		return nil
	})
	if err != nil {
		return kube.Lookup{}, err
	}
	return found, nil
}

func (s *Server) requireUnchanged(node *corev1.Node) error {
	switch stored := s.nodes[node.Name]; {
	case stored == nil:
		return apierrors.NewNotFound(corev1.Resource("nodes"), node.Name)
	case stored.ResourceVersion != node.ResourceVersion:
		return apierrors.NewConflict(corev1.Resource("nodes"), node.Name, errors.New("the object has been modified"))
	}
	return nil
}

func (c *Client) update(ctx context.Context, verb Verb, from, to *corev1.Node) (*corev1.Node, error) {
	return to, c.call(ctx, verb, func(s *Server) error {
		if err := s.requireUnchanged(from); err != nil {
			return err
		}
		c.observe(Write{Verb: verb, Node: s.nodes[from.Name], NewNode: to})
		s.replaceNode(to, kube.Manager)
		return nil
	})
}

func (c *Client) UpdateNode(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error) {
	to = to.DeepCopy()
	to.Status = from.Status
	if from.Name == c.node && !slices.Equal(from.Spec.Taints, to.Spec.Taints) { // As NodeRestriction does.
		return nil, apierrors.NewForbidden(corev1.Resource("nodes"), c.node, errors.New("it is not allowed to modify taints"))
	}
	return c.update(ctx, UpdateNode, from, to)
}

func (c *Client) UpdateNodeStatus(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error) {
	to = to.DeepCopy()
	to.Spec = from.Spec
	return c.update(ctx, UpdateStatus, from, to)
}

func (c *Client) Server() string { return "api" }

func (c *Client) Version(ctx context.Context) (string, error) {
	return "v1.34.3", c.call(ctx, Read, func(*Server) error { return nil })
}

func (s *Server) allNodes() (nodes []*corev1.Node) {
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		nodes = append(nodes, s.nodes[name])
	}
	return nodes
}

func (c *Client) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	var nodes []*corev1.Node
	err := c.call(ctx, Read, func(s *Server) error {
		if nodes = s.allNodes(); s.NoListing {
			return apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("it cannot list them"))
		}
		return nil
	})
	for i := 0; i < len(nodes) && err == nil; i++ {
		visit(nodes[i])
	}
	return err
}

func (c *Client) DeleteNode(ctx context.Context, node *corev1.Node) error {
	return c.call(ctx, DeleteNode, func(s *Server) error {
		if err := s.requireUnchanged(node); err != nil {
			return err
		}
		c.observe(Write{Verb: DeleteNode})
		delete(s.nodes, node.Name)
		s.changed(node.Name)
		return nil
	})
}

func (c *Client) Pods(ctx context.Context) (pods []corev1.Pod, err error) {
	err = c.call(ctx, Read, func(s *Server) error {
		for _, pod := range s.podsOn(c.node) {
			pods = append(pods, *pod)
		}
		return nil
	})
	return pods, err
}

func (c *Client) remove(ctx context.Context, verb Verb, object *corev1.Pod, dryRun bool) error {
	return c.call(ctx, verb, func(s *Server) error {
		pod := s.pods[object.Name]
		switch {
		case pod == nil:
			return apierrors.NewNotFound(corev1.Resource("pods"), object.Name)
		case pod.UID != object.UID:
			return apierrors.NewConflict(corev1.Resource("pods"), object.Name, errors.New("the UID in the precondition does not match"))
		case verb == Evict && pod.Blocked && pod.DeletionTimestamp == nil:
			refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
				Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget " + pod.Name + " needs 1 healthy pods and has 1 currently",
			}}
			return refusal
		case !dryRun:
			c.observe(Write{Verb: verb, Pod: pod.Pod})
			s.terminate(pod)
		}
		return nil
	})
}

func (c *Client) Evict(ctx context.Context, pod *corev1.Pod) error {
	return c.remove(ctx, Evict, pod, false)
}

func (c *Client) TryEviction(ctx context.Context, pod *corev1.Pod) error {
	return c.remove(ctx, Evict, pod, true)
}

func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	return c.remove(ctx, DeletePod, pod, false)
}

func (c *Client) ClaimedVolume(_ context.Context, _, name string) (*corev1.PersistentVolume, error) {
	return nil, apierrors.NewNotFound(corev1.Resource("persistentvolumeclaims"), name)
}

// Attachment refuses one that does not exist, as the Node authorizer does.
func (c *Client) Attachment(ctx context.Context, name string) (attachment *storagev1.VolumeAttachment, err error) {
	err = c.call(ctx, Read, func(s *Server) error {
		if !s.attachments[name] {
			return apierrors.NewForbidden(storagev1.Resource("volumeattachments"), name, errors.New("no relationship found"))
		}
		attachment = &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: name}}
		return nil
	})
	return attachment, err
}

func (c *Client) SomeNodes(ctx context.Context) (*corev1.NodeList, error) {
	list := &corev1.NodeList{}
	return list, c.call(ctx, Read, func(s *Server) error {
		for _, node := range s.nodes {
			list.Items = append(list.Items, *node)
		}
		return nil
	})
}

func (c *Client) ConfigMap(ctx context.Context, _, _ string) (object *corev1.ConfigMap, err error) {
	err = c.call(ctx, Read, func(s *Server) error {
		object = s.configMap.DeepCopy()
		return nil
	})
	return object, err
}

func (c *Client) UpdateConfigMap(ctx context.Context, object *corev1.ConfigMap) error {
	return c.call(ctx, UpdateLock, func(s *Server) error {
		if object.ResourceVersion != s.configMap.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("configmaps"), object.Name, errors.New("the object has been modified"))
		}
		c.observe(Write{Verb: UpdateLock, Data: s.configMap.Data, NewData: object.Data})
		s.configMap = object.DeepCopy()
		s.configMap.ResourceVersion = s.next()
		s.changed(everything)
		return nil
	})
}

func (c *Client) FollowPods(ctx context.Context, pace kube.Pace) <-chan kube.Update[*corev1.Pod] {
	return follow(ctx, c, c.node, pace, func(s *Server) []*corev1.Pod { return s.podsOn(c.node) })
}

func (c *Client) FollowNode(ctx context.Context, pace kube.Pace) <-chan kube.Update[*corev1.Node] {
	return follow(ctx, c, c.node, pace, func(s *Server) []*corev1.Node {
		if node := s.nodes[c.node]; node != nil {
			return []*corev1.Node{node}
		}
		return nil
	})
}

func (c *Client) FollowNodes(ctx context.Context, pace kube.Pace) <-chan kube.Update[*corev1.Node] {
	return follow(ctx, c, everything, pace, (*Server).allNodes)
}

func (c *Client) FollowConfigMap(ctx context.Context, pace kube.Pace, _, _ string) <-chan kube.Update[*corev1.ConfigMap] {
	return follow(ctx, c, everything, pace, func(s *Server) []*corev1.ConfigMap { return []*corev1.ConfigMap{s.configMap} })
}

// follow sends the whole list whenever that has changed. It lags as the network does.
func follow[O interface {
	runtime.Object
	comparable
}](ctx context.Context, c *Client, node string, pace kube.Pace, list func(*Server) []O) <-chan kube.Update[O] {
	updates, changed := make(chan kube.Update[O], 16), make(chan struct{}, 1)
	c.server.mutex.Lock()
	c.server.followers[changed] = node
	c.server.mutex.Unlock()
	go func() {
		defer func() {
			c.server.mutex.Lock()
			defer c.server.mutex.Unlock()
			delete(c.server.followers, changed)
		}()
		var last []O
		for verb := Read; ctx.Err() == nil; {
			update := kube.Update[O]{All: true}
			update.Err = c.call(ctx, verb, func(s *Server) error {
				update.Objects = list(s)
				return nil
			})
			if verb == Read || update.Err != nil || !slices.Equal(last, update.Objects) {
				select {
				case updates <- update:
				case <-ctx.Done():
				}
			}
			if last, verb = update.Objects, Watch; update.Err != nil {
				verb = Read
				retry.Sleep(ctx, pace.MaxBackoff)
				continue
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return updates
}
