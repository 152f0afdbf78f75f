package scenarios

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// Ten charts, whose pods take from half a second to five seconds to start.
func BenchmarkAddonsApply(b *testing.B) {
	const count = 10
	l := startAddonLab(b)
	startup := func(i int) time.Duration { return time.Duration(i) * time.Second / 2 }
	rounds := 0
	// Each way installs into new namespaces.
	applyFrom := func(first int) func() {
		return func() {
			file := "addons:\n"
			for i := first; i <= count; i++ {
				file += fmt.Sprintf("- {name: app%d, namespace: n%d-%[1]d, chart: {path: controller, values: {startup: %[3]s}}}\n", i, rounds, startup(i))
			}
			l.apply(b, 0, file)
		}
	}
	ways := map[string]func(){
		"slowest": applyFrom(count),
		"ten":     applyFrom(1),
		"helm": func() {
			for i := 1; i <= count; i++ {
				l.helm(b, "install", fmt.Sprint("app", i), filepath.Join(l.dir, "controller"), "--wait", "--create-namespace",
					fmt.Sprintf("--namespace=n%d-%d", rounds, i), fmt.Sprint("--set=startup=", startup(i)))
			}
		},
	}
	seconds := map[string]float64{}
	for b.Loop() {
		for name, install := range ways {
			rounds++
			start := time.Now()
			install()
			seconds[name] += time.Since(start).Seconds()
		}
	}
	for name, total := range seconds {
		b.ReportMetric(total/float64(b.N), name+"-s/op")
	}
	b.ReportMetric(seconds["ten"]/seconds["slowest"], "ten/slowest")
}

// 5,000 objects in a chain of 50 add-ons, half of them Deployments that mount the other half.
func BenchmarkAddonsPlan(b *testing.B) {
	const pair = `---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings-%[1]d}
data: {level: debug, address: "example.org:%[1]d"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app-%[1]d, labels: {app: app-%[1]d}}
spec:
  selector: {matchLabels: {app: app-%[1]d}}
  template:
    metadata: {labels: {app: app-%[1]d}}
    spec:
      containers:
        - {name: app, image: localhost/app, args: [--level=debug], volumeMounts: [{name: settings, mountPath: /etc/app}]}
      volumes: [{name: settings, configMap: {name: settings-%[1]d}}]
`
	dir := b.TempDir()
	var objects strings.Builder
	for i := range 50 {
		fmt.Fprintf(&objects, pair, i)
	}
	lab.WriteFile(b, dir+"/chart/templates/objects.yaml", []byte(objects.String()))
	lab.WriteFile(b, dir+"/chart/Chart.yaml", []byte("{apiVersion: v2, name: objects, version: 1.0.0}"))
	for name, step := range map[string]string{"manifests": "pre: chart/templates", "charts": "chart: chart"} {
		file := "addons:\n- {name: a0}\n"
		for i := 1; i <= 50; i++ {
			file += fmt.Sprintf("- {name: a%d, namespace: a%[1]d, needs: [a%d], %s}\n", i, i-1, step)
		}
		path := lab.WriteFile(b, filepath.Join(dir, name+".yaml"), []byte(file))
		b.Run(name, func(b *testing.B) {
			var busy time.Duration
			for b.Loop() {
				cmd := exec.Command(lab.Tool(b, "slipway-addons"), "plan", path)
				require.NoError(b, cmd.Run())
				busy += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(busy.Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}
