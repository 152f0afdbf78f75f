package command

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"slipway/internal/cli"
)

const (
	crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: queues.example.org},
spec: {group: example.org, scope: Cluster, names: {kind: Queue}, versions: [{name: v1, served: true}]}}`
	queue = "{apiVersion: example.org/v1, kind: Queue, metadata: {name: batch}}"

	wantsMonitors = `{{ if not (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}{{ fail "no monitors" }}{{ end }}`
)

// workspace makes a folder with some manifests and a chart, and enters it.
func workspace(t *testing.T, more map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	files := map[string]string{
		"crd.yaml":         crd,
		"queue.yaml":       queue,
		"map.yaml":         "# Settings.\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}",
		"secret.yaml":      "{apiVersion: v1, kind: Secret, metadata: {name: token}}",
		"chart/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
	}
	maps.Copy(files, more)
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func run(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	app := App()
	app.Writer, app.ErrWriter = &out, &log
	code = cli.Run(t.Context(), app, FileLast(append([]string{app.Name}, args...)))
	return code, out.String(), log.String()
}

func pod(spec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {template: {spec: {" + spec + "}}}}"
}

func TestPlanRefusesWhatCannotWork(t *testing.T) {
	const chartThenPost = "{name: a, chart: chart, post: [map.yaml, secret.yaml]}"
	mounts := pod("containers: [{}], volumes: [{configMap: {name: settings}}]")
	for name, c := range map[string]struct{ addons, template, crds, flag, want string }{
		"a cycle": {
			addons: "{name: a, needs: b}, {name: b, needs: c}, {name: c, needs: a}", want: "a cycle, a needs b needs c needs a: remove one"},
		"an unknown name": {
			addons: "{name: cert-manager}, {name: a, needs: certmanager}", want: `f:1: a needs the unknown add-on "certmanager": did you mean "cert-manager"`},
		"a name twice":    {addons: "{name: a}, {name: a}", want: "the name a is taken"},
		"a missing file":  {addons: "{name: a, pre: no.yaml}", want: "f:1: cannot read no.yaml: .*relative to the add-on file"},
		"a missing chart": {addons: "{name: a, chart: none}", want: "f:1: cannot read none"},
		"a chart that does not render": {
			addons: "{name: a, chart: chart}", template: `{{ required "set size" .Values.size }}`, want: `does not render: .*t.yaml:1.*set size`},
		"an object in two add-ons": {
			addons: "{name: a, pre: map.yaml}, {name: b, post: map.yaml}", want: "map.yaml:2: ConfigMap default/settings is owned twice, by the post-manifests of b and by the pre-manifests of a"},
		"a cluster's object from two namespaces": {
			addons: "{name: a, pre: [crd.yaml, queue.yaml]}, {name: b, needs: a, namespace: b, pre: queue.yaml}", want: "Queue batch is owned twice"},
		"two CRDs of one name that differ": {
			addons: "{name: a, pre: crd.yaml, chart: chart}", crds: strings.Replace(crd, "Cluster", "Namespaced", 1),
			want: `the two differ, .* with chart.skipCRDs: \[queues.example.org\] on a`},
		"a CRD to skip that the chart lacks": {
			addons: "{name: a, chart: {path: chart, skipCRDs: [queue.example.org]}}", crds: crd, want: `did you mean "queues.example.org"`},
		"a chart that wants an API": {addons: "{name: a, chart: chart}", template: wantsMonitors, want: "list that under apiVersions"},
		"a release in two add-ons": {
			addons: "{name: a, chart: chart}, {name: b, chart: {path: chart, release: a}}", want: "release default/a is owned by both a and b"},

		"a custom resource before its chart": {
			addons: "{name: a, pre: queue.yaml, chart: chart}", crds: crd, want: "queue.yaml:1: Queue batch.* needs its CRD.*move the Queue from pre to post"},
		"a custom resource beside its CRD's add-on": {
			addons: "{name: a, pre: crd.yaml}, {name: b, pre: queue.yaml}", want: "add a to the needs of b"},
		"a custom resource and its CRD among templates": {
			addons: "{name: a, chart: chart}", template: crd + "\n---\n" + queue, want: "move the CRD to the chart's crds folder"},
		"a version that is not served": {
			addons: "{name: a, chart: chart}", crds: crd, template: strings.Replace(queue, "v1", "v2", 1), want: `does not serve: use one of \[v1\]`},

		"a later ConfigMap in a volume": {
			addons: chartThenPost, template: mounts, want: "t.yaml: Deployment default/app.* needs ConfigMap default/settings.*map.yaml:2.*from post to pre"},
		"a later Secret in the environment": {
			addons: chartThenPost, template: pod("containers: [{env: [{valueFrom: {secretKeyRef: {name: token}}}]}]"), want: "needs Secret default/token"},
		"a later ConfigMap in an argument": {
			addons: chartThenPost, template: pod("containers: [{args: [--configmap=default/settings]}]"), want: "add ConfigMap/settings to notNeeded"},
		"a later Secret in the values": {
			addons: "{name: a, chart: {path: chart, values: {auth: {existingSecret: token}}}, post: secret.yaml}", want: `\(the value auth.existingSecret\)`},
		"a later ConfigMap in a custom resource": {
			addons: chartThenPost, template: "{apiVersion: example.org/v1, kind: Policy, metadata: {name: p}, spec: {exporter: {config: {name: settings}}}}",
			want: `Policy default/p.* needs ConfigMap default/settings \(spec.exporter.config.name\)`},
		"a ConfigMap of an add-on that waits for the chart": {
			addons: "{name: a, chart: chart}, {name: b, needs: a, pre: map.yaml}", template: mounts, want: "b waits for a: move it to the pre of a"},
		"a condition on a later add-on": {
			addons: "{name: a, ready: {kind: Secret, name: token}}, {name: b, needs: a, pre: secret.yaml}", want: "a waits for Secret default/token"},

		"300 s inside 180 s": {
			addons: "{name: a, timeout: 180, chart: {path: chart, timeout: 300}}", want: "a's timeout of 3m0s cannot hold the timeout of 5m0s for the chart of a: raise it"},
		"timeouts in a row": {
			addons: "{name: a, timeout: 2m}, {name: b, needs: a, ready: {kind: Pod, name: p, timeout: 2m}}", flag: "--timeout=3m",
			want: "deadline of 3m0s cannot hold the timeout of 2m0s for a and then 2m0s for Pod p: raise it to at least 4m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			workspace(t, map[string]string{"f": "addons: [" + c.addons + "]", "chart/templates/t.yaml": c.template, "chart/crds/c.yaml": c.crds})
			for _, command := range [][]string{{"plan"}, {"apply", "--kubeconfig=none"}} {
				code, stdout, stderr := run(t, append(command, "f", cmp.Or(c.flag, "--timeout=1h"))...)
				assert.Equal(t, 2, code)
				assert.Empty(t, stdout)
				assert.Regexp(t, "^slipway-addons: .*"+c.want+".*\n$", stderr)
			}
		})
	}
}

func TestPlanAcceptsWhatCanWork(t *testing.T) {
	mounts := pod("containers: [{}], volumes: [{configMap: {name: settings}}]")
	for name, c := range map[string]struct{ addons, template string }{
		"a ConfigMap in pre":                           {"{name: a, pre: map.yaml, chart: chart}", mounts},
		"a ConfigMap from further up":                  {"{name: a, post: map.yaml}, {name: b, needs: a}, {name: c, needs: b, chart: chart}", mounts},
		"a ConfigMap that no add-on has":               {"{name: a, chart: chart}", mounts},
		"a ConfigMap in another namespace":             {"{name: a, chart: chart}, {name: b, namespace: b, pre: map.yaml}", mounts},
		"an optional ConfigMap":                        {"{name: a, chart: chart, post: map.yaml}", strings.Replace(mounts, "settings", "settings, optional: true", 1)},
		"a value that is switched off":                 {"{name: a, chart: {path: chart, values: {x: {enabled: false, secret: token}}}, post: secret.yaml}", ""},
		"a value that is overruled":                    {"{name: a, chart: {path: chart, values: {secret: token}}, post: secret.yaml, notNeeded: Secret/token}", ""},
		"a custom resource before its CRD in one step": {"{name: a, pre: [queue.yaml, crd.yaml]}", ""},
		"timeouts side by side":                        {"{name: a, timeout: 1h}, {name: b, timeout: 1h}", ""},
		"a chart that asks for an earlier CRD": {
			"{name: a, pre: crd.yaml}, {name: b, needs: a, chart: chart}", `{{ if not (.Capabilities.APIVersions.Has "example.org/v1/Queue") }}{{ fail "none" }}{{ end }}`},
	} {
		t.Run(name, func(t *testing.T) {
			workspace(t, map[string]string{"f": "addons: [" + c.addons + "]", "chart/templates/t.yaml": c.template})
			code, _, stderr := run(t, "plan", "f", "--timeout", "1h")
			assert.Zero(t, code, stderr)
		})
	}
}

func TestPlanPrintsTheOrder(t *testing.T) {
	workspace(t, map[string]string{"chart/crds/c.yaml": crd, "sub/f": `
addons:
  - {name: end, needs: queues, timeout: 5m, post: ../queue.yaml, ready: {kind: Queue, name: batch, condition: Active}}
  - {name: queues, namespace: q, pre: ../map.yaml, chart: ../app-1.0.0.tgz}`})
	chart, err := loader.Load("chart")
	require.NoError(t, err)
	_, err = chartutil.Save(chart, ".")
	require.NoError(t, err)

	_, text, stderr := run(t, "plan", "sub/f")
	assert.Equal(t, `2 add-ons within 20m0s. Each starts when those that it needs are ready.
1. queues, in q
     pre    1 object
     chart  1 object from app-1.0.0, as the release queues
2. end, in default, within 5m0s, after queues
     post   1 object
     ready  Queue batch Active=True
`, text, stderr)

	_, text, _ = run(t, "plan", "--output", "mermaid", "sub/f")
	assert.Equal(t, "flowchart LR\n  n0[\"queues\"]\n  n1[\"end\"]\n  n0 --> n1\n", text)

	_, text, _ = run(t, "plan", "sub/f", "--output=json")
	var summary struct{ Addons []json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(text), &summary))
	assert.JSONEq(t, `{"name":"end","namespace":"default","wave":2,"needs":["queues"],"timeout":"5m0s",
		"steps":[{"step":"post","objects":["Queue batch"]}],"ready":["Queue batch Active=True"]}`, string(summary.Addons[1]))
}

func TestBadUsage(t *testing.T) {
	workspace(t, map[string]string{"f": "addons: [{name: a}]", "two": "addons: [{name: a, pree: b}, {title: c}]"})
	for args, want := range map[string]string{
		"plan":                        "give one add-on file",
		"plan none":                   "cannot read none (no such file or directory)",
		"plan two":                    "two has 3 mistakes",
		"plan f --kube-version new":   "is no version of Kubernetes",
		"apply f --kubeconfig none":   "the kubeconfig cannot be used",
		"apply f --lease-duration .5": "whole seconds",
		"diff f --kubeconfig none":    "the kubeconfig cannot be used",
		"plan f --api-versions Pod":   "is no API",
		"plan f --only aa":            `no add-on "aa": did you mean "a"`,
		"plan f --with-needs":         "name an add-on with --only",
	} {
		code, _, stderr := run(t, strings.Fields(args)...)
		assert.Equal(t, 2, code, args)
		assert.Contains(t, stderr, want)
	}
}

func TestAnEmptyManifestIsPointedOut(t *testing.T) {
	workspace(t, map[string]string{"f": "addons: [{name: a, pre: empty.yaml}]", "empty.yaml": ""})
	code, _, stderr := run(t, "plan", "f")
	assert.Zero(t, code)
	assert.Equal(t, "warning: f:1: empty.yaml has no objects\n", stderr)
}

func TestPlanCanBeToldOfAPIs(t *testing.T) {
	const addons = "addons: [{name: a, chart: chart}]\n"
	workspace(t, map[string]string{
		"f":                      addons,
		"told":                   addons + "apiVersions: [monitoring.coreos.com/v1/ServiceMonitor]",
		"chart/templates/t.yaml": wantsMonitors,
	})
	for _, args := range []string{"plan told", "plan f --api-versions a.org/v1,monitoring.coreos.com/v1"} {
		code, _, stderr := run(t, strings.Fields(args)...)
		assert.Zero(t, code, stderr)
	}
}

func TestAChartThatRendersOnlyWithWhatItLooksUpIsLeftForApply(t *testing.T) {
	workspace(t, map[string]string{
		"f":                      "addons: [{name: a, chart: chart}]",
		"chart/templates/t.yaml": `{{ (lookup "v1" "Namespace" "" "kube-system").metadata.uid }}`,
	})
	code, _, stderr := run(t, "plan", "f")
	assert.Zero(t, code)
	assert.Contains(t, stderr, "it uses lookup, so it is left unchecked")
}

func TestTwoChartsMayShareACRD(t *testing.T) {
	for name, addons := range map[string]string{
		"side by side":                   "{name: a, chart: chart}, {name: b, chart: chart, post: queue.yaml}",
		"one after the other":            "{name: a, chart: chart}, {name: b, needs: a, chart: chart, post: queue.yaml}",
		"with a manifest":                "{name: a, pre: crd.yaml, chart: chart, post: queue.yaml}",
		"if one that differs is skipped": "{name: a, pre: other.yaml, chart: {path: chart, skipCRDs: [queues.example.org]}}",
	} {
		t.Run(name, func(t *testing.T) {
			workspace(t, map[string]string{
				"f":                 "addons: [" + addons + "]",
				"chart/crds/c.yaml": crd,
				"other.yaml":        strings.Replace(crd, "Cluster", "Namespaced", 1),
			})
			code, _, stderr := run(t, "plan", "f")
			assert.Zero(t, code)
			assert.Empty(t, stderr)
		})
	}
}

func TestOnlyNarrowsThePlanAndKeepsItsOrder(t *testing.T) {
	workspace(t, map[string]string{"f": "addons: [{name: c, needs: b}, {name: b, needs: a}, {name: a}, {name: other}]"})
	for flags, want := range map[string]string{
		"--only c":              "c[]",
		"--only c --only a":     "a[] c[a]",
		"--only c,other":        "other[] c[]",
		"--with-needs --only c": "a[] b[a] c[b]",
	} {
		_, text, stderr := run(t, append([]string{"plan", "f", "--output=json"}, strings.Fields(flags)...)...)
		var summary struct {
			Addons []struct {
				Name  string
				Needs []string
			}
		}
		require.NoError(t, json.Unmarshal([]byte(text), &summary), stderr)
		var got []string
		for _, addon := range summary.Addons {
			got = append(got, fmt.Sprintf("%s%v", addon.Name, addon.Needs))
		}
		assert.Equal(t, want, strings.Join(got, " "), flags)
	}
}

func TestAnUnquotedPasswordIsNotRepeated(t *testing.T) {
	for _, password := range []string{"*hunter", "{{hunter}}"} {
		workspace(t, map[string]string{
			"f":                      "addons: [{name: a, chart: {path: chart, values: {password: '" + password + "'}}}]",
			"chart/templates/t.yaml": "kind: Secret\nstringData:\n  password: {{ .Values.password }}",
		})
		code, _, stderr := run(t, "plan", "f")
		assert.Equal(t, 2, code)
		assert.Regexp(t, "t.yaml.*pass it through quote", stderr)
		assert.NotContains(t, stderr, "hunter")
	}
}

func TestOfARepeatedKeyTheLastCounts(t *testing.T) {
	const settings = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: first\n  name: last\n"
	workspace(t, map[string]string{
		"f":                      "addons: [{name: a, pre: map.yaml, chart: {path: chart, valuesFiles: values.yaml}}]",
		"map.yaml":               settings,
		"values.yaml":            "name: other\nname: last\n",
		"chart/templates/t.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.name }}",
		"joined":                 "addons: [{name: a, pre: joined.yaml}]",
		"joined.yaml":            settings + settings,
	})
	_, _, stderr := run(t, "plan", "f")
	assert.Contains(t, stderr, `map.yaml:4: the key "name" comes again in line 5`)
	assert.Contains(t, stderr, "ConfigMap default/last is owned twice")

	code, _, stderr := run(t, "plan", "joined")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "joined.yaml:7: this object has a second kind: put a line of ---")

	code, stderr = planWith(t, "{name: a, pre: late.yaml}", "", "kind: List\nitems:\n- {apiVersion: v1, kind: Secret, metadata: {name: a}, kind: Secret, metadata: {name: b}}")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "late.yaml:3: this object has a second kind")
}

func TestAChartMayHaveAnEarlierObjectOnlyIfItsLookupLeavesItOut(t *testing.T) {
	secret := object("v1", "Secret", "login", "")
	for template, want := range map[string]int{
		"{{ if not (lookup `v1` `Secret` `default` `login`) }}\n" + secret + "{{ end }}": 0,
		"{{ $old := lookup `v1` `Secret` `default` `login` }}\n" + secret:                2,
	} {
		code, stderr := planWith(t, "{name: a, pre: late.yaml}, {name: b, needs: a, chart: chart}", template, secret)
		assert.Equal(t, want, code, stderr)
	}
}
