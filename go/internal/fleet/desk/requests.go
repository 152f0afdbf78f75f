package desk

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
)

const (
	// answerPatience is how long a node that is Ready gets to answer a request.
	answerPatience = 30 * time.Second
	// writePatience is how long a write is repeated through an outage.
	writePatience  = 30 * time.Second
	parallelWrites = 32
)

// edit changes some Nodes at once. One that does not exist is left out. change may be called again, and in parallel.
func edit(ctx context.Context, cluster Cluster, names []string, change func(*corev1.Node)) error {
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for _, name := range names {
		writes.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, writePatience)
			defer cancel()
			err := retry.Do(ctx, retry.Backoff(10*time.Millisecond, time.Second), func(ctx context.Context) error {
				return kube.Confirm(ctx, cluster, func() error {
					found, err := cluster.Lookup(ctx, name)
					if found.Node == nil {
						return err
					}
					want := found.Node.DeepCopy()
					change(want)
					_, err = cluster.UpdateNode(ctx, found.Node, want)
					return err
				})
			})
			if err != nil {
				return fmt.Errorf("cannot change Node %s: %w", name, err)
			}
			return nil
		})
	}
	return writes.Wait()
}

// NewID returns the name of a request or a roll.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// ask leaves a request on some Nodes, each for the boot in which we last saw it, and returns its ID.
func (d *Desk) ask(ctx context.Context, members []member.Member, word member.Word) (id string, err error) {
	id = NewID()
	boots := map[string]string{}
	for _, m := range members {
		boots[m.Name] = m.Status.BootID
	}
	return id, edit(ctx, d.cluster, member.Names(members), func(node *corev1.Node) {
		if status := member.StatusOf(node); status != nil && status.Answer.ID == id { // Our last try did land.
			return
		}
		request := member.Request{ID: id, Word: word, BootID: boots[node.Name], Sent: d.cluster.ServerTime().UTC().Truncate(time.Second)}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, member.RequestAnnotation, request.Encode())
	})
}

// resend gives a request that is still on its Node the present time.
func (d *Desk) resend(ctx context.Context, name, id string) error {
	return edit(ctx, d.cluster, []string{name}, func(node *corev1.Node) {
		if request, _ := member.RequestOf(node); request != nil && request.ID == id {
			request.Sent = d.cluster.ServerTime().UTC().Truncate(time.Second)
			node.Annotations[member.RequestAnnotation] = request.Encode()
		}
	})
}

// AcceptRollbacks tells the nodes that were rolled back that the system which they run is the one that is meant.
func (d *Desk) AcceptRollbacks(ctx context.Context) error {
	_, err := d.askAll(ctx, member.Select(d.Select(labels.Everything()), func(m member.Member) bool {
		return m.IsReady() && m.IsCurrent() && m.Status.RolledBack != ""
	}), member.Reverted)
	return err
}

// askAll is ask, and waits for every answer. It fails if one is missing, or is a refusal.
func (d *Desk) askAll(ctx context.Context, members []member.Member, word member.Word) (id string, err error) {
	if id, err = d.ask(ctx, members, word); err != nil {
		return id, err
	}
	var silent []string
	var refusals error
	d.until(ctx, answerPatience, func() bool {
		silent, refusals = nil, nil
		for _, m := range members {
			if status := d.Members[m.Name].Status; status == nil || status.Answer.ID != id {
				silent = append(silent, m.Name)
			} else if status.Answer.Error != "" {
				refusals = errors.Join(refusals, fmt.Errorf("the Node %s refuses: %s", m.Name, status.Answer.Error))
			}
		}
		return len(silent) == 0
	})
	if len(silent) > 0 && ctx.Err() == nil {
		return id, errors.Join(refusals, errSilent(silent...))
	}
	return id, errors.Join(refusals, context.Cause(ctx))
}

func errSilent(names ...string) error {
	return fmt.Errorf("the daemon of %s does not answer: see 'systemctl status scuttle' there", member.List(names))
}

// withdraw removes the requests of some Nodes that match. It also works once the context has ended.
func (d *Desk) withdraw(ctx context.Context, names []string, match func(member.Request) bool) error {
	return edit(context.WithoutCancel(ctx), d.cluster, names, func(node *corev1.Node) {
		if request, _ := member.RequestOf(node); request != nil && match(*request) {
			delete(node.Annotations, member.RequestAnnotation)
		}
	})
}
