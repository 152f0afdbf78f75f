package lab

import "testing"

// PowerCycle runs a command that powers the node off, and waits until it is back. A VM test's driver switches it on
// by itself.
func (n *Node) PowerCycle(t testing.TB, command string) {
	t.Helper()
	before := n.BootID(t)
	n.Begin(t, command)
	if !Attached() {
		n.WaitForPowerOff(t)
		n.PowerOn(t)
	}
	n.WaitForBootAfter(t, before)
}
