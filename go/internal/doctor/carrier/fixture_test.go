package carrier

import (
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const roleVariable = "SLIPWAY_TEST_ROLE"

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) == "holder" { // It keeps the descriptors that it was given.
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

// fixture is a machine with a real network, and units that are only described.
type fixture struct {
	Machine
	t     *testing.T
	units map[int]string
}

// isolated runs a test again in a network namespace of its own, where it calls the body. That has eth0,
// with 192.0.2.2/24 and a default route, and eth1, with 198.51.100.2/24. Neither leads anywhere.
func isolated(t *testing.T, body func(*fixture)) {
	t.Helper()
	if os.Getenv(roleVariable) == "isolated" {
		f := &fixture{t: t, units: map[int]string{}}
		f.Machine = Machine{Root: t.TempDir(), UnitOf: func(pid int) string { return f.units[pid] }}
		if err := netlink.LinkSetUp(f.link("lo")); err != nil {
			t.Skip("this user may not set up its own network namespace:", err)
		}
		f.ethernet("eth0", "192.0.2.2/24")
		f.ethernet("eth1", "198.51.100.2/24")
		f.route(netlink.Route{Gw: net.ParseIP("192.0.2.1")}, "0.0.0.0/0")
		body(f)
		return
	}
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	var output strings.Builder
	child := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), roleVariable+"=isolated"), &output, &output
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWUSER}
	child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	if err := child.Start(); err != nil {
		t.Skip("cannot make a network namespace:", err)
	}
	require.NoError(t, child.Wait(), &output)
	if strings.Contains(output.String(), "--- SKIP") {
		t.Skip(&output)
	}
}

func (f *fixture) link(name string) netlink.Link {
	f.t.Helper()
	link, err := netlink.LinkByName(name)
	require.NoError(f.t, err)
	return link
}

func (f *fixture) index(name string) int { return f.link(name).Attrs().Index }

func named(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	return attrs
}

func (f *fixture) namedOn(name, parent string) netlink.LinkAttrs {
	attrs := named(name)
	attrs.ParentIndex = f.index(parent)
	return attrs
}

// add makes an interface, or skips the test on a kernel that lacks its kind.
func (f *fixture) add(link netlink.Link, addresses ...string) {
	f.t.Helper()
	if err := netlink.LinkAdd(link); err != nil {
		f.t.Skipf("cannot make an interface of the kind %s: %v", link.Type(), err)
	}
	require.NoError(f.t, netlink.LinkSetUp(link))
	for _, address := range addresses {
		f.address(link.Attrs().Name, address, 0)
	}
}

func (f *fixture) ethernet(name string, addresses ...string) {
	f.t.Helper()
	f.add(&netlink.Veth{LinkAttrs: named(name), PeerName: name + "-wire", PeerTxQLen: -1}, addresses...)
	require.NoError(f.t, netlink.LinkSetUp(f.link(name+"-wire")))
}

// address adds one, which is a lease if it has a lifetime.
func (f *fixture) address(link, text string, lifetime int) {
	f.t.Helper()
	address, err := netlink.ParseAddr(text)
	require.NoError(f.t, err)
	address.ValidLft, address.PreferedLft = lifetime, lifetime
	if address.IP.To4() != nil {
		require.NoError(f.t, netlink.AddrReplace(f.link(link), address))
		return
	}
	address.Flags = unix.IFA_F_NODAD
	if err := netlink.AddrReplace(f.link(link), address); err != nil {
		f.t.Skip("cannot use IPv6:", err)
	}
}

func (f *fixture) route(route netlink.Route, destination string) {
	f.t.Helper()
	_, prefix, err := net.ParseCIDR(destination)
	require.NoError(f.t, err)
	route.Dst = prefix
	require.NoError(f.t, netlink.RouteReplace(&route))
}

func (f *fixture) write(path, text string) string {
	f.t.Helper()
	path = filepath.Join(f.Root, path)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

// service describes a unit with a command for its start and one for its stop, either of which may be empty.
func service(name, start, stop string) Unit {
	return Unit{Name: name, Start: [][]string{strings.Fields(start)}, Stop: [][]string{strings.Fields(stop)}}
}

// scripted gives interfaces each a unit that deletes it, and that has its name.
func (f *fixture) scripted(links ...string) {
	for _, link := range links {
		f.Units = append(f.Units, service(link, "", "ip link delete "+link))
	}
}

// run starts a unit's process under the name of a command's program. It takes over some open files.
func (f *fixture) run(unit, command string, files ...*os.File) {
	f.t.Helper()
	self, err := os.Executable()
	require.NoError(f.t, err)
	words := strings.Fields(command)
	program := filepath.Join(f.t.TempDir(), words[0])
	require.NoError(f.t, os.Symlink(self, program))
	holder := exec.Command(program, words[1:]...)
	holder.Env, holder.ExtraFiles = append(os.Environ(), roleVariable+"=holder"), files
	input, err := holder.StdinPipe()
	require.NoError(f.t, err)
	require.NoError(f.t, holder.Start())
	f.t.Cleanup(func() {
		require.NoError(f.t, input.Close())
		require.NoError(f.t, holder.Wait())
	})
	for _, file := range files {
		require.NoError(f.t, file.Close())
	}
	for line := []byte{}; len(line) == 0; { // Start returns before the kernel has set the arguments.
		line, err = os.ReadFile(filepath.Join("/proc", strconv.Itoa(holder.Process.Pid), "cmdline"))
		require.NoError(f.t, err)
	}
	f.units[holder.Process.Pid] = unit
	f.Units = append(f.Units, Unit{Name: unit, Start: [][]string{words}})
}

// file turns the result of a Listen or a Dial into a file for run.
func (f *fixture) file(socket io.Closer, err error) *os.File {
	f.t.Helper()
	require.NoError(f.t, err)
	file, err := socket.(interface{ File() (*os.File, error) }).File()
	require.NoError(f.t, err)
	require.NoError(f.t, socket.Close())
	return file
}

// connecting returns a TCP socket that is connected to an IPv4 address, or still tries to.
func (f *fixture) connecting(address string) *os.File {
	f.t.Helper()
	to := netip.MustParseAddrPort(address)
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	require.NoError(f.t, err)
	require.ErrorIs(f.t, unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}), unix.EINPROGRESS)
	return os.NewFile(uintptr(fd), address)
}

func (f *fixture) find(host string) Result { return Find(f.t.Context(), f.Machine, host, "6443") }

// cutters returns the units whose stop would cut the way to a host.
func (f *fixture) cutters(host string) (units []string) {
	for _, carrier := range f.find(host).Carriers {
		if carrier.TakesDown {
			units = append(units, carrier.Unit)
		}
	}
	return units
}
