package lab

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
)

// StartCoreDNS starts a CoreDNS on port 53 of one of the lab's addresses, which logs each query.
func StartCoreDNS(t testing.TB, address, plugins string) *Process {
	t.Helper()
	corefile := WriteFile(t, filepath.Join(t.TempDir(), "Corefile"), fmt.Appendf(nil, ". {\nbind %s\nlog\n%s\n}\n", address, plugins))
	server := Start(t, exec.Command(Tool(t, "coredns"), "-conf", corefile))
	server.WaitForLog(t, "CoreDNS-")
	return server
}

// StartNameserver starts a CoreDNS that knows the names' addresses, and denies every other name.
// Its answers may not be cached.
func StartNameserver(t testing.TB, address string, names map[string]string) *Process {
	t.Helper()
	zone := ". 0 IN SOA ns.test. admin.test. 1 60 60 60 0\n"
	for name, answer := range names {
		zone += fmt.Sprintf("%s. 0 IN A %s\n", name, answer)
	}
	return StartCoreDNS(t, address, "file "+WriteFile(t, filepath.Join(t.TempDir(), "zone"), []byte(zone)))
}
