package commands

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"slipway/tests/lab"
)

// poseidon is the path of poseidon/scuttle's program, if that is to be measured too.
var poseidon = os.Getenv("POSEIDON_SCUTTLE")

func (n *node) startPoseidon() *lab.Process {
	command := exec.Command(poseidon, "-node", n.name, "-delete=false")
	command.Env = append(os.Environ(), "KUBECONFIG="+n.kubeconfig)
	daemon := lab.Start(n.t, command)
	daemon.WaitForLog(n.t, "uncordon node")
	time.Sleep(time.Second)
	return daemon
}

func seconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

func sixteenAtATime(count int, do func(i int)) {
	var group sync.WaitGroup
	for worker := range 16 {
		group.Go(func() {
			for i := worker; i < count; i += 16 {
				do(i)
			}
		})
	}
	group.Wait()
}

func fullNode(b *testing.B, pods int) *node {
	n := makeNode(b)
	sixteenAtATime(pods, func(i int) { n.pod(fmt.Sprint("pod-", i)) })
	time.Sleep(time.Second) // The API server is still telling its watchers.
	return n
}

func BenchmarkDrain110Pods(b *testing.B) {
	var ours, kubectl, raw, peer lab.Samples
	for b.Loop() {
		n := fullNode(b, 110)
		ours = append(ours, seconds(func() { n.expect(0, "drain") }))

		n = fullNode(b, 110)
		kubectl = append(kubectl, seconds(func() { n.Kubectl(b, "drain", n.name) }))

		n = fullNode(b, 110)
		raw = append(raw, seconds(func() {
			sixteenAtATime(110, func(i int) {
				assert.NoError(b, n.CoreV1().Pods(n.name).EvictV1(b.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i)}}))
			})
			n.untilPodsAre()
		}))

		if poseidon != "" {
			n = fullNode(b, 110)
			daemon := n.startPoseidon()
			peer = append(peer, seconds(func() { require.Zero(b, terminate(b, daemon)) }))
			n.untilPodsAre()
		}
	}
	kubectl.Over(ours).Report(b, "kubectl/slipway")
	ours.Over(raw).Report(b, "slipway/raw")
	ours.Report(b, "slipway-s")
	kubectl.Report(b, "kubectl-s")
	if poseidon != "" {
		peer.Over(ours).Report(b, "poseidon/slipway")
	}
}

// memory returns a figure of /proc/PID/status in MB, or 0 once the process has ended.
func memory(command *exec.Cmd, figure string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
	match := regexp.MustCompile(figure + `:\s+(\d+)`).FindSubmatch(status)
	if match == nil {
		return 0
	}
	kilobytes, _ := strconv.ParseFloat(string(match[1]), 64)
	return kilobytes / 1024
}

func BenchmarkDrain1100Pods(b *testing.B) {
	var small, large, peak lab.Samples
	for b.Loop() {
		n := fullNode(b, 110)
		small = append(small, seconds(func() { n.expect(0, "drain") }))
		n = fullNode(b, 1100)
		var most float64
		large = append(large, seconds(func() {
			drain := n.start("drain")
			for ; !drain.Exited(); time.Sleep(20 * time.Millisecond) {
				most = max(most, memory(drain.Cmd, "VmHWM"))
			}
			require.Zero(b, drain.Wait(b))
		}))
		peak = append(peak, most)
	}
	large.Over(small).Report(b, "1100/110")
	large.Report(b, "s")
	peak.Report(b, "peak-MB")
}

// first waits for the first event of a watch for which a condition holds.
func first(b *testing.B, watcher watch.Interface, holds func(any) bool) {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if holds(event.Object) {
			return
		}
	}
	b.Fatal("the watch ended")
}

func BenchmarkFromABudgetOpeningToItsEviction(b *testing.B) {
	for _, budgets := range []int{1, 5} {
		b.Run(fmt.Sprint(budgets, "-blocked"), func(b *testing.B) {
			var delay, rate lab.Samples
			for round := 0; b.Loop(); round++ {
				n := makeNode(b)
				for i := range budgets {
					n.blockedPod(fmt.Sprint("pod-", i))
				}
				var requests atomic.Int64
				n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
					requests.Add(1)
					api.ServeHTTP(w, r)
				})
				drain := n.start("drain")
				n.until("every budget", func() bool { return strings.Count(drain.Log(), "is blocked") == budgets })
				requests.Store(0)
				blocked := seconds(func() { time.Sleep(3*time.Second + time.Duration(round)*110*time.Millisecond) })
				rate = append(rate, float64(requests.Load())/blocked)

				watcher, err := n.CoreV1().Pods(n.name).Watch(b.Context(), metav1.ListOptions{})
				require.NoError(b, err)
				n.openBudget("pod-0")
				delay = append(delay, seconds(func() {
					first(b, watcher, func(pod any) bool { return pod.(*corev1.Pod).DeletionTimestamp != nil })
				}))
				drain.Kill()
			}
			delay.Report(b, "s")
			rate.Report(b, "requests/s")
		})
	}
}

func BenchmarkFromANoticeToTheCordon(b *testing.B) {
	var delay lab.Samples
	for round := 0; b.Loop(); round++ {
		n := makeNode(b)
		daemon, metadata := n.inCloud("aws")
		metadata.WaitUntilRead(b, lab.AWSSpot)
		time.Sleep(time.Duration(round%5) * 200 * time.Millisecond) // Each round at another point between two polls.
		watcher, err := n.CoreV1().Nodes().Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.name})
		require.NoError(b, err)
		metadata.Set(lab.AWSSpot, lab.SpotNotice("stop", 2*time.Minute))
		delay = append(delay, seconds(func() {
			first(b, watcher, func(node any) bool { return node.(*corev1.Node).Spec.Unschedulable })
		}))
		daemon.Kill()
	}
	delay.Report(b, "s")
}

func BenchmarkClear110Sandboxes(b *testing.B) {
	runtime := lab.StartContainerd(b)
	pods := make([]lab.Sandbox, 110)
	for i := range pods {
		pods[i] = lab.Sandbox{Name: fmt.Sprint("pod-", i), HostNetwork: true}
	}
	var ours, own, crictl lab.Samples
	turns := []func(){func() {
		n := makeNode(b)
		n.socket = runtime.Socket
		n.expect(0, "node record")
		n.delete()
		clearing := n.command("clear-pods")
		ours = append(ours, seconds(func() { require.NoError(b, clearing.Run()) }))
		own = append(own, (clearing.ProcessState.UserTime() + clearing.ProcessState.SystemTime()).Seconds())
	}, func() {
		crictl = append(crictl, seconds(func() {
			lab.MustRun(b, "crictl", "--runtime-endpoint=unix://"+runtime.Socket, "--timeout=2m", "rmp", "--all", "--force")
		}))
	}}
	for b.Loop() {
		for _, turn := range turns {
			runtime.RunPods(b, pods...)
			turn()
			require.Empty(b, runtime.Sandboxes(b))
		}
		slices.Reverse(turns) // Neither always goes first.
	}
	ours.Over(crictl).Report(b, "slipway/crictl")
	own.Report(b, "own-cpu-s")
	ours.Report(b, "s")
}

// uncache has a program read from disk, as after a boot. How it came into the cache decides how much is mapped.
func uncache(b *testing.B, path string) {
	file, err := os.Open(path)
	require.NoError(b, err)
	require.NoError(b, errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
}

func BenchmarkIdleDaemon(b *testing.B) {
	runtime := lab.StartContainerd(b)
	var fresh, resident, own, asked, peer lab.Samples
	for b.Loop() {
		n := makeNode(b)
		n.socket = runtime.Socket
		var requests atomic.Int64
		n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
			requests.Add(1)
			api.ServeHTTP(w, r)
		})
		uncache(b, lab.Tool(b, "slipway"))
		daemon := n.daemon()
		time.Sleep(2 * time.Second)
		fresh = append(fresh, memory(daemon.Cmd, "VmRSS"))
		for i := range 288 { // kubelet reports as often in a day.
			n.patch(fmt.Sprintf(`{"status": {"nodeInfo": {"osImage": "%d"}}}`, i), "status")
			time.Sleep(10 * time.Millisecond)
		}
		requests.Store(0)
		time.Sleep(5 * time.Second)
		resident, own = append(resident, memory(daemon.Cmd, "VmRSS")), append(own, memory(daemon.Cmd, "RssAnon"))
		asked = append(asked, float64(requests.Load()))
		daemon.Kill()

		if poseidon != "" {
			uncache(b, poseidon)
			daemon = n.startPoseidon()
			time.Sleep(6 * time.Second)
			peer = append(peer, memory(daemon.Cmd, "VmRSS"))
			daemon.Kill()
		}
	}
	fresh.Report(b, "at-start-MB")
	resident.Report(b, "resident-MB")
	own.Report(b, "anonymous-MB")
	asked.Report(b, "requests-in-5s")
	if poseidon != "" {
		peer.Report(b, "poseidon-MB")
		resident.Over(peer).Report(b, "slipway/poseidon")
	}
}

// Each contender is a process with its own credential, and holds its slot for 100 ms.
func BenchmarkLock200ContendersFor3Slots(b *testing.B) {
	fleet := inFleet(b, 200)
	for b.Loop() {
		contend(b, fleet)
	}
}

func contend(b *testing.B, fleet []*node) {
	watcher, err := fleet[0].CoreV1().ConfigMaps("kube-system").Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=slipway-reboot"})
	require.NoError(b, err)
	var most, writes int
	served := map[string]bool{}
	var watching, contenders sync.WaitGroup
	watching.Go(func() {
		for event := range watcher.ResultChan() {
			if lock, ok := event.Object.(*corev1.ConfigMap); ok {
				holders := lab.Holders(b, lock)
				most, writes = max(most, len(holders)), writes+1
				for _, holder := range holders {
					served[holder] = true
				}
			}
		}
	})
	took := seconds(func() {
		for _, n := range fleet {
			contenders.Go(func() {
				assert.Zero(b, n.run("lock take", "--lock-slots=3").Code)
				time.Sleep(100 * time.Millisecond)
				assert.Zero(b, n.run("lock release").Code)
			})
		}
		contenders.Wait()
	})
	watcher.Stop()
	watching.Wait()
	assert.Equal(b, 3, most)
	assert.Len(b, served, len(fleet))
	b.Logf("%d served in %.0f s, by %d writes, at most %d at once", len(served), took, writes, most)
}
