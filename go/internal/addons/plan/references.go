package plan

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"slipway/internal/addons/manifest"
	"slipway/internal/addons/source"
)

// need is a step's wait for an object.
type need struct {
	manifest.Reference
	user     *Placed // With the last step that may bring the object.
	at       source.Position
	who      string // What waits, up to the verb.
	indirect bool
}

// needChecker finds the steps of one add-on that would wait for an object that only a later step provides.
type needChecker struct {
	*Plan
	addon     *Addon
	providers map[manifest.Key]*Placed // Of what is not in the plan under its own name.
	ownNames  map[string]bool
	reported  map[manifest.Key]bool
	problems  []error
}

func (p *Plan) checkReferences() error {
	providers := map[manifest.Key]*Placed{}
	for object := range p.all {
		for _, key := range object.Produces() {
			providers[key] = object
		}
		// Without its CRD in the plan, a ClusterIssuer has been given a namespace.
		if key := object.Key(); manifest.IsCustom(object.Unstructured) && key.Namespace != "" {
			key.Namespace = ""
			providers[key] = object
		}
		if object.IsDefaultClass() {
			defaultClass := manifest.Key{GroupKind: manifest.StorageClass}
			providers[defaultClass] = cmp.Or(providers[defaultClass], object)
		}
	}
	var problems []error
	for _, addon := range p.Addons {
		c := &needChecker{Plan: p, addon: addon, providers: providers, ownNames: addon.ownNames(), reported: map[manifest.Key]bool{}}
		for step, objects := range addon.Steps {
			for _, object := range objects {
				c.checkObject(&Placed{Object: object, Addon: addon, Step: Step(step)})
			}
		}
		c.checkValues()
		problems = append(problems, c.problems...)
	}
	return errors.Join(problems...)
}

func (c *needChecker) checkObject(object *Placed) {
	by := func(step Step) *Placed { return &Placed{Object: object.Object, Addon: c.addon, Step: step} }
	n := need{user: object, at: object.At, who: fmt.Sprintf("%s, in %s,", object.Key(), object.step())}
	isCustom := manifest.IsCustom(object.Unstructured)
	if isCustom && object.Step == Pre {
		n.user = by(PostHooks) // It is not awaited before the chart, whose pods may wait for it.
	}
	for _, n.Reference = range object.References(c.addon.Namespace) {
		c.check(n, nil)
	}
	if isCustom && !object.Step.InChart() {
		n.user = by(Post)
	}
	// A custom resource is awaited for its own sake. A claim is only through the pod that mounts it.
	if isCustom && !c.addon.DoesNotNeed(object.GetKind(), object.GetName()) {
		for _, n.Reference = range object.Requires() {
			n.indirect = true
			c.check(n, []*Placed{object})
		}
	}
	for _, service := range manifest.Backends(object.Unstructured) {
		c.check(need{Reference: manifest.Reference{Key: service, Certainty: manifest.Certain, Path: "service"}, user: by(Post), at: n.at, who: n.who}, nil)
		for _, certificate := range object.InjectedCA() {
			c.check(need{Reference: certificate, user: by(Post), at: n.at, who: n.who, indirect: true}, nil)
		}
	}
}

func (c *needChecker) checkValues() {
	for _, reference := range manifest.ValueReferences(c.addon.values, c.addon.Namespace) {
		if c.provider(reference.Key) != nil && !c.isOnlyReadLater(reference.Name) {
			reference.Path = "the value " + reference.Path
			c.check(need{Reference: reference, user: &Placed{Addon: c.addon, Step: Templates}, at: c.addon.Chart.Path.Position, who: "the chart of " + c.addon.Name}, nil)
		}
	}
}

// isOnlyReadLater reports whether the chart puts a value only into objects such as an Ingress.
func (c *needChecker) isOnlyReadLater(name string) bool {
	users := slices.DeleteFunc(slices.Concat(c.addon.Steps[CRDs:Post]...), func(object *manifest.Object) bool { return !object.Mentions(name) })
	return len(users) > 0 && !slices.ContainsFunc(users, func(object *manifest.Object) bool { return !object.ReadsLater() })
}

func (c *needChecker) provider(key manifest.Key) *Placed {
	return cmp.Or(c.objects[key], c.providers[key])
}

// check follows a need through the objects that are in time, to the first that is not.
func (c *needChecker) check(n need, through []*Placed) {
	provider := c.provider(n.Key)
	if provider == nil {
		return
	}
	n.Name = cmp.Or(n.Name, provider.GetName())
	if c.addon.DoesNotNeed(n.Kind, n.Name) || n.Certainty == manifest.Possible && c.ownNames[n.Name] || c.hasStaticVolume(n) {
		return
	}
	if !provider.By(c.addon, n.user.Step) {
		c.report(n, provider)
		return
	}
	if n.Certainty != manifest.Certain || slices.ContainsFunc(through, func(seen *Placed) bool { return seen.Object == provider.Object }) {
		return
	}
	further := n
	further.indirect = true
	further.who = fmt.Sprintf("%s needs %s, which", n.who, n.Key)
	if provider.Key().GroupKind != n.GroupKind {
		further.who = fmt.Sprintf("%s needs %s from %s, which", n.who, n.Key, provider.Key())
		c.checkController(further, provider)
	}
	for _, further.Reference = range provider.Requires() {
		c.check(further, append(through, provider))
	}
}

// hasStaticVolume reports whether a claim can bind without its StorageClass.
func (c *needChecker) hasStaticVolume(n need) bool {
	if n.GroupKind == manifest.StorageClass {
		for object := range c.all {
			if object.Key().GroupKind == manifest.Volume && manifest.Text(object.Object.Object, "spec", "storageClassName") == n.Name && object.By(c.addon, n.user.Step) {
				return true
			}
		}
	}
	return false
}

// checkController finds a Secret whose maker, such as cert-manager, comes later than its CRD.
func (c *needChecker) checkController(n need, producer *Placed) {
	controllers := c.controllers(c.definitions[producer.Key().GroupKind].Resource())
	if len(controllers) > 0 && !slices.ContainsFunc(controllers, func(role *Placed) bool { return role.Addon == c.addon || role.By(c.addon, n.user.Step) }) {
		n.Reference = manifest.Reference{Key: controllers[0].Key(), Certainty: manifest.Likely, Path: "of its controller"}
		if !c.addon.DoesNotNeed(n.Kind, n.Name) {
			c.report(n, controllers[0])
		}
	}
}

// refusedInARace are the kinds that a step may not take from an add-on that runs beside it. A pod waits
// for any other until that add-on has brought it, which gets only a warning.
var refusedInARace = []string{"ConfigMap", "PersistentVolumeClaim", "PriorityClass", "Secret", "Service", "ServiceAccount"}

func (c *needChecker) report(n need, provider *Placed) {
	doubt := ""
	if n.Certainty != manifest.Certain {
		if provider.Addon == c.addon && provider.Step.InChart() && n.user.Step.InChart() {
			return
		}
		doubt = fmt.Sprintf("; if it is not needed that early, add %s/%s to notNeeded", n.Kind, n.Name)
	}
	if c.reported[n.Key] {
		return
	}
	c.reported[n.Key] = true
	problem := n.at.Errorf("%s needs %s (%s), but %s%s", n.who, n.Key, n.Path, tooLate(provider, n.user, "it"), doubt)
	isRace := provider.Addon != c.addon && !provider.Addon.ancestors[c.addon]
	if isRace && (n.indirect || !slices.Contains(refusedInARace, n.Kind)) {
		slog.Warn(problem.Error())
	} else {
		c.problems = append(c.problems, problem)
	}
}

// ownNames returns the words that an add-on has other reasons to use than to name a ConfigMap or Secret.
func (a *Addon) ownNames() map[string]bool {
	names := map[string]bool{a.Name: true, a.Namespace: true}
	if a.Release != nil {
		names[a.Release.Name], names[a.Release.Release] = true, true
	}
	for _, object := range slices.Concat(a.Steps[:]...) {
		if kind := object.Key().GroupKind; kind != manifest.ConfigMap && kind != manifest.Secret {
			names[object.GetName()] = true
		}
	}
	return names
}

// tooLate says when the provider is applied, and how to have it in time for the user.
func tooLate(provider, user *Placed, it string) string {
	from := fmt.Sprintf("%s comes with %s (%s)", it, provider.step(), provider.At)
	switch {
	case provider.Addon != user.Addon && provider.Addon.ancestors[user.Addon]:
		return fmt.Sprintf("%s, and %s waits for %s: move %s to the pre of %[3]s, or to an add-on that %[3]s needs",
			from, provider.Addon.Name, user.Addon.Name, it)
	case provider.Addon != user.Addon:
		return fmt.Sprintf("%s, for which %s does not wait: add %s to the needs of %[2]s", from, user.Addon.Name, provider.Addon.Name)
	case provider.Step == Post:
		return fmt.Sprintf("%s, which are applied later: move %s from post to pre", from, it)
	case user.Step == Pre:
		return fmt.Sprintf("%s, which is applied later: move the %s from pre to post", from, user.GetKind())
	default:
		return fmt.Sprintf("%s, which Helm applies later: take %s out of the chart, and put it in pre", from, it)
	}
}
