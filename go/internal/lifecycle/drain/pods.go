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

// spareReplacements is how many more late pods than it first had here an owner may have evicted.
// One that exceeds this places its pods by name, and would replace them for ever.
const spareReplacements = 2

const placesByName = " keeps placing pods here in spite of the cordon"

// Reconsider returns the pods of a drain in which the Node was not cordoned throughout, for one that continues
// it. An owner's pods that kept coming back then show nothing about that owner.
func Reconsider(pods []state.Pod) []state.Pod {
	pods = slices.Clone(pods)
	for i := range pods {
		if strings.HasSuffix(pods[i].Stays, placesByName) {
			pods[i].Stays = ""
		}
	}
	return pods
}

// pod is a pod that the drain knows of.
type pod struct {
	state.Pod
	object *corev1.Pod
	tier   Tier
	// budget is the disruption budget that last refused its eviction.
	budget   string
	inFlight bool
	failures int
	pauses   wait.DelayFunc
	// retry is the uptime before which it is not asked for again.
	retry time.Duration
	// lastAsked lets the pods behind one budget take turns.
	lastAsked time.Duration
}

func (p *pod) grace() time.Duration {
	seconds := kube.GraceSeconds(p.object)
	if given := p.object.DeletionGracePeriodSeconds; given != nil && *given > 0 { // kubelet's last deletion sets 0.
		seconds = *given
	}
	return time.Duration(min(seconds, 1<<31)) * time.Second
}

// observe takes in an update of the pods. They are known by UID, so a replacement of the same name is another pod.
func (d *drain) observe(update kube.Update[*corev1.Pod]) {
	if d.err = update.Err; d.err != nil {
		return
	}
	present := map[types.UID]bool{}
	for _, object := range update.Objects {
		present[object.UID] = true
		p := d.pods[object.UID]
		if p == nil {
			p = d.admit(object)
		}
		p.object = object
		switch {
		case update.Deleted || over(object):
			d.settle(p)
		case object.DeletionTimestamp != nil && p.Evicted == 0 && !p.inFlight:
			p.Evicted = d.Clock()
		}
	}
	if update.All {
		d.listed = true
		for uid, p := range d.pods {
			if !present[uid] {
				d.settle(p)
			}
		}
	}
}

func (d *drain) admit(object *corev1.Pod) *pod {
	p := &pod{Pod: d.Rules.Describe(object), tier: d.Rules.Tier(object)}
	owner := metav1.GetControllerOfNoCopy(object)
	earlier, known := d.earlier[object.UID]
	switch {
	case known:
		p.Pod, p.Gone = earlier, 0
	case p.Stays != "":
	case !d.listed && len(d.earlier) == 0:
		if owner != nil {
			d.replacements[owner.UID]--
		}
	case toleratesCordon(object):
		p.Stays = "it arrived after the cordon, which it tolerates"
		slog.Warn(fmt.Sprintf("Pod %s stays: %s", p.Name, p.Stays), "pod", p.Name)
	case owner != nil:
		if d.replacements[owner.UID]++; d.replacements[owner.UID] > spareReplacements {
			p.Stays = owner.Kind + " " + owner.Name + placesByName
			slog.Warn(fmt.Sprintf("Pod %s stays: %s", p.Name, p.Stays), "pod", p.Name)
		}
	}
	d.pods[object.UID] = p
	if p.Stays == "" {
		d.pending = append(d.pending, p)
	}
	return p
}

func (d *drain) settle(p *pod) {
	if p.Gone == 0 {
		p.Gone = d.Clock()
		p.object = &corev1.Pod{} // Frees its memory.
		slog.Debug("Pod "+p.Name+" is gone", "pod", p.Name)
	}
}

// reason says why a pod is still here.
func (p *pod) reason() string {
	switch {
	case p.Evicted != 0 && len(p.object.Finalizers) > 0:
		return "terminating, with the finalizers " + strings.Join(p.object.Finalizers, ", ")
	case p.Evicted != 0:
		return fmt.Sprintf("terminating, with a grace period of %s", p.grace())
	case p.Blocker != "":
		return p.Blocker
	case p.Asked == 0 && p.tier == Critical:
		return "critical, so it goes after the other pods"
	case p.Asked == 0 && p.tier == Last:
		return "it goes last, after the other pods and their volumes"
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
			if earlier.Gone == 0 && d.listed {
				earlier.Gone = d.Clock()
				d.earlier[uid] = earlier
			}
			records = append(records, earlier)
		}
	}
	slices.SortFunc(records, func(a, b state.Pod) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	return records
}
