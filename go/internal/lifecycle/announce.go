package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// AnnouncementPrefix and a request's ID make the annotation by which a desk tells a node's daemon that it is about to
// use the fleet lock for that node. Its value is the time, by the API server's clock, at which the request is surely over.
const AnnouncementPrefix = "slipway/announced-"

// longestAnnouncement is the most that one counts for. A desk that takes longer finds its slot freed, and takes another.
const longestAnnouncement = 7 * 24 * time.Hour

// unannouncedWait is the time between looks at a desk's place in line, which does not say how long the desk will wait.
const unannouncedWait = 30 * time.Minute

// announce comes before a desk's first write to the lock, since no daemon pays the debts that a desk stores.
func (r *run) announce(ctx context.Context) error {
	return r.retry(ctx, r.left(), "announcing the reboot on the Node", func(ctx context.Context) error {
		node, err := kube.Node(ctx, r.Cluster)
		if errors.Is(err, kube.ErrNoNode) {
			return retry.Permanent(err)
		} else if err != nil {
			return err
		}
		if !r.stands() {
			return retry.Permanent(ErrCalledOff)
		}
		over := r.Cluster.ServerTime().Add(time.Duration(r.lease(r.left()+r.request.Timeout)) * time.Second)
		want := node.DeepCopy()
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, AnnouncementPrefix+r.id, over.UTC().Format(time.RFC3339))
		_, err = r.Cluster.UpdateNode(ctx, node, want)
		return err
	})
}

// retract tidies a Node that has no daemon, while its API server is still up. A daemon removes the announcement itself,
// and may not have seen it yet. Where the cordon is another request's, nothing else would tell it of our slot.
func (r *run) retract(ctx context.Context) error {
	err := r.retry(ctx, r.APIPatience, "removing the announcement from the Node", func(ctx context.Context) error {
		if node, err := kube.Node(ctx, r.Cluster); err == nil && member.StatusOf(node) != nil {
			r.note(r.Store.Pay([]string{r.id}, state.OwesAnnouncement))
			return nil
		} else if err != nil && !errors.Is(err, kube.ErrNoNode) {
			return err
		}
		return r.removeAnnouncements(ctx, []string{r.id})
	})
	if err != nil && ctx.Err() == nil { // It is still owed, and not worth the drain.
		slog.Warn("Going on without " + err.Error())
		return nil
	}
	return err
}

func (s *settlement) retract(ctx context.Context) error {
	view, _ := s.Store.View()
	debtors := view.Debtors(state.OwesAnnouncement)
	if len(debtors) == 0 {
		return nil
	}
	return kube.OnConflict(ctx, func() error { return s.removeAnnouncements(ctx, idsOf(debtors)) })
}

func (m *Machine) removeAnnouncements(ctx context.Context, ids []string) error {
	found, err := m.Cluster.Lookup(ctx, m.name())
	if found.Node != nil {
		err = m.stripAnnouncements(ctx, found.Node, ids)
	}
	if err == nil {
		m.note(m.Store.Pay(ids, state.OwesAnnouncement))
	}
	return err
}

func (m *Machine) stripAnnouncements(ctx context.Context, node *corev1.Node, ids []string) error {
	want := node.DeepCopy()
	for _, id := range ids {
		delete(want.Annotations, AnnouncementPrefix+id)
	}
	if len(want.Annotations) == len(node.Annotations) {
		return nil
	}
	_, err := m.Cluster.UpdateNode(ctx, node, want)
	return err
}

// TakeAnnouncements moves them from the Node into the state, where they outlast the Node and the boot.
func (m *Machine) TakeAnnouncements(ctx context.Context, node *corev1.Node) error {
	ids, err := m.storeAnnouncements(node)
	if err != nil || len(ids) == 0 {
		return err
	}
	return m.stripAnnouncements(ctx, node, ids)
}

func (m *Machine) storeAnnouncements(node *corev1.Node) (ids []string, err error) {
	announced := map[string]time.Time{}
	for key, value := range node.Annotations {
		id, is := strings.CutPrefix(key, AnnouncementPrefix)
		if !is {
			continue
		}
		now := m.Cluster.ServerTime()
		end, err := time.Parse(time.RFC3339, value)
		if err != nil {
			slog.Warn(fmt.Sprintf("Removing the Node's annotation %s, which holds no time", key))
		}
		announced[id] = now.Add(min(max(end.Sub(now), 0), longestAnnouncement)).UTC()
	}
	if len(announced) == 0 {
		return nil, nil
	}
	return slices.Collect(maps.Keys(announced)), m.Store.Announce(announced)
}

// RecoverAnnouncements stores one for each desk's request that the fleet lock has for this node, if there is none.
// An announcement goes with its Node, which may be deleted before the daemon has seen it.
func (m *Machine) RecoverAnnouncements(ctx context.Context) error {
	if m.LockGroup == "" {
		return nil
	}
	var record lock.Record
	err := kube.Confirm(ctx, m.Cluster, func() (err error) {
		record, err = lock.Read(ctx, m.Cluster)
		return err
	})
	if retry.IsPermanent(err) || apierrors.IsNotFound(err) { // Nothing could be given back to such a lock.
		return nil
	} else if err != nil {
		return lookingFailed(err)
	}
	view, _ := m.Store.View() // One that cannot be read has none.
	lost := map[string]time.Time{}
	add := func(id string, left time.Duration) {
		if _, known := view.Announced[id]; !known && id != "" {
			lost[id] = m.Cluster.ServerTime().Add(min(left, longestAnnouncement)).UTC()
		}
	}
	for _, waiter := range record.Queue {
		if waiter.Node == m.name() {
			add(waiter.Request, unannouncedWait)
		}
	}
	if holder := record.Holder(m.name()); holder != nil {
		for _, purpose := range holder.Purposes {
			if purpose.Seconds > 0 {
				add(purpose.Request, time.Duration(purpose.Seconds)*time.Second)
			}
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return m.Store.Announce(lost)
}

func lookingFailed(cause error) error {
	return fmt.Errorf("cannot yet look in the fleet lock for what another machine's command has left: %w", cause)
}

// EndAnnounced gives back what the desks' requests that are over may have left in the fleet lock. It returns how long
// it is until the next is over, or 0 if there is none.
func (m *Machine) EndAnnounced(ctx context.Context) (next time.Duration, err error) {
	view, _ := m.Store.View() // One that cannot be read has none.
	var over []string
	for id, end := range view.Announced {
		left := end.Sub(m.Cluster.ServerTime())
		if request := view.Requests[id]; view.Plan.ShuttingDown || (request != nil && !request.Over) {
			left = max(left, state.Lease)
		}
		if left <= 0 {
			over = append(over, id)
		} else if next == 0 || left < next {
			next = left
		}
	}
	if len(over) == 0 {
		return next, nil
	}
	// A desk that is alive after all goes back into the line, and may yet get a slot.
	again := map[string]time.Time{}
	err = kube.Confirm(ctx, m.Cluster, func() error {
		return m.changeLock(ctx, func(r *lock.Record) {
			view, _ := m.Store.View()
			r.End(m.name(), func(p lock.Purpose) bool {
				// That of an earlier boot is for `slipway lock return`, unless that has come and gone.
				return slices.Contains(over, p.Request) && (p.BootID == view.BootID || view.Lately().Returned)
			})
			isLeft := func(w lock.Waiter) bool { return w.Node == m.name() && slices.Contains(over, w.Request) }
			if i := slices.IndexFunc(r.Queue, isLeft); i >= 0 && !waitsInLine(view) {
				again[r.Queue[i].Request] = m.Cluster.ServerTime().Add(unannouncedWait).UTC()
				r.Queue = slices.DeleteFunc(r.Queue, isLeft)
			}
		})
	})
	if err != nil && !retry.IsPermanent(err) {
		return next, lookingFailed(err)
	}
	if len(again) > 0 {
		m.note(m.Store.Announce(again))
		over = slices.DeleteFunc(over, func(id string) bool { return !again[id].IsZero() })
		next = min(cmp.Or(next, unannouncedWait), unannouncedWait)
	}
	m.note(m.Store.ForgetAnnounced(over))
	return next, nil
}
