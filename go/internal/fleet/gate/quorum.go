package gate

import (
	"context"
	"errors"
	"fmt"

	"slipway/internal/fleet/member"
)

// Members are etcd's voting members.
type Members struct {
	// Count includes this node's, unless Outside says that it has no vote.
	Count   int
	Outside bool
	// Away are the others that are not healthy.
	Away []string
}

// remaining returns how many would be left to vote without this node.
func (m Members) remaining() int {
	if m.Outside {
		return m.Count - len(m.Away)
	}
	return m.Count - len(m.Away) - 1
}

func (m Members) majority() int { return m.Count/2 + 1 }

// Needs reports whether a quorum that could be kept depends on this node, because another member is away.
func (m Members) Needs() bool { return !m.Outside && len(m.Away) > 0 && m.remaining() < m.majority() }

// Quorum holds a control plane without which etcd would lose its majority. One or two members have none to spare, so
// there it holds only while the other is away.
type Quorum struct {
	// Ask, if set, asks etcd. Otherwise, or if that fails, Ready control planes are counted.
	Ask func(context.Context) (Members, error)
	// ForGood says that the member will not come back.
	ForGood bool
}

// Name implements Gate.
func (Quorum) Name() string { return "quorum" }

// Check implements Gate.
func (q Quorum) Check(ctx context.Context, fleet *Fleet) error {
	members, asked := q.ask(ctx, fleet)
	what := "etcd members"
	if !asked {
		others, err := fleet.Others(ctx)
		if err != nil {
			return err
		}
		members, what = count(fleet.Self, others), "control planes"
	}
	switch {
	case members.Outside || members.remaining() >= members.majority():
		return nil
	case members.Needs():
		return fmt.Errorf("etcd would have no quorum: it needs %d of %d %s, and %d would be left without %s: "+
			"bring that back, or run 'etcdctl member remove' for it and only then delete its Node",
			members.majority(), members.Count, what, members.remaining(), member.List(members.Away))
	case q.ForGood && members.Count == 1:
		fleet.Warn("No other control plane is known, so the cluster ends once this one's etcd stops")
	case q.ForGood && members.Count == 2 && asked:
		return errors.New("etcd's other member would have no quorum: run 'etcdctl member remove' for this one first")
	case q.ForGood && members.Count == 2:
		fleet.Warn("The other control plane has no quorum once this one's etcd stops, unless you have run 'etcdctl member remove'")
	}
	fleet.Indispensable = true
	return nil
}

func (q Quorum) ask(ctx context.Context, fleet *Fleet) (Members, bool) {
	if q.Ask == nil {
		return Members{}, false
	}
	members, err := q.Ask(ctx)
	if err != nil && ctx.Err() == nil {
		fleet.Warn("Counting Ready control planes, since etcd cannot be asked: " + err.Error())
	}
	return members, err == nil
}

// count takes each control plane for a member, unless labels say which of them run etcd.
func count(self member.Member, others []member.Member) Members {
	members := Members{Count: 1}
	voters := member.Select(others, member.Member.RunsEtcd)
	if len(voters) == 0 && !self.RunsEtcd() {
		voters = member.Select(others, member.Member.IsControlPlane)
	} else if !self.RunsEtcd() {
		members = Members{Outside: true}
	}
	members.Count += len(voters)
	members.Away = member.Names(member.Select(voters, func(m member.Member) bool { return !m.IsReady() || m.IsGoing() }))
	return members
}
