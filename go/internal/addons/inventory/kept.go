package inventory

import (
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/kube"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/write"
)

// precious are the kinds with which data would go. They are never deleted, nor is what owns them.
var precious = []schema.GroupKind{manifest.CRD, manifest.Namespace, manifest.Claim, manifest.Volume, {Kind: "Node"}}

// markKept says of each dropped object why it must stay, if it must.
func (in *Inventory) markKept(ctx context.Context, dropped []Dropped) error {
	if len(dropped) == 0 {
		return nil
	}
	var owners map[types.UID]manifest.Key
	var listed map[manifest.Key]manifest.Key
	err := cluster.Await(ctx, in.addon.Name, cluster.Task{Object: dropped[0].Key(), Goal: "to be checked for what needs it", Try: func(ctx context.Context) (err error) {
		if owners, err = in.preciousOwners(ctx); err == nil {
			listed, err = in.listedElsewhere(ctx)
		}
		return err
	}})
	unrendered := in.plan.UnrenderedBeside(in.addon)
	for i, object := range dropped {
		owned, isOwner := owners[object.GetUID()]
		inventory, isListed := listed[object.Key()]
		switch coauthor := write.Coauthor(object.Unstructured); {
		case object.IsFinalizing():
			dropped[i].Kept = fmt.Sprintf("its deletion waits for the finalizers %v", object.GetFinalizers())
		case object.GetAnnotations()[kube.ResourcePolicyAnno] == kube.KeepPolicy:
			dropped[i].Kept = "its resource-policy is keep"
		case slices.Contains(precious, object.Key().GroupKind):
			dropped[i].Kept = "data would go with it"
		case isOwner:
			dropped[i].Kept = fmt.Sprintf("%s would go with it", owned)
		case object.Key().GroupKind == manifest.ServiceAccount && object.GetName() == "default":
			dropped[i].Kept = "its pods' tokens would stop working"
		case object.Release == "" && coauthor != "":
			dropped[i].Kept = coauthor + " has written a part of it"
		case object.Release == "" && isListed:
			dropped[i].Kept = fmt.Sprintf("another add-on lists it, in %s", inventory)
		case unrendered != nil:
			dropped[i].Kept = fmt.Sprintf("the chart of %s may have it, and cannot be rendered yet", unrendered.Name)
		}
	}
	in.markUsed(dropped)
	return err
}

// markUsed keeps what the file's objects name, and then what the kept ones do.
func (in *Inventory) markUsed(dropped []Dropped) {
	users := in.plan.Users()
	for again := true; again; {
		again = false
		for i, object := range dropped {
			if object.Kept == "" {
				dropped[i].Kept = in.use(object, users)
			}
			if dropped[i].Kept == "" {
				continue
			}
			for _, used := range (&manifest.Object{Unstructured: object.Unstructured}).Uses(in.addon.Namespace) {
				if _, known := users[used]; !known {
					users[used], again = object.Key(), true
				}
			}
		}
	}
}

// use says who needs an object, or the Secret that would go with it.
func (in *Inventory) use(object Dropped, users map[manifest.Key]manifest.Key) string {
	if user, isUsed := users[object.Key()]; isUsed {
		return fmt.Sprintf("%s still names it", user)
	}
	for _, secret := range (&manifest.Object{Unstructured: object.Unstructured}).Produces() {
		if user, isUsed := users[secret]; isUsed && object.makesSecret() && !in.plan.Provides(secret) {
			return fmt.Sprintf("%s still names its %s", user, secret)
		}
	}
	return ""
}

// preciousOwners returns the objects whose deletion the garbage collector would carry on to a precious
// one, through any number of owners, each with such an object.
func (in *Inventory) preciousOwners(ctx context.Context) (map[types.UID]manifest.Key, error) {
	owners := map[types.UID]manifest.Key{}
	for _, kind := range precious {
		mapping, err := in.client.Mapping(kind.WithVersion("v1"))
		if err != nil {
			return nil, err
		}
		list, err := in.client.Metadata.Resource(mapping.Resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			key := manifest.Key{GroupKind: kind, Namespace: item.Namespace, Name: item.Name}
			if err := in.addOwners(ctx, owners, key, item.OwnerReferences); err != nil {
				return nil, err
			}
		}
	}
	return owners, nil
}

func (in *Inventory) addOwners(ctx context.Context, owners map[types.UID]manifest.Key, owned manifest.Key, references []metav1.OwnerReference) error {
	for _, reference := range references {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
		// A pod's own claim is ephemeral, and goes at every rollout.
		if _, seen := owners[reference.UID]; seen || kind == manifest.Pod {
			continue
		}
		owners[reference.UID] = owned
		owner, err := in.get(ctx, manifest.Key{GroupKind: kind, Namespace: owned.Namespace, Name: reference.Name})
		if owner != nil {
			err = in.addOwners(ctx, owners, owned, owner.GetOwnerReferences())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listedElsewhere returns the objects of the other inventories, which may be other files', each with its inventory.
func (in *Inventory) listedElsewhere(ctx context.Context) (map[manifest.Key]manifest.Key, error) {
	own := in.key()
	records, err := in.client.CoreV1().ConfigMaps(own.Namespace).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, err
	}
	listed := map[manifest.Key]manifest.Key{}
	for _, record := range records.Items {
		entries := map[manifest.Key]Source{}
		if record.Name == own.Name || decode(record.Data[dataKey], entries) != nil {
			continue
		}
		for key := range entries {
			listed[key] = manifest.Key{GroupKind: own.GroupKind, Namespace: own.Namespace, Name: record.Name}
		}
	}
	return listed, nil
}
