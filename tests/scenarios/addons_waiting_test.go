package scenarios

import (
	"encoding/json"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func addonJob(name, annotations string) string {
	return fmt.Sprintf(`
	apiVersion: batch/v1
	kind: Job
	metadata: {name: %s}
	spec:
		backoffLimit: 0
		template:
			metadata: {annotations: {%s}}
			spec: {restartPolicy: Never, containers: [{name: job, image: localhost/job}]}`, name, annotations)
}

func TestAddonsWaiting(t *testing.T) {
	l := startAddonLab(t)

	t.Run("independent add-ons run side by side, and the others in order", func(t *testing.T) {
		l.write(t, "migration.yaml", addonJob("migration", "lab/awaits: go"))
		run := l.begin(t, `
		addons:
			- {name: last, namespace: last, needs: [job, chart]}
			- {name: job, pre: [migration.yaml]}
			- {name: chart, chart: {path: controller, values: {exporter: {config: {name: go}}}}}`)
		run.WaitForLog(t, "job: waiting for Job default/migration to complete")
		run.WaitForLog(t, "chart: waiting for Deployment default/chart to roll out")
		assert.Empty(t, l.field(t, "", "namespace/last", ".metadata.name"))
		l.open(t, "default", "go")
		assert.Zero(t, run.Wait(t))
		assert.Equal(t, "Active", l.field(t, "", "namespace/last", ".status.phase"))
	})

	t.Run("a stated condition must be true, within its timeout", func(t *testing.T) {
		const file = "addons: [{name: queues, pre: [queueing/crds], post: [queue.yaml], ready: [{kind: Queue, name: batch, condition: Active, %s}]}]"
		result := l.apply(t, 1, fmt.Sprintf(file, "timeout: 1s"))
		assert.Contains(t, result.Stdout, "its timeout of 1s passed while waiting for Queue default/batch to be ready: it has no condition Active")
		run := l.begin(t, fmt.Sprintf(file, ""))
		activate := func(status string) {
			l.Kubectl(t, "patch", "queue/batch", "--subresource=status", "--type=merge", "--patch",
				`{"status":{"conditions":[{"type":"Active","status":"`+status+`","message":"no flavour"}]}}`)
		}
		activate("False")
		run.WaitForLog(t, "Active is False: no flavour")
		activate("True")
		assert.Zero(t, run.Wait(t))
	})

	t.Run("a Deployment past its progress deadline is still awaited", func(t *testing.T) {
		l.write(t, "slow.yaml", `
		apiVersion: apps/v1
		kind: Deployment
		metadata: {name: slow}
		spec:
			progressDeadlineSeconds: 1
			selector: {matchLabels: {app: slow}}
			template:
				metadata: {labels: {app: slow}, annotations: {lab/awaits: at-last}}
				spec: {containers: [{name: slow, image: localhost/slow}]}`)
		run := l.begin(t, "addons: [{name: slow, post: [slow.yaml]}]")
		run.WaitForLog(t, "Progress deadline exceeded")
		l.open(t, "default", "at-last")
		assert.Zero(t, run.Wait(t))
	})

	t.Run("what cannot pass fails without waiting for the deadline", func(t *testing.T) {
		l.write(t, "job.yaml", addonJob("broken", "lab/fails: out of memory"))
		l.write(t, "invalid.yaml", "{apiVersion: v1, kind: Service, metadata: {name: invalid}, spec: {ports: [{port: 70000}]}}")
		l.write(t, "typo.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, dta: {}}")
		l.write(t, "homeless.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: homeless, namespace: nowhere}}")
		result := l.apply(t, 1, `
		addons:
			- {name: job, pre: job.yaml, post: metrics.yaml}
			- {name: invalid, pre: invalid.yaml}
			- {name: typo, pre: typo.yaml}
			- {name: homeless, pre: homeless.yaml}
			- {name: after, needs: [job, typo]}`, "--output=json")
		var report struct {
			Addons []struct {
				Status, Error, Object                string
				Events, SkippedSteps, SkippedBecause []string
			}
		}
		require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
		for i, cause := range []string{"backoff limit", "must be between 1 and 65535", ".dta: field not declared", "add a Namespace to pre"} {
			assert.Equal(t, "failed", report.Addons[i].Status)
			assert.Contains(t, report.Addons[i].Error, cause)
			assert.NotContains(t, report.Addons[i].Error, "deadline")
		}
		assert.Equal(t, "Job default/broken", report.Addons[0].Object)
		assert.Contains(t, fmt.Sprint(report.Addons[0].Events), "out of memory")
		assert.Equal(t, []string{"post-manifests"}, report.Addons[0].SkippedSteps)
		assert.Equal(t, []string{"job", "typo"}, report.Addons[4].SkippedBecause)
	})

	t.Run("a credential without rights is told so", func(t *testing.T) {
		result := l.apply(t, 1, "addons: [{name: any}]", "--kubeconfig", l.UserKubeconfig(t, "nobody"))
		assert.Contains(t, result.Stderr, "use an administrator's kubeconfig")
	})

	t.Run("a second control plane waits for the Lease", func(t *testing.T) {
		first := l.begin(t, "addons: [{name: first, chart: {path: controller, values: {exporter: {config: {name: turn}}}}}]")
		first.WaitForLog(t, "waiting for Deployment default/first")
		second := l.begin(t, "addons: [{name: second, namespace: second}]")
		second.WaitForLog(t, fmt.Sprintf("_%d_", first.Cmd.Process.Pid))
		assert.Empty(t, l.field(t, "", "namespace/second", ".metadata.name"))
		l.open(t, "default", "turn")
		assert.Zero(t, first.Wait(t))
		assert.Zero(t, second.Wait(t))
		assert.Equal(t, "Active", l.field(t, "", "namespace/second", ".status.phase"))
	})

	t.Run("an outage that costs the Lease is ridden out", func(t *testing.T) {
		run := l.begin(t, "addons: [{name: outage, chart: {path: controller, values: {exporter: {config: {name: back}}}}}]", "--lease-duration=3s")
		run.WaitForLog(t, "waiting for Deployment default/outage")
		l.APIServer.Suspend(t)
		defer l.APIServer.Signal(syscall.SIGCONT)
		run.WaitForLog(t, "could not be renewed")
		l.APIServer.Signal(syscall.SIGCONT)
		l.open(t, "default", "back")
		assert.Zero(t, run.Wait(t))
	})

	t.Run("the deadline holds when the API server falls silent", func(t *testing.T) {
		run := l.begin(t, "addons: [{name: silent, chart: {path: controller, values: {exporter: {config: {name: never}}}}}]", "--timeout=5s")
		run.WaitForLog(t, "waiting for Deployment default/silent")
		l.APIServer.Suspend(t)
		assert.Equal(t, 1, run.Wait(t))
		assert.Contains(t, run.Log(), "the run's deadline of 5s passed while waiting for Deployment default/silent")
	})
}
