package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
)

const (
	etcdTimeout = 3 * time.Second
	// maxLag is how many entries a healthy member may be behind. One that has just returned cannot vote on new ones yet.
	maxLag = 5000
)

// Etcd is this machine's own member, and a client's credential.
type Etcd struct {
	Endpoint, CAFile, CertFile, KeyFile string
}

// Members asks our member who the others are, and each of those for its health.
func (e Etcd) Members(ctx context.Context) (Members, error) {
	client, err := e.connect(ctx)
	if err != nil {
		return Members{}, err
	}
	defer client.Close()
	limited, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	own, err := client.Status(limited, e.Endpoint)
	var all *clientv3.MemberListResponse
	if err == nil {
		all, err = client.MemberList(limited, clientv3.WithSerializable()) // That needs no quorum.
	}
	if err != nil {
		return Members{}, fmt.Errorf("%s: %w: check --etcd-endpoint and its certificates", e.Endpoint, err)
	}

	voters := slices.DeleteFunc(all.Members, func(m *etcdserverpb.Member) bool { return m.IsLearner })
	members, away := Members{Count: len(voters), Outside: true}, make([]string, len(voters))
	var asking errgroup.Group
	for i, voter := range voters {
		if voter.ID == own.Header.MemberId {
			members.Outside = false
			continue
		}
		asking.Go(func() error {
			trouble, err := troubleOf(ctx, client, voter, own.RaftIndex)
			if trouble != "" {
				away[i] = fmt.Sprintf("%s (%s)", cmp.Or(voter.Name, fmt.Sprintf("%x", voter.ID)), trouble)
			}
			return err
		})
	}
	err = asking.Wait()
	members.Away = slices.DeleteFunc(away, func(name string) bool { return name == "" })
	return members, err
}

func (e Etcd) connect(ctx context.Context) (client *clientv3.Client, err error) {
	config := clientv3.Config{Endpoints: []string{e.Endpoint}, Context: ctx, Logger: zap.NewNop()}
	if strings.HasPrefix(e.Endpoint, "https:") {
		files := transport.TLSInfo{TrustedCAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile}
		if config.TLS, err = files.ClientConfig(); err != nil {
			return nil, fmt.Errorf("%w: check --etcd-ca-file, --etcd-cert-file and --etcd-key-file", err)
		}
	}
	return clientv3.New(config)
}

// troubleOf says what is wrong with a member, if anything. It fails if the member's addresses lead to others, as
// loopback does.
func troubleOf(ctx context.Context, client *clientv3.Client, voter *etcdserverpb.Member, index uint64) (trouble string, err error) {
	trouble = "it has not started"
	for _, address := range voter.ClientURLs {
		limited, cancel := context.WithTimeout(ctx, etcdTimeout)
		status, askErr := client.Status(limited, address)
		cancel()
		switch {
		case askErr != nil:
			trouble = "no answer at " + address
		case status.Header.MemberId != voter.ID:
			err = errors.New("the member " + voter.Name + " advertises " + address + ", where another answers")
		case len(status.Errors) > 0:
			return status.Errors[0], nil
		case status.RaftIndex+maxLag < index:
			return "it is still catching up", nil
		default:
			return "", nil
		}
	}
	return trouble, err
}
