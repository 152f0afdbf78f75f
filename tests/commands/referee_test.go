package commands

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

// mandate is what a process was asked for.
type mandate struct {
	// leaving lets it cordon and evict, and holds lets its cordon stay.
	leaving, holds bool
	// regardless says that the machine is going anyway, and forGood that an operator wants the Node deleted.
	regardless, forGood bool
}

// referee checks the safety rules of docs/architecture.md, by their numbers. It lets one write at a time
// through to the API server, and looks at the cluster before and after. It believes nothing that the program says.
type referee struct {
	*node
	runtime *lab.Runtime

	// patience is how long a process may take.
	patience time.Duration

	mutex sync.Mutex
	// foreign says that the present cordon is the administrator's.
	foreign bool
	// held says that a drain or a leave has written the Node since it was last schedulable.
	held bool
	// These say what became of `lock take`.
	mayKeepSlot, mustKeepSlot bool
	// owners are the Nodes under which the sandboxes were started.
	owners      map[string]types.UID
	wasShutDown bool
	hurried     bool
	breaches    []string
}

func (r *referee) breach(rule int, format string, args ...any) {
	r.breaches = append(r.breaches, fmt.Sprintf("rule %d: ", rule)+fmt.Sprintf(format, args...))
}

func (r *referee) occupants() []string {
	return slices.DeleteFunc(r.pods(), func(name string) bool { return strings.HasPrefix(name, "agent") })
}

// pass forwards a request that is no watch, and judges what it did. The caller holds the mutex.
func (r *referee) pass(request *http.Request, api http.Handler, asked mandate) *httptest.ResponseRecorder {
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	isNode, isPod := strings.Contains(request.URL.Path, "/nodes/"), strings.Contains(request.URL.Path, "/pods/")
	writes := request.Method != http.MethodGet && (isNode || isPod)
	var before *corev1.Node
	var occupants []string
	if writes && isNode {
		before, occupants = r.object(), r.occupants()
	}

	answer := httptest.NewRecorder()
	api.ServeHTTP(answer, request.WithContext(r.t.Context()))
	// A pod or an attachment that has gone earns a 403. Only advice rests on the list of Nodes.
	mayBeRefused := isPod || strings.Contains(request.URL.Path, "/volumeattachments/") || (request.URL.Path == "/api/v1/nodes" && request.URL.Query().Has("limit"))
	if answer.Code == http.StatusForbidden && !mayBeRefused {
		r.breach(9, "%s %s needs more than kubelet's credential", request.Method, request.URL.Path)
	}
	if !writes || request.URL.Query().Has("dryRun") || answer.Code >= http.StatusMultipleChoices {
		return answer
	}
	if isPod {
		r.judgePodRemoval(request, body, asked)
		return answer
	}
	after := r.object()
	r.held = after != nil && after.Spec.Unschedulable && (asked.holds || (r.held && before.Spec.Unschedulable))
	switch {
	case !asked.leaving && (after == nil || (after.Spec.Unschedulable && !before.Spec.Unschedulable)):
		r.breach(1, "the Node was cordoned or deleted, but nothing is leaving")
	case after == nil && !asked.regardless && !asked.forGood:
		r.breach(1, "the Node was deleted by a process that was not asked to")
	case r.foreign && ((after == nil && !asked.forGood) || (after != nil && !after.Spec.Unschedulable)):
		r.breach(3, "the administrator's cordon was lost")
	case after == nil && (len(occupants) > 0 || len(before.Status.VolumesInUse) > 0 || !before.Spec.Unschedulable):
		r.breach(4, "the Node was deleted with the pods %v and the volumes %v, or uncordoned", occupants, before.Status.VolumesInUse)
	}
	return answer
}

func (r *referee) judgePodRemoval(request *http.Request, body []byte, asked mandate) {
	name := path.Base(strings.TrimSuffix(strings.TrimSuffix(request.URL.Path, "/eviction"), "/status"))
	var options metav1.DeleteOptions
	_ = json.Unmarshal(body, &options)
	switch {
	case !asked.leaving || name == "agent":
		r.breach(1, "pod %s was removed", name)
	case request.Method != http.MethodDelete:
	case !asked.regardless || name != "urgent" || !r.hurried:
		r.breach(5, "pod %s was deleted past its budget while there was time", name)
	case options.GracePeriodSeconds != nil && *options.GracePeriodSeconds < urgentGrace:
		r.breach(5, "pod %s was deleted with a grace period of %d", name, *options.GracePeriodSeconds)
	}
}

// runSandbox starts a sandbox under the present Node.
func (r *referee) runSandbox(sandbox lab.Sandbox) {
	sandbox.HostNetwork = true
	r.runtime.RunPods(r.t, sandbox)
	r.owners[sandbox.Name] = r.object().UID
}

// judgeSandboxes compares what is left with what was started, and returns those of a Node that is gone.
func (r *referee) judgeSandboxes(shutdown bool) (orphans []string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.wasShutDown = r.wasShutDown || shutdown
	left, node := r.runtime.Sandboxes(r.t), r.object()
	if shutdown {
		left = r.runtime.SandboxesOnceStopped(r.t)
	}
	for name, owner := range r.owners {
		running, stopped := slices.Contains(left, name), slices.Contains(left, name+" (stopped)")
		orphaned := (node == nil || node.UID != owner) && name != "static"
		switch {
		case !orphaned && !running && (!stopped || !r.wasShutDown):
			r.breach(2, "sandbox %s was stopped or removed without proof", name)
		case shutdown && running:
			r.breach(6, "sandbox %s still runs at the end of the shutdown", name)
		case strings.HasPrefix(name, "graceful") && !running && !strings.Contains(r.runtime.Log(r.t), name+" finished"):
			r.breach(6, "the container of %s was killed unannounced", name)
		case orphaned && (running || stopped):
			orphans = append(orphans, name)
		}
	}
	return orphans
}

// await waits for a process to end or to get somewhere, and kills one that does neither.
func (r *referee) await(process *lab.Process, done func() bool) {
	for start := time.Now(); !done() && !process.Exited(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > r.patience {
			process.Kill()
			r.mutex.Lock()
			r.breach(7, "a process outlasted every deadline")
			r.mutex.Unlock()
		}
	}
}

// judgeDeparture waits for a process. If that exits with a code and has said a text, it is held to that claim.
func (r *referee) judgeDeparture(process *lab.Process, asked mandate, code int, claim string) (succeeded bool) {
	r.await(process, process.Exited)
	succeeded = process.Wait(r.t) == code && strings.Contains(process.Log(), claim)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if left := r.occupants(); succeeded && asked.leaving && len(left) > 0 {
		r.breach(8, "it reported success with the pods %v left", left)
	}
	return succeeded
}

func relay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}
