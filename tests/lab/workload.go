package lab

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// witness tells the node's journal when it starts and is signalled, and whether it could then finish.
const witness = `
say() { logger -t pod "$POD $*"; }
finish() {
	say got SIGTERM
	sleep %d
	if ping -c 1 -W 5 %s; then say finished with the network up; else say finished without a network; fi
	exit 0
}
trap finish TERM
say started
%s
while :; do sleep 100000 & wait $!; done`

// Workload is a Deployment or a DaemonSet of pods that tell the journal what happens to them. Their
// label "app" is its name.
type Workload struct {
	Name        string
	Replicas    int32 // 0 makes it a DaemonSet.
	HostNetwork bool
	// Handler is how many seconds its SIGTERM handler takes, by default 2. Grace is by default 30 more.
	Handler, Grace int64
	// Serve makes it answer HTTP on port 80 until its handler is done, and be ready only when it does.
	Serve bool
	// Adapt, if set, changes its pods further.
	Adapt func(*corev1.PodTemplateSpec)
}

func (w Workload) template() corev1.PodTemplateSpec {
	handler := cmp.Or(w.Handler, 2)
	container := corev1.Container{
		Name: "main", Image: Busybox, ImagePullPolicy: corev1.PullNever,
		Env:             []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}},
		VolumeMounts:    []corev1.VolumeMount{{Name: "log", MountPath: "/dev/log"}},
		SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_RAW"}}},
	}
	serve := ""
	if w.Serve {
		serve = "mkdir /www; echo $POD > /www/index.html; httpd -h /www"
		container.ReadinessProbe = &corev1.Probe{
			PeriodSeconds: 2, TimeoutSeconds: 30, FailureThreshold: 10,
			ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(80)}},
		}
	}
	container.Command = []string{"sh", "-c", fmt.Sprintf(witness, handler, ControlPlaneAddress, serve)}
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": w.Name}},
		Spec: corev1.PodSpec{
			HostNetwork: w.HostNetwork, TerminationGracePeriodSeconds: new(cmp.Or(w.Grace, handler+30)), AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{container},
			Volumes: []corev1.Volume{{Name: "log", VolumeSource: corev1.VolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: "/run/systemd/journal/dev-log"},
			}}},
		},
	}
	if w.Adapt != nil {
		w.Adapt(&pod)
	}
	return pod
}

func appSelector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Create creates workloads in the default namespace.
func (c *Cluster) Create(t testing.TB, workloads ...Workload) {
	t.Helper()
	for _, w := range workloads {
		var err error
		if meta := (metav1.ObjectMeta{Name: w.Name}); w.Replicas == 0 {
			_, err = c.AppsV1().DaemonSets("default").Create(t.Context(), &appsv1.DaemonSet{
				ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: appSelector(w.Name), Template: w.template()},
			}, metav1.CreateOptions{})
		} else {
			_, err = c.AppsV1().Deployments("default").Create(t.Context(), &appsv1.Deployment{
				ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &w.Replicas, Selector: appSelector(w.Name), Template: w.template()},
			}, metav1.CreateOptions{})
		}
		require.NoError(t, err)
	}
}

// WaitForWorkloads waits until the workloads' pods are ready, and have set up their handlers in this boot.
func (l *Lab) WaitForWorkloads(t testing.TB, workloads ...Workload) {
	t.Helper()
	for _, w := range workloads {
		for _, pod := range l.WaitForPods(t, "app="+w.Name, int(max(w.Replicas, 1))) {
			l.Node.Until(t, "journalctl --boot -t pod | grep '"+pod.Name+" started'")
		}
	}
}

// Deploy creates workloads and waits for them.
func (l *Lab) Deploy(t testing.TB, workloads ...Workload) {
	t.Helper()
	l.Create(t, workloads...)
	l.WaitForWorkloads(t, workloads...)
}

// Budget makes a disruption budget, named like the app, and waits until its controller has seen it.
func (c *Cluster) Budget(t testing.TB, app string, minAvailable int) {
	t.Helper()
	budgets := c.PolicyV1().PodDisruptionBudgets("default")
	_, err := budgets.Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: appSelector(app), MinAvailable: new(intstr.FromInt(minAvailable))},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	Eventually(t, Patience, "the budget's status", func() bool {
		budget, err := budgets.Get(t.Context(), app, metav1.GetOptions{})
		return err == nil && budget.Status.ObservedGeneration > 0
	})
}
