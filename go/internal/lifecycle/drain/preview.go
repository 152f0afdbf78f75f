package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// Outlook is what a drain would do with each pod, in their order, and what would go wrong.
type Outlook struct {
	Pods []Prospect `json:"pods"`
	// Warnings are about the node as a whole.
	Warnings []Warning `json:"warnings,omitempty"`
}

// Prospect is what a drain would do with one pod.
type Prospect struct {
	state.Pod
	// Details are what else happens to it, and Warnings what the operator may want to change.
	Details  []string  `json:"details,omitempty"`
	Warnings []Warning `json:"warnings,omitempty"`
	tier     Tier
}

func (p *Prospect) warn(remedy, format string, args ...any) {
	p.Warnings = append(p.Warnings, Warning{fmt.Sprintf(format, args...), remedy})
}

// Warning is a problem and its remedy. A pod's problem reads on from the pod's name.
type Warning struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// Setting is what a preview takes for granted.
type Setting struct {
	// Rules are those of a machine that will come back.
	Rules Rules
	Work  Work
	// Timeout is the time of a shutdown's drain, and Delay what load balancers would like of it.
	Timeout, Delay time.Duration
	// PowerOffLimit, if set, is the time that the hypervisor allows a power-off.
	PowerOffLimit time.Duration
}

// Preview works out the outlook of a drain, a reboot and a shutdown. It changes nothing.
func Preview(ctx context.Context, client kube.Cluster, setting Setting) (Outlook, error) {
	survey, err := Ask(ctx, client, setting.Rules.ForGood())
	if err != nil {
		return Outlook{}, err
	}
	v := preview{survey, setting, client, CompanyOf(ctx, client)}
	outlook := Outlook{Pods: []Prospect{}, Warnings: setting.warnings()}
	var evicts bool
	for i := range survey.Pods {
		pod := &survey.Pods[i]
		outlook.Pods = append(outlook.Pods, v.prospect(ctx, pod))
		evicts = evicts || (survey.goes(pod) && !finished(pod) && !setting.Rules.Describe(pod).InPlace)
	}
	slices.SortFunc(outlook.Pods, func(a, b Prospect) int { return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.Name, b.Name)) })
	if v.company == Alone && evicts {
		outlook.Warnings = append(outlook.Warnings, Warning{"no other node takes pods, so evicted ones have nowhere to go", InPlaceRemedy})
	}
	volumes, _ := LeftBehind(ctx, client, nil) // The pods' outlook holds without them.
	for _, volume := range volumes {
		outlook.Warnings = append(outlook.Warnings, Warning{"a drain would wait for " + volume.String() + ", which no pod here has", "if it stays so, " + VolumeRemedy})
	}
	return outlook, context.Cause(ctx)
}

func (s Setting) warnings() (warnings []Warning) {
	if drained, _ := ShareOut(s.PowerOffLimit); drained > 0 && drained < s.Timeout {
		warnings = append(warnings, Warning{
			fmt.Sprintf("the hypervisor allows a power-off only %s, so its drain gets %s instead of %s", s.PowerOffLimit, drained, s.Timeout),
			"run 'slipway drain' before you stop the machine from outside",
		})
	}
	if share := s.Timeout / DelayShare; s.Delay > share {
		warnings = append(warnings, Warning{
			fmt.Sprintf("a shutdown gives load balancers only %s of the delay of %s", share, s.Delay), "raise the drain's timeout",
		})
	}
	return warnings
}

type preview struct {
	*Survey
	Setting
	client  kube.Cluster
	company Company
}

func (v preview) prospect(ctx context.Context, pod *corev1.Pod) Prospect {
	p := Prospect{Pod: v.rules.Describe(pod), tier: v.rules.Tier(pod)}
	p.Blocker, p.InPlace = v.refusals[pod.UID].reason, v.Rules.Describe(pod).InPlace
	switch {
	case p.Stays != "":
	case !over(pod) && v.rules.isStuck(pod, v.time):
		v.tellStuck(&p, pod)
	case p.tier == Storage:
		v.tellStorage(&p)
	case usesStorage(pod):
		p.Details = append(p.Details, "its volumes are waited for until they are detached")
	}
	if p.InPlace {
		p.Details = append(p.Details, "a reboot stops it in place instead")
	}
	if p.Stays != "" || p.InPlace {
		p.Details = append(p.Details, stopDetails(pod)...)
	}
	if p.Blocker != "" && !p.InPlace {
		p.warn(v.remedy(ctx, pod)+"; a shutdown would delete the pod near the deadline", "would hold up a drain now: %s", p.Blocker)
	}
	if !finished(pod) && pod.DeletionTimestamp == nil {
		v.tellGrace(&p, graceOf(pod))
	}
	if why := v.Work.why(pod, v.time); why != "" {
		p.warn("let it finish, or reboot with --ignore-work", "postpones a reboot for up to %s, since %s", Days(v.Work.Limit), why)
	}
	if p.Stays != "" {
		p.tier = Storage + 1
	}
	return p
}

func (v preview) tellStuck(p *Prospect, pod *corev1.Pod) {
	p.Stays, p.Stuck = stuckReason(pod, v.rules), true
	if _, storage := v.Blockers(); len(storage) > 0 && usesStorage(pod) {
		p.warn("see the remedy for that pod", "is stuck terminating, which fails a drain, and its volume may keep pod %s from allowing a reboot", storage[0].Pod)
		return
	}
	p.warn(ErrStuck.Error(), "is stuck terminating, which fails a drain but holds up no reboot")
}

func (v preview) tellStorage(p *Prospect) {
	if user := v.stayingUser(v.rules); user != "" {
		if p.Stays = servesReason(user); p.Blocker == "" {
			p.warn("if it must move, delete it after the drain", "is still running after a drain, since %s", p.Stays)
		}
		return
	}
	p.Details = append(p.Details, afterVolumes)
	if user := v.stayingUser(v.Rules); user != "" && !p.InPlace {
		p.Details = append(p.Details, "a reboot leaves it, since "+servesReason(user))
	}
}

// tellGrace warns of a grace period that a shutdown may cut short.
func (v preview) tellGrace(p *Prospect, grace time.Duration) {
	const shorten = ", or shorten its terminationGracePeriodSeconds"
	whole, what, remedy := v.Timeout, "a shutdown", "raise the drain's timeout"
	if drained, _ := ShareOut(v.PowerOffLimit); drained > 0 && drained < whole {
		whole, what, remedy = drained, "a power-off", "run 'slipway drain' before you stop the machine from outside"
	}
	switch {
	case grace > whole:
		p.warn(remedy+shorten, "has a grace period of %s, but %s gives it at most %s", grace, what, whole)
	case grace > whole/2 && p.Stays == "" && !p.InPlace:
		p.warn(remedy+shorten, "has a grace period of %s, but if a budget or other pods hold it back, %s leaves it only %s", grace, what, whole/2)
	}
}

// stayingUser returns a pod with a volume that stays under some rules, if there is one.
func (v preview) stayingUser(rules Rules) string {
	for i := range v.Pods {
		if pod := &v.Pods[i]; (!v.goes(pod) || rules.Describe(pod).InPlace) && rules.Tier(pod) != Storage && usesStorage(pod) {
			return nameOf(pod)
		}
	}
	return ""
}

func (v preview) remedy(ctx context.Context, pod *corev1.Pod) string {
	remedy := "add a replica, or relax the budget, unless its operator moves it upon a cordon"
	switch refused := v.refusals[pod.UID]; {
	case strings.Contains(refused.reason, "more than one PodDisruptionBudget"):
		return "change the budgets' selectors, so that only one matches it"
	case refused.budget == "":
		remedy = "see to what refuses it, unless that moves the pod upon a real eviction"
	case v.rules.Tier(pod) == Storage && v.stayingUser(v.Rules) != "":
		return stayRemedy(v.stayingUser(v.Rules)) + "; else give its data another replica"
	case v.rules.Tier(pod) == Storage:
		remedy = "none, if its budget opens once the node's volumes are detached; else give its data another replica"
	}
	if advice := inPlaceAdvice(ctx, v.client, v.company, pod); advice != "" {
		remedy += "; " + advice
	}
	return remedy
}

// stopDetails tells of a pod that is stopped at the end of a shutdown.
func stopDetails(pod *corev1.Pod) (details []string) {
	hasHook := func(c corev1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PreStop != nil }
	if slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), hasHook) {
		details = append(details, "its preStop hooks run at the end of a shutdown")
	}
	if len(kube.Sidecars(pod)) > 0 {
		details = append(details, "its sidecars stop last")
	}
	return details
}
