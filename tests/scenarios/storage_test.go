package scenarios

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"slipway/tests/lab"
	"slipway/tests/lab/csi"
)

const (
	drainDelay = 15 * time.Second // As in tests/nix/hosts/storage.nix.
	hookSleep  = 10 * time.Second
	// operation is how long the switchover and the detach last, once the drain is seen to wait for them.
	operation = 8 * time.Second

	// hookServer tells the journal of a request to /cgi-bin/stop, and from then on serves /stopped.
	hookServer = `mkdir -p /www/cgi-bin
printf '#!/bin/sh\nlogger -t pod "$POD ran its httpGet hook at $HTTP_HOST"; touch /www/stopped; echo\n' > /www/cgi-bin/stop
chmod +x /www/cgi-bin/stop; httpd -p 8080 -h /www`
	// execHook ends only after another container's hook, so the two must run side by side.
	execHook = `until wget -qO- http://127.0.0.1:8080/stopped; do sleep 1; done; logger -t pod "$POD ran its exec hook"`
)

// withSidecarsAndHooks gives a pod two sidecars, two other containers, and a preStop hook of each kind. Each
// container goes by "mesh/<its name>" in the journal.
func withSidecarsAndHooks(pod *corev1.PodTemplateSpec) {
	container := func(name string, hook *corev1.LifecycleHandler) corev1.Container {
		c := *pod.Spec.Containers[0].DeepCopy()
		c.Name, c.Env, c.Lifecycle = name, []corev1.EnvVar{{Name: "POD", Value: "mesh/" + name}}, &corev1.Lifecycle{PreStop: hook}
		return c
	}
	first := container("first", &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/cgi-bin/stop", Port: intstr.FromString("admin")}})
	first.Ports = []corev1.ContainerPort{{Name: "other", ContainerPort: 8079}, {Name: "admin", ContainerPort: 8080}}
	first.Command[2] = hookServer + first.Command[2]
	second := container("second", nil)
	first.RestartPolicy, second.RestartPolicy = new(corev1.ContainerRestartPolicyAlways), new(corev1.ContainerRestartPolicyAlways)
	pod.Spec.InitContainers = []corev1.Container{first, second}
	pod.Spec.Containers = []corev1.Container{
		container("main", &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", execHook}}}),
		container("sleeper", &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: int64(hookSleep.Seconds())}}),
	}
}

// requireEviction follows a pod until it is told to go, which must be by an eviction with its whole grace period.
func requireEviction(t *testing.T, changes watch.Interface, grace int64) {
	t.Helper()
	for change := range changes.ResultChan() {
		pod, ok := change.Object.(*corev1.Pod)
		require.True(t, ok, "the watch failed: %v", change.Object)
		if pod.DeletionTimestamp == nil {
			continue
		}
		assert.Equal(t, grace, *pod.DeletionGracePeriodSeconds)
		var reasons []string
		for _, condition := range pod.Status.Conditions {
			reasons = append(reasons, condition.Reason)
		}
		require.Contains(t, reasons, "EvictionByEvictionAPI")
		return
	}
	t.Fatal("the watch ended before the pod was told to go")
}

func TestRebootWithStorage(t *testing.T) {
	l := lab.Join(t, "storage")
	l.StartCSIPlugin(t)
	data := l.Claim(t, "data")
	db := lab.Workload{Name: "db", Replicas: 1, Grace: 1800, Adapt: func(pod *corev1.PodTemplateSpec) {
		main := &pod.Spec.Containers[0]
		main.Command[2] = "echo $POD >> /data/writers" + main.Command[2]
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: data.Name, MountPath: "/data"})
		pod.Spec.Volumes = append(pod.Spec.Volumes, data)
	}}
	engine := lab.Workload{Name: "engine", Replicas: 1, Adapt: func(pod *corev1.PodTemplateSpec) {
		pod.Labels["longhorn.io/component"] = "instance-manager"
	}}
	l.Create(t, db, engine, lab.Workload{Name: "mesh", Grace: 120, Adapt: withSidecarsAndHooks})
	waitForPods := func(t *testing.T) (primary, mesh corev1.Pod) {
		l.Attach(t, data.Name)
		l.WaitForWorkloads(t, db, engine)
		l.Node.Until(t, "journalctl --boot -t pod | grep -o 'mesh/.* started' | sort -u | wc -l | grep -x 4")
		return l.WaitForPods(t, "app=db", 1)[0], l.WaitForPods(t, "app=mesh", 1)[0]
	}
	primary, mesh := waitForPods(t)
	l.Budget(t, "db", 1)
	waitForReturn(t, l)
	before := l.WaitForReady(t)
	changes, err := l.CoreV1().Pods("default").Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + primary.Name, TimeoutSeconds: new(int64(lab.Patience.Seconds())),
	})
	require.NoError(t, err)
	defer changes.Stop()
	boot := l.Node.BootID(t)

	stage(t, l, "the database waits for its switchover", func(t *testing.T) {
		l.Node.Begin(t, "systemctl reboot")
		cordoned := l.WaitForNode(t, "cordoned", func(node *corev1.Node) bool { return node.Spec.Unschedulable })
		assert.Contains(t, cordoned.Labels, corev1.LabelNodeExcludeBalancers)
		l.Node.Until(t, "slipway status | grep 'blocked by the disruption budget default/db'")
		time.Sleep(operation)
		require.True(t, lab.IsReady(l.Pods(t, "app=db")[0]))
		l.Node.Run(t, "logger -t lab switched over")
		l.Kubectl(t, "patch", "poddisruptionbudget", "db", "--patch", `{"spec": {"minAvailable": 0}}`)
		requireEviction(t, changes, db.Grace)
	})

	stage(t, l, "the storage pod waits for the end of the detach", func(t *testing.T) {
		l.WaitForDetach(t, data.Name)
		l.Node.Until(t, "slipway status | grep 'still detaching'")
		time.Sleep(operation)
		assert.Empty(t, l.WaitForReady(t).Status.VolumesAttached, "only the VolumeAttachment should show the detach")
		assert.NotContains(t, l.Node.Run(t, "cat /proc/1/mounts"), "kubernetes.io~csi")
		require.True(t, lab.IsReady(l.Pods(t, "app=engine")[0]))
		l.Node.Run(t, "logger -t lab detached data")
		l.FinishDetach(t, data.Name)
	})

	l.Node.WaitForBootAfter(t, boot)
	journal := l.Node.Journal(t, -1).From(t, lab.Begun)
	const (
		firstRequest   = `slipway: Pod default/db-\S+ is blocked by the disruption budget default/db`
		kubeletStopped = `systemd: Stopped kubelet\.service`
	)
	t.Run("each ends in its turn", func(t *testing.T) {
		journal.RequireOrder(t, leaving, `slipway: Cordoned Node worker-1`, `slipway: Giving load balancers`, firstRequest,
			`lab: switched over`, `pod: db-\S+ got SIGTERM`, `pod: db-\S+ finished with the network up`,
			`lab: unmounted data`, `lab: detached data`,
			`pod: engine-\S+ got SIGTERM`, `pod: engine-\S+ finished with the network up`,
			`slipway: Drained Node worker-1: 2 evicted, 2 staying`, kubeletStopped,
			`pod: mesh/first ran its httpGet hook at `+mesh.Status.PodIP+`:8080$`, `pod: mesh/main ran its exec hook`,
			`pod: mesh/main got SIGTERM`, `pod: mesh/main finished with the network up`,
			`pod: mesh/second got SIGTERM`, `pod: mesh/second finished with the network up`,
			`pod: mesh/first got SIGTERM`, `pod: mesh/first finished with the network up`,
			`slipway: Stopped 2 pod sandboxes, and removed none`, networkStopped)
		journal.RequireOrder(t, `lab: switched over`, `slipway: Evicted pod default/db-`, `lab: detached data`, `slipway: Evicted pod default/engine-`)
		journal.RequireOrder(t, `pod: mesh/sleeper got SIGTERM`, `pod: mesh/sleeper finished with the network up`, `pod: mesh/second got SIGTERM`)
		assert.GreaterOrEqual(t, journal.Between(t, `systemd-logind: .*reboot`, firstRequest), drainDelay)
		assert.GreaterOrEqual(t, journal.Between(t, kubeletStopped, `pod: mesh/sleeper got SIGTERM`), hookSleep)
		assert.Len(t, journal.Matching(`ran its \w+ hook`), 2)
		journal.RequireNone(t, `slipway: (Deleted|The preStop hook)|`+stopTimedOut)
		requireOutlastRuntime(t, journal, staticAddress)
	})

	stage(t, l, "the node returns, and the database finds its data", func(t *testing.T) {
		after := waitForSchedulable(t, l)
		assert.Equal(t, before.UID, after.UID)
		assert.NotContains(t, after.Labels, corev1.LabelNodeExcludeBalancers)
		successor, sameMesh := waitForPods(t)
		assert.Equal(t, mesh.UID, sameMesh.UID)
		assert.Equal(t, primary.Name+"\n"+successor.Name, l.Node.Run(t, "cat "+csi.VolumesDir+"/data/writers"))
		assert.Contains(t, l.Node.Run(t, "slipway report"), "Clean")
	})
}
