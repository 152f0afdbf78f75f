// Package kubetest is an API server in memory, for tests in virtual time. It keeps what the lifecycle relies on:
// resource versions, preconditions, the owner of a cordon, and the refusal of an eviction by a budget.
package kubetest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Server holds Nodes, pods and one ConfigMap. Its objects are replaced and never changed, so they can be shared.
type Server struct {
	// Observe, if set, is told of each write by a Client, before it is applied. It must not call the Server.
	Observe func(Write)
	// NoListing refuses a list of all Nodes, as the first release's manifest does. Set it before any is asked for.
	NoListing bool

	mutex     sync.Mutex
	version   int
	nodes     map[string]*corev1.Node
	pods      map[string]*Pod
	configMap *corev1.ConfigMap
	followers map[chan struct{}]string
	// attachments are the names of the VolumeAttachments.
	attachments map[string]bool
}

// Pod is a pod, and how the cluster treats it.
type Pod struct {
	*corev1.Pod
	// Blocked says that a budget of its name refuses its eviction.
	Blocked bool
	// Stop is how long it takes to go once it is told to.
	Stop time.Duration
}

// Write is one change that the server accepts.
type Write struct {
	Client *Client
	Verb   Verb
	// Node is the client's Node before the change, and NewNode after it. Pods are those on it before.
	Node, NewNode *corev1.Node
	Pods          []*corev1.Pod
	Pod           *corev1.Pod
	// Data and NewData are the ConfigMap's.
	Data, NewData map[string]string
}

// New returns a server with an empty ConfigMap.
func New() *Server {
	return &Server{
		nodes: map[string]*corev1.Node{}, pods: map[string]*Pod{}, followers: map[chan struct{}]string{},
		configMap: &corev1.ConfigMap{}, attachments: map[string]bool{},
	}
}

func (s *Server) next() string {
	s.version++
	return strconv.Itoa(s.version)
}

// everything is what a follower follows that is no one node's.
const everything = "*"

func (s *Server) changed(node string) {
	for follower, name := range s.followers {
		if name == node || name == everything || node == "" {
			select {
			case follower <- struct{}{}:
			default:
			}
		}
	}
}

// Interrupt has every follower ask again, as a broken connection does.
func (s *Server) Interrupt() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.changed("")
}

// Node returns a Node, or nil.
func (s *Server) Node(name string) *corev1.Node {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.nodes[name]
}

// Register makes a Node if there is none, and reports it Ready in a boot, as a kubelet that starts does.
func (s *Server) Register(name, bootID string) {
	s.mutex.Lock()
	if s.nodes[name] == nil {
		s.nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("node-" + s.next())}}
	}
	s.mutex.Unlock()
	s.EditNode(name, func(node *corev1.Node) {
		node.Status.NodeInfo.BootID = bootID
		setReady(node, corev1.ConditionTrue)
	})
}

// SetReady changes a Node's condition, as the node controller does.
func (s *Server) SetReady(name string, status corev1.ConditionStatus) {
	s.EditNode(name, func(node *corev1.Node) { setReady(node, status) })
}

func setReady(node *corev1.Node, status corev1.ConditionStatus) {
	others := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	node.Status.Conditions = append(others, corev1.NodeCondition{Type: corev1.NodeReady, Status: status, LastHeartbeatTime: metav1.Now()})
}

// EditNode changes a Node, if it exists, as someone other than Slipway.
func (s *Server) EditNode(name string, edit func(*corev1.Node)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.nodes[name] == nil {
		return
	}
	node := s.nodes[name].DeepCopy()
	edit(node)
	s.replaceNode(node, "kubectl")
}

// SetCordon cordons or uncordons a Node as an administrator.
func (s *Server) SetCordon(name string, cordoned bool) {
	s.EditNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
}

// replaceNode gives the field to whoever changes it to true. Setting what is set already changes no owner.
func (s *Server) replaceNode(node *corev1.Node, manager string) {
	if was := s.nodes[node.Name].Spec.Unschedulable; !node.Spec.Unschedulable {
		node.ManagedFields = nil
	} else if !was {
		node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:unschedulable":{}}}`)}}
	}
	node.ResourceVersion = s.next()
	s.nodes[node.Name] = node
	s.changed(node.Name)
}

// RemoveNode deletes a Node as an administrator.
func (s *Server) RemoveNode(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.nodes, name)
	s.changed(name)
}

// AddPod binds a running pod of a ReplicaSet to a node. Its grace period is 5 s, unless an edit says otherwise.
func (s *Server) AddPod(node, name string, edits ...func(*Pod)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	pod := &Pod{Stop: 200 * time.Millisecond, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, UID: types.UID(fmt.Sprint(name, "-", s.next())), Labels: map[string]string{"app": name},
			CreationTimestamp: metav1.Now().Rfc3339Copy(),
			OwnerReferences:   []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name, UID: types.UID(name), Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64(5))},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}}
	for _, edit := range edits {
		edit(pod)
	}
	s.pods[name] = pod
	s.changed(node)
}

// Blocked is an edit for AddPod.
func Blocked(pod *Pod) { pod.Blocked = true }

// WithClaim is an edit for AddPod.
func WithClaim(pod *Pod) {
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
}

// Labelled returns an edit for AddPod.
func Labelled(key, value string) func(*Pod) { return func(pod *Pod) { pod.Labels[key] = value } }

// Unblock opens the budgets of a node's pods.
func (s *Server) Unblock(node string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, pod := range s.pods {
		pod.Blocked = pod.Blocked && pod.Spec.NodeName != node
	}
}

func (s *Server) podsOn(node string) (pods []*corev1.Pod) {
	for _, name := range slices.Sorted(maps.Keys(s.pods)) {
		if pod := s.pods[name]; pod.Spec.NodeName == node {
			pods = append(pods, pod.Pod)
		}
	}
	return pods
}

// PodNames returns the names of a node's pods, terminating ones too.
func (s *Server) PodNames(node string) (names []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, pod := range s.podsOn(node) {
		names = append(names, pod.Name)
	}
	return names
}

// terminate tells a pod to go, and plays the kubelet that removes it.
func (s *Server) terminate(pod *Pod) {
	if pod.DeletionTimestamp != nil {
		return
	}
	pod.Pod = pod.DeepCopy()
	pod.DeletionGracePeriodSeconds = pod.Spec.TerminationGracePeriodSeconds
	pod.DeletionTimestamp = new(metav1.Unix(time.Now().Unix()+*pod.DeletionGracePeriodSeconds, 0))
	s.changed(pod.Spec.NodeName)
	time.AfterFunc(pod.Stop, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if s.pods[pod.Name] == pod {
			delete(s.pods, pod.Name)
			s.changed(pod.Spec.NodeName)
		}
	})
}

// RemovePod deletes a pod as an administrator, with its grace period.
func (s *Server) RemovePod(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.terminate(s.pods[name])
}

// SetAttachment makes or removes a VolumeAttachment.
func (s *Server) SetAttachment(name string, exists bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.attachments[name] = exists
}

// Data returns the ConfigMap's data.
func (s *Server) Data() map[string]string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return maps.Clone(s.configMap.Data)
}

// SetData replaces the ConfigMap's data.
func (s *Server) SetData(data map[string]string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: s.next()}, Data: data}
	s.changed(everything)
}
