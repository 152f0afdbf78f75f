package commands

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// kured is the path of kured's program, if that is to be measured too.
var kured = os.Getenv("KURED")

// The stand-ins' times. A real machine's are longer, which would flatter the ratios.
const (
	benchBoot = 10 * time.Second
	benchStop = 2 * time.Second
)

// round keeps the clean-up of one round from waiting for the benchmark's end.
type round struct {
	testing.TB
	ctx      context.Context
	cleanups *[]func()
}

func (r round) Context() context.Context { return r.ctx }

func (r round) Cleanup(do func()) { *r.cleanups = append(*r.cleanups, do) }

func inRound(b *testing.B, work func(testing.TB)) {
	ctx, cancel := context.WithCancel(b.Context())
	var cleanups []func()
	defer func() {
		cancel()
		for _, do := range slices.Backward(cleanups) {
			do()
		}
	}()
	work(round{b, ctx, &cleanups})
}

// roller is one of the two that are compared.
type roller interface {
	add(r *rig, slots int)
	// roll returns once every node is back, with when it began.
	roll(r *rig, flags ...string) time.Time
}

type slipwayRoller struct{}

func (slipwayRoller) add(r *rig, slots int) { r.add(fmt.Sprint("--lock-slots=", slots)) }

func (slipwayRoller) roll(r *rig, flags ...string) time.Time {
	r.settle()
	r.deploy("second")
	began := time.Now()
	r.fleet(0, "roll", flags...)
	return began
}

type kuredRoller struct{ token string }

func (k *kuredRoller) add(r *rig, slots int) {
	if len(r.machines) == 0 {
		r.Kubectl(r.t, "create", "serviceaccount", "kured")
		r.Kubectl(r.t, "create", "clusterrolebinding", "kured", "--clusterrole=cluster-admin", "--serviceaccount=default:kured")
		r.Kubectl(r.t, "create", "-f", lab.WriteFile(r.t, r.t.TempDir()+"/lock.yaml", []byte(`{apiVersion: apps/v1, kind: DaemonSet,
			metadata: {name: kured, namespace: kube-system, annotations: {a: b}}, spec: {selector: {matchLabels: {a: b}},
			template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`)))
		k.token = r.Kubectl(r.t, "create", "token", "kured", "--duration=10h")
	}
	m := r.build()
	lab.WriteFile(r.t, m.path("account/token"), []byte(strings.TrimSpace(k.token)))
	lab.WriteFile(r.t, m.path("account/ca.crt"), r.CA.Cert)
	server, err := url.Parse(r.Server)
	require.NoError(r.t, err)
	const asPod = `mount -t tmpfs run /run && mkdir -p /run/secrets/kubernetes.io && ln -s "$0" /run/secrets/kubernetes.io/serviceaccount && exec "$@"`
	m.programs = func() []*exec.Cmd {
		command := exec.Command("sh", "-c", asPod, m.path("account"), kured, "--node-id", m.name, "--period=1s", fmt.Sprint("--concurrency=", slots),
			"--metrics-port=0", "--prefer-no-schedule-taint=kured", "--reboot-sentinel", m.path("run/reboot-required"),
			"--reboot-command", "sh -c '"+m.press("reboot")+"'")
		command.Env = append(os.Environ(), "KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
		return []*exec.Cmd{command}
	}
	m.boot()
}

func (*kuredRoller) roll(r *rig, _ ...string) time.Time {
	time.Sleep(95 * time.Second) // It sleeps for up to 90 s at each start, which is not held against it here.
	began := time.Now()
	for _, m := range r.machines {
		lab.WriteFile(r.t, m.path("run/reboot-required"), nil)
	}
	lab.Eventually(r.t, time.Hour, "kured", func() bool {
		return !slices.ContainsFunc(r.machines, func(m *computer) bool { return m.bootCount() < 2 || m.cordoned() })
	})
	return began
}

// rolled is what one roll measured. Each node's time is from its cordon until it is Ready again.
type rolled struct {
	took, moves, downtime float64
	cordoned, ready       []time.Time
}

func measureRoll(b *testing.B, by roller, nodes, slots int, replicas []int32, flags ...string) (result rolled) {
	inRound(b, func(t testing.TB) {
		r := newRig(t, workloadControllers)
		r.bootTime = benchBoot
		for range nodes {
			by.add(r, slots)
		}
		pods, count := r.playKubelets(startTime, benchStop), 0
		for i, some := range replicas {
			pods.create(fmt.Sprint("app", i), some)
			count += int(some)
		}
		before := pods.untilExactly(count)

		watcher, err := r.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		cordoned := map[string]time.Time{}
		var watching sync.WaitGroup
		watching.Go(func() {
			for event := range watcher.ResultChan() {
				if node, is := event.Object.(*corev1.Node); is && node.Spec.Unschedulable && cordoned[node.Name].IsZero() {
					cordoned[node.Name] = time.Now()
				}
			}
		})
		result.took = time.Since(by.roll(r, flags...)).Seconds()
		watcher.Stop()
		watching.Wait()

		result.moves = float64(pods.untilExactly(count)-before) / float64(count)
		for down := range maps.Values(pods.downtime()) {
			result.downtime = max(result.downtime, down.Seconds())
		}
		slices.SortFunc(r.machines, func(a, b *computer) int { return cordoned[a.name].Compare(cordoned[b.name]) })
		for _, m := range r.machines {
			require.Len(t, m.boots, 2)
			result.cordoned, result.ready = append(result.cordoned, cordoned[m.name]), append(result.ready, m.boots[1])
		}
	})
	return result
}

// alone returns the time that the drains and boots would take with nothing between them, after so many canaries.
func (r rolled) alone(slots, canaries int) float64 {
	lanes := make([]float64, slots)
	for i := range r.cordoned {
		free := slices.Index(lanes, slices.Min(lanes))
		if lanes[free] += r.ready[i].Sub(r.cordoned[i]).Seconds(); i < canaries {
			lanes = slices.Repeat([]float64{lanes[free]}, slots)
		}
	}
	return slices.Max(lanes)
}

func rollers() map[string]roller {
	if kured == "" {
		return map[string]roller{"slipway": slipwayRoller{}}
	}
	return map[string]roller{"slipway": slipwayRoller{}, "kured": &kuredRoller{}}
}

func compare(b *testing.B, measure func(*testing.B, roller)) {
	for _, name := range slices.Sorted(maps.Keys(rollers())) {
		b.Run(name, func(b *testing.B) { measure(b, rollers()[name]) })
	}
}

func BenchmarkFleetHandOver(b *testing.B) {
	compare(b, func(b *testing.B, by roller) {
		var gaps, downtime lab.Samples
		for b.Loop() {
			result := measureRoll(b, by, 4, 1, slices.Repeat([]int32{1}, 8))
			for i, next := range result.cordoned[1:] {
				gaps = append(gaps, next.Sub(result.ready[i]).Seconds())
			}
			downtime = append(downtime, result.downtime)
		}
		gaps.Report(b, "ready-to-next-cordon-s")
		downtime.Report(b, "without-a-pod-s")
	})
}

func BenchmarkFleetRollOf50(b *testing.B) {
	compare(b, func(b *testing.B, by roller) {
		var took, withCanary, withoutCanary, moves lab.Samples
		for b.Loop() {
			result := measureRoll(b, by, 50, 5, slices.Repeat([]int32{5}, 40))
			took, moves = append(took, result.took), append(moves, result.moves)
			withCanary, withoutCanary = append(withCanary, result.alone(5, 1)), append(withoutCanary, result.alone(5, 0))
		}
		took.Report(b, "s")
		took.Over(withCanary).Report(b, "roll/alone")
		took.Over(withoutCanary).Report(b, "roll/alone-without-canary")
		moves.Report(b, "moves-per-pod")
	})
}

func BenchmarkFleetSurge(b *testing.B) {
	var downtime, moves lab.Samples
	for b.Loop() {
		result := measureRoll(b, slipwayRoller{}, 10, 3, slices.Repeat([]int32{1, 1, 1, 2}, 10), "--surge")
		downtime, moves = append(downtime, result.downtime), append(moves, result.moves)
	}
	downtime.Report(b, "without-a-pod-s")
	moves.Report(b, "moves-per-pod")
}

func BenchmarkFleetStatusOf5000(b *testing.B) {
	r := newRig(b, "disruption")
	m := r.add()
	r.settle()
	model := m.object()
	for i := range 50 { // As many as kubelet reports.
		name := fmt.Sprint("registry.example.org/team/image-", i)
		model.Status.Images = append(model.Status.Images, corev1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("a", 64), name + ":1.0"}})
	}
	sixteenAtATime(4999, func(i int) {
		node := model.DeepCopy()
		node.Name, node.ResourceVersion, node.UID = fmt.Sprint("copy-", i), "", ""
		_, err := r.CoreV1().Nodes().Create(b.Context(), node, metav1.CreateOptions{})
		assert.NoError(b, err)
	})
	time.Sleep(5 * time.Second)
	var took, peak lab.Samples
	for b.Loop() {
		status := exec.Command(lab.Tool(b, "slipway-fleet"), r.fleetArgs("status")...)
		var most float64
		var out strings.Builder
		status.Stdout = &out
		took = append(took, seconds(func() {
			require.NoError(b, status.Start())
			for now := 1.0; now > 0; time.Sleep(10 * time.Millisecond) {
				now = memory(status, "VmHWM")
				most = max(most, now)
			}
			require.NoError(b, status.Wait())
		}))
		require.Contains(b, out.String(), "5000 current")
		peak = append(peak, most)
	}
	took.Report(b, "s")
	peak.Report(b, "peak-MB")
}
