package drain

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// pod is a pod that the drain knows of.
type pod struct {
	state.Pod
	object *corev1.Pod
	owner  types.UID
	tier   Tier
	// held is why it is not asked for at present, if it is not.
	held string
	// serves is a pod that stays, and whose volume this one may serve.
	serves string
	// budget is the disruption budget that last refused its eviction.
	budget   string
	inFlight bool
	failures int
	pauses   wait.DelayFunc
	// retry is the uptime before which it is not asked for again.
	retry time.Duration
	// lastAsked lets the pods behind one budget take turns.
	lastAsked time.Duration
	// cleared says that a dry run of its eviction has passed.
	cleared bool
	// returns counts its predecessors in this drain, and vacated says that its own place is known to be free.
	returns int
	vacated bool
}

func (p *pod) grace() time.Duration { return graceOf(p.object) }

func graceOf(pod *corev1.Pod) time.Duration {
	seconds := kube.GraceSeconds(pod)
	if given := pod.DeletionGracePeriodSeconds; given != nil && *given > 0 { // kubelet's last deletion sets 0.
		seconds = *given
	}
	return time.Duration(min(seconds, 1<<31)) * time.Second
}

// overdue reports whether it has had its grace period.
func (p *pod) overdue(now time.Duration) bool {
	return p.Evicted != 0 && now > p.Evicted+p.grace()+stopMargin
}

// blocked reports whether its eviction has been refused, and not granted since.
func (p *pod) blocked() bool { return p.Evicted == 0 && p.Blocker != "" && !p.cleared }

func ownerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// observe takes in an update of the pods. They are known by UID, so a replacement of the same name is another pod.
func (d *drain) observe(update kube.Update[*corev1.Pod]) {
	if d.err = update.Err; d.err != nil {
		return
	}
	// Those that are going come first, since the new ones may replace them.
	present := map[types.UID]bool{}
	var arrived []*corev1.Pod
	for _, object := range update.Objects {
		if p := d.pods[object.UID]; p != nil {
			present[object.UID] = true
			d.update(p, object, update.Deleted)
		} else {
			arrived = append(arrived, object)
		}
	}
	if update.All {
		for uid, p := range d.pods {
			if !present[uid] {
				d.settle(p)
			}
		}
	}
	for _, object := range arrived {
		d.update(d.admit(object), object, update.Deleted)
	}
	if update.All && !d.listed() {
		d.listedAt = d.client.ServerTime().Truncate(time.Second)
	}
}

func (d *drain) listed() bool { return !d.listedAt.IsZero() }

func (d *drain) update(p *pod, object *corev1.Pod, deleted bool) {
	if p.object = object; deleted || over(object) {
		d.settle(p)
	} else if object.DeletionTimestamp != nil {
		if d.vacate(p); p.Evicted == 0 && !p.inFlight {
			p.Evicted = d.Clock()
		}
	}
}

func (d *drain) admit(object *corev1.Pod) *pod {
	p := &pod{Pod: d.Rules.Describe(object), object: object, owner: ownerOf(object), tier: d.Rules.Tier(object)}
	earlier, known := d.earlier[object.UID]
	p.Blocker, p.Forced, p.Asked, p.Evicted = earlier.Blocker, earlier.Forced, earlier.Asked, earlier.Evicted
	switch {
	case p.Stays != "":
	case known && earlier.Returns:
		p.Stays, p.Returns = earlier.Stays, true
	case d.listed():
		if why := d.whyItReturns(p); why != "" {
			p.Returns = true
			d.leave(p, why)
		}
	}
	d.pods[object.UID] = p
	if p.Stays == "" {
		d.pending = append(d.pending, p)
	}
	return p
}

// leave gives up on a pod that was to go.
func (d *drain) leave(p *pod, why string) {
	p.Stays = why
	slog.Warn(fmt.Sprintf("Pod %s stays: %s", p.Name, why), "pod", p.Name)
}

func (d *drain) settle(p *pod) {
	if p.Gone != 0 {
		return
	}
	d.vacate(p)
	if p.Gone = d.Clock(); p.Stuck {
		p.Stays, p.Stuck = "", false
	}
	p.object = &corev1.Pod{} // Frees its memory.
	slog.Debug("Pod "+p.Name+" is gone", "pod", p.Name)
}

// prune leaves as pending only the pods that are still to be waited for.
func (d *drain) prune() {
	serverTime := d.client.ServerTime()
	for _, p := range d.pending {
		// A watch that is down would not show that it has gone.
		if p.Gone == 0 && d.err == nil && d.Rules.isStuck(p.object, serverTime) {
			p.Stuck = true
			d.leave(p, stuckReason(p.object, d.Rules))
		}
	}
	d.pending = slices.DeleteFunc(d.pending, func(p *pod) bool { return p.Gone != 0 || p.Stays != "" })
}

func stuckReason(pod *corev1.Pod, rules Rules) string {
	reason := fmt.Sprintf("it is stuck terminating, more than %s after its grace period", rules.StuckAfter)
	if len(pod.Finalizers) > 0 {
		reason += ", with the finalizers " + strings.Join(pod.Finalizers, ", ")
	}
	return reason
}

// reason says why a pod is still here.
func (p *pod) reason() string {
	switch {
	case p.Evicted != 0 && len(p.object.Finalizers) > 0:
		return "terminating, with the finalizers " + strings.Join(p.object.Finalizers, ", ")
	case p.Evicted != 0:
		return fmt.Sprintf("terminating, with a grace period of %s", p.grace())
	case p.held != "":
		return p.held
	case p.blocked() && p.serves != "":
		return p.Blocker + "; " + stayRemedy(p.serves)
	case p.blocked():
		return p.Blocker
	}
	return "its eviction is being requested"
}

// records returns every pod that this drain or an earlier part of it has seen, by name.
func (d *drain) records() []state.Pod {
	var records []state.Pod
	for _, p := range d.pods {
		records = append(records, p.Pod)
	}
	for uid, earlier := range d.earlier {
		if d.pods[uid] == nil {
			if earlier.Gone == 0 && d.listed() {
				earlier.Gone = d.Clock()
				d.earlier[uid] = earlier
			}
			records = append(records, earlier)
		}
	}
	slices.SortFunc(records, func(a, b state.Pod) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	return records
}
