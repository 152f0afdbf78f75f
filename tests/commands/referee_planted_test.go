package commands

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

func (r *referee) judgeRestAtOnce() {
	r.patience = 0
	r.judgeRest(func() {})
}

func TestTheRefereeCatchesAPlantedBreachOfEachRule(t *testing.T) {
	t.Parallel()
	runtime := lab.StartContainerd(t)
	crictl := func(t *testing.T, args ...string) {
		lab.MustRun(t, "crictl", append([]string{"--runtime-endpoint=unix://" + runtime.Socket, "--timeout=1m"}, args...)...)
	}
	var asked mandate
	for _, c := range []struct {
		rule  int
		plant func(*referee, func(args string))
	}{
		{1, func(r *referee, kubectl func(string)) { asked.leaving = false; kubectl("cordon " + r.name) }},
		{2, func(r *referee, _ func(string)) {
			r.runSandbox(lab.Sandbox{Name: "old"})
			crictl(t, "rmp", "--all", "--force")
			r.judgeSandboxes(false)
		}},
		{3, func(r *referee, kubectl func(string)) {
			r.setCordon(true)
			r.foreign = true
			kubectl("uncordon " + r.name)
		}},
		{4, func(r *referee, kubectl func(string)) {
			r.setCordon(true)
			kubectl("delete --wait=false node " + r.name)
		}},
		{5, func(r *referee, kubectl func(string)) { kubectl("delete --wait=false pod web") }},
		{6, func(r *referee, _ func(string)) {
			r.runSandbox(lab.Sandbox{Name: "graceful", Grace: 30})
			r.delete()
			crictl(t, "rmp", "--all", "--force")
			r.judgeSandboxes(true)
		}},
		{7, func(r *referee, _ func(string)) {
			r.patience = time.Second
			r.judgeDeparture(lab.Start(t, exec.Command("sleep", "infinity")), asked, 0, "")
		}},
		{8, func(r *referee, _ func(string)) { r.judgeDeparture(r.start("drain", "--dry-run"), asked, 0, "") }},
		{9, func(r *referee, kubectl func(string)) { kubectl("get daemonsets") }},
		{10, func(r *referee, kubectl func(string)) {
			kubectl("cordon " + r.name)
			r.judgeRestAtOnce()
		}},
		{10, func(r *referee, _ func(string)) {
			r.expect(0, "lock take")
			r.judgeRestAtOnce()
		}},
		{10, func(r *referee, _ func(string)) {
			r.mayKeepSlot, r.mustKeepSlot = true, true
			r.judgeRestAtOnce()
		}},
		{10, func(r *referee, _ func(string)) {
			r.editLock(func(data map[string]string) { data["lock"] = `{"queue": [{"node": "` + r.name + `"}]}` })
			r.judgeRestAtOnce()
		}},
		{10, func(r *referee, _ func(string)) {
			lab.WriteFile(t, r.statePath(), []byte(`{"requests": {"a": {"kind": "reboot", "owes": ["cordon"]}}}`))
			r.judgeRestAtOnce()
		}},
	} {
		r := &referee{node: makeNode(t), runtime: runtime, patience: time.Minute, owners: map[string]types.UID{}}
		asked = mandate{leaving: true, forGood: c.rule == 4}
		r.makeLock()
		r.pod("web")
		r.interpose(func(w http.ResponseWriter, request *http.Request, api http.Handler) {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			relay(w, r.pass(request, api, asked))
		})
		c.plant(r, func(args string) {
			lab.Run(t, "kubectl", append([]string{"--kubeconfig", r.kubeconfig, "--cache-dir=", "--namespace", r.name}, strings.Fields(args)...)...)
		})
		if assert.Len(t, r.breaches, 1, "rule %d", c.rule) {
			assert.Contains(t, r.breaches[0], fmt.Sprintf("rule %d:", c.rule))
		}
	}
}
