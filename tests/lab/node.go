package lab

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

// Patience is how long a scenario waits for a slow, emulated machine before it calls it stuck.
const Patience = 8 * time.Minute

// Node is the machine under test, reached over SSH: the lab's guest, or the worker of a NixOS VM test.
type Node struct {
	Name    string
	address string
	key     ssh.Signer
	client  *ssh.Client
	off     <-chan struct{}
	powerOn func()
	// generation is the host whose files the node has now.
	generation string
}

// Try runs a shell command on the node, and returns its standard output.
func (n *Node) Try(command string) (string, error) { return n.run(command, nil, Patience) }

func (n *Node) run(command string, input []byte, limit time.Duration) (string, error) {
	session, err := n.session()
	if err != nil {
		return "", err
	}
	defer session.Close()
	client := n.client
	defer time.AfterFunc(limit, func() { _ = client.Close() }).Stop()
	var stdout, stderr bytes.Buffer
	session.Stdin, session.Stdout, session.Stderr = bytes.NewReader(input), &stdout, &stderr
	if err := session.Run(command); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w: %s%s", command, err, lastLines(stdout.String(), 20), stderr.String())
	}
	return stdout.String(), nil
}

// session reuses the connection while it lives. A reboot kills it without a word.
func (n *Node) session() (*ssh.Session, error) {
	if client := n.client; client != nil {
		giveUp := time.AfterFunc(5*time.Second, func() { _ = client.Close() })
		session, err := client.NewSession()
		if giveUp.Stop() && err == nil {
			return session, nil
		}
		_ = client.Close()
		n.client = nil
	}
	conn, err := net.DialTimeout("tcp", n.address+":22", 10*time.Second)
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(30*time.Second, func() { _ = conn.Close() }).Stop()
	server, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(n.key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return nil, err
	}
	n.client = ssh.NewClient(server, channels, requests)
	return n.client.NewSession()
}

// Run runs a shell command that must succeed, and returns its trimmed standard output.
func (n *Node) Run(t testing.TB, command string) string {
	t.Helper()
	out, err := n.Try(command)
	require.NoError(t, err)
	return strings.TrimSpace(out)
}

// Until repeats a shell command until it succeeds, and returns its trimmed standard output.
func (n *Node) Until(t testing.TB, command string) string {
	t.Helper()
	var out string
	Eventually(t, Patience, command, func() bool {
		require.False(t, n.IsOff(), "the guest is off")
		var err error
		if out, err = n.run(command, nil, 30*time.Second); err != nil {
			time.Sleep(2 * time.Second) // Polling takes CPU time from the machine that we wait for.
		}
		return err == nil
	})
	return strings.TrimSpace(out)
}

// Install puts files on the running node.
func (n *Node) Install(t testing.TB, files Files) {
	t.Helper()
	_, err := n.run("tar -xf - -C / --keep-directory-symlink", files.Tar(t), Patience)
	require.NoError(t, err)
}

// BootID waits until the node answers, and returns the identifier of its current boot.
func (n *Node) BootID(t testing.TB) string {
	t.Helper()
	return n.Until(t, "cat /proc/sys/kernel/random/boot_id")
}

// WaitForBootAfter waits until the node answers from another boot than the given one.
func (n *Node) WaitForBootAfter(t testing.TB, bootID string) {
	t.Helper()
	n.Until(t, "grep -v "+bootID+" /proc/sys/kernel/random/boot_id")
}

// Begun is what the journal has just before the command of Begin runs.
const Begun = "lab: going down"

// Begin starts a command that takes the machine down, and so may never answer.
func (n *Node) Begin(t testing.TB, command string) {
	t.Helper()
	n.Run(t, "logger -t lab going down && setsid -f sh -c 'sleep 1; "+command+"' </dev/null >/dev/null 2>&1")
}

// Reboot runs a command that reboots the node, and waits until it is back.
func (n *Node) Reboot(t testing.TB, command string) {
	t.Helper()
	before := n.BootID(t)
	n.Begin(t, command)
	n.WaitForBootAfter(t, before)
}

// WaitForPowerOff waits until the lab's guest has switched itself off.
func (n *Node) WaitForPowerOff(t testing.TB) {
	t.Helper()
	select {
	case <-n.off:
	case <-time.After(Patience):
		t.Fatal("the guest did not power off")
	}
}

// IsOff reports whether the lab's guest has stopped, and is not rebooting.
func (n *Node) IsOff() bool {
	select {
	case <-n.off:
		return true
	default:
		return false
	}
}

// PowerOn boots the lab's guest again after a power-off, and waits until it answers.
func (n *Node) PowerOn(t testing.TB) {
	t.Helper()
	n.powerOn()
	n.BootID(t)
}
