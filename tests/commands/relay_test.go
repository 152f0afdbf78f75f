package commands

import (
	"cmp"
	"net"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// tcpRelay carries connections to the API server, as a load balancer or a NAT does.
type tcpRelay struct {
	URL string
	// era counts the times that it has forgotten its connections.
	era atomic.Int64
}

// forget has the open connections lose all that is sent on them, without being closed. New ones work.
func (r *tcpRelay) forget() { r.era.Add(1) }

// behindRelay puts a relay in front of the node's proxy, or else of the API server.
func (n *node) behindRelay() *tcpRelay {
	n.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = listener.Close() })
	r := &tcpRelay{URL: "https://" + listener.Addr().String()}
	target := strings.TrimPrefix(cmp.Or(n.proxy, n.Server), "https://")
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.carry(client, target)
		}
	}()
	n.kubeconfig = lab.WriteKubeconfig(n.t, r.URL, n.CA.Cert, n.credential)
	return r
}

func (r *tcpRelay) carry(client net.Conn, target string) {
	era := r.era.Load()
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	pump := func(to, from net.Conn) {
		buffer := make([]byte, 32<<10)
		for size, err := from.Read(buffer); err == nil; size, err = from.Read(buffer) {
			if r.era.Load() == era {
				_, _ = to.Write(buffer[:size])
			}
		}
	}
	go func() {
		if pump(client, server); r.era.Load() == era {
			_ = client.Close()
		}
	}()
	pump(server, client)
}
