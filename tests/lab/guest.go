package lab

import (
	"crypto/ed25519"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"slipway/tests/lab/checkout"
	"slipway/tests/lab/rendered"
)

// GuestOptions change the emulated machine. The NixOS VM tests ignore them.
type GuestOptions struct {
	number     int                   // As the host's lab.number.
	Files      Files                 // Laid over the rendered files before the first boot.
	QEMU       []string              // Further arguments for QEMU.
	KernelArgs func(boot int) string // Further kernel arguments for each boot, counted from 0.
}

// Rendered returns what NixOS would install for one of the hosts in tests/nix/hosts.
func Rendered(t testing.TB, host string) Files {
	t.Helper()
	hosts, err := rendered.Read()
	require.NoError(t, err)
	require.NotEmpty(t, hosts[host], "tests/rendered has no host %s: run `make render`", host)
	return fromRoot(hosts[host])
}

func readFiles(t testing.TB, root string) Files {
	t.Helper()
	tree, err := checkout.ReadTree(root)
	require.NoError(t, err)
	return fromRoot(tree)
}

func fromRoot(tree map[string]checkout.File) Files {
	files := Files{}
	for name, file := range tree {
		files["/"+name] = file
	}
	return files
}

var storePath = regexp.MustCompile(`/nix/store/hash-[\w+.-]+`)

// WithStore adds the store paths that the files mention, made of the guest's own programs.
func (files Files) WithStore(t testing.TB) Files {
	t.Helper()
	all := Files{}
	for _, file := range files {
		for _, path := range storePath.FindAllString(file.Text, -1) {
			switch image, isImage := strings.CutPrefix(path, "/nix/store/hash-docker-image-"); {
			case isImage:
				name := "localhost/" + strings.TrimSuffix(image, ".tar.gz") + ":built"
				all[path] = checkout.File{Text: string(BusyboxImage(t, name))}
			case path == "/nix/store/hash-cni-plugins":
				all[path+"/bin"] = checkout.File{Link: "/usr/lib/cni"}
			default:
				all[path] = checkout.File{Link: "/usr"}
			}
		}
	}
	for path, file := range files {
		if root := storePath.FindString(path); root != path {
			delete(all, root)
		}
		all[path] = file
	}
	return all
}

// unneededUnits are masked, because each costs an emulated boot up to seconds.
var unneededUnits = []string{
	"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "getty.target", "ldconfig.service",
	"modprobe@.service", "sshd-keygen.service", "sys-fs-fuse-connections.mount", "sys-kernel-config.mount",
	"sys-kernel-debug.mount", "sys-kernel-tracing.mount", "systemd-binfmt.service", "systemd-hwdb-update.service",
	"systemd-journal-catalog-update.service", "systemd-sysusers.service", "systemd-udev-load-credentials.service",
	"systemd-update-done.service",
}

// guestFiles returns all that distinguishes a guest from the plain Debian root.
func guestFiles(t testing.TB, host string, key ssh.PublicKey, secrets, extra Files) Files {
	t.Helper()
	files := Rendered(t, host).WithStore(t)
	maps.Copy(files, readFiles(t, checkout.Path("tests", "lab", "scaffold")))
	maps.Copy(files, secrets)
	files["/usr/bin/slipway"] = ReadFile(t, Tool(t, "slipway"))
	files["/usr/bin/slipway-images"] = ReadFile(t, Tool(t, "slipway-images"))
	files["/root/.ssh/authorized_keys"] = checkout.File{Text: string(ssh.MarshalAuthorizedKey(key))}
	for _, unit := range unneededUnits {
		files["/etc/systemd/system/"+unit] = checkout.File{Link: "/dev/null"}
	}
	maps.Copy(files, extra)
	return files
}

// startNetwork makes the bridge that joins the guest to the control plane, in the lab's own namespace.
func startNetwork(t testing.TB) {
	t.Helper()
	t.Cleanup(func() {
		for _, link := range []string{"tap1", "tap2", "lab0"} {
			require.NoError(t, exec.Command("ip", "link", "delete", link).Run())
		}
	})
	for _, command := range []string{
		"link add lab0 type bridge", "address add " + ControlPlaneAddress + "/24 dev lab0", "link set lab0 up",
		"tuntap add tap1 mode tap", "link set tap1 master lab0 up", "tuntap add tap2 mode tap", "link set tap2 master lab0 up",
	} {
		MustRun(t, "ip", strings.Fields(command)...)
	}
}

// startGuest boots a host's rendered files in QEMU.
func startGuest(t testing.TB, host string, secrets Files, options GuestOptions) *Node {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key, err := ssh.NewSignerFromKey(private)
	require.NoError(t, err)

	dir, base := t.TempDir(), filepath.Join(CacheDir(), "guest")
	disk, console := filepath.Join(dir, "disk.qcow2"), filepath.Join(dir, "console")
	node := newNode(options.number, host, key)
	files := guestFiles(t, host, key.PublicKey(), secrets, options.Files)
	payload := WriteFile(t, filepath.Join(dir, "files.tar"), files.Tar(t))
	MustRun(t, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(base, "root.img"), disk)

	qemu := append(accelerator(), "-nodefaults", "-display", "none", "-no-reboot", "-machine", "q35", "-m", "2048",
		"-kernel", filepath.Join(base, "kernel"), "-initrd", filepath.Join(base, "initrd"), "-serial", "file:"+console,
		"-drive", "if=virtio,cache=unsafe,file="+disk, "-drive", "if=virtio,format=raw,readonly=on,file="+payload,
		"-netdev", fmt.Sprintf("tap,id=net,ifname=tap%d,script=no,downscript=no", options.number),
		"-device", fmt.Sprintf("virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:%02d", options.number))
	qemu = append(qemu, options.QEMU...)
	program := Tool(t, "qemu-system-x86_64")

	// QEMU ends at each reboot and is started again, so that the kernel arguments can change.
	boots := 0
	run := func() (again bool) {
		// Without highres=off, the Go runtime's short sleeps keep an emulated CPU switching tasks.
		args := "root=/dev/vda rw init=/lab-init console=ttyS0 loglevel=1 net.ifnames=0 mitigations=off audit=0 highres=off " +
			"norandmaps init_on_alloc=0 tsc=reliable no_timer_check cryptomgr.notests systemd.show_status=no systemd.getty_auto=no systemd.ssh_auto=no"
		args += counterSpeed()
		if options.KernelArgs != nil {
			args += " " + options.KernelArgs(boots)
		}
		boots++
		out, err := exec.CommandContext(t.Context(), program, append(qemu, "-append", args)...).CombinedOutput()
		if err != nil && t.Context().Err() == nil {
			t.Errorf("QEMU: %v: %s", err, out)
		}
		output, _ := os.ReadFile(console)
		return err == nil && strings.Contains(string(output), "reboot: Restarting system")
	}
	node.powerOn = func() {
		off := make(chan struct{})
		node.off = off
		go func() {
			defer close(off)
			for run() {
			}
		}()
	}
	node.powerOn()
	t.Cleanup(func() {
		<-node.off
		if output, _ := os.ReadFile(console); t.Failed() {
			t.Logf("end of the guest's console:\n%s", lastLines(string(output), 10))
		}
	})
	return node
}

// accelerator uses KVM only where the CPU has it: /dev/kvm alone proves nothing. Emulation is cheapest
// with one CPU.
func accelerator() []string {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	if _, err := os.Stat("/dev/kvm"); err == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpu) {
		return []string{"-accel", "kvm", "-cpu", "host", "-smp", "2"}
	}
	return []string{"-accel", "tcg", "-cpu", "Westmere", "-smp", "1"}
}

// counterSpeed returns the kernel argument that gives an x86 host's time stamp counter, which the guest shares. On a
// busy host the guest's own measurement can be wrong many times over, and then so is every timeout.
func counterSpeed() string {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	bogoMIPS := regexp.MustCompile(`(?m)^bogomips\s*: (\d+)`).FindSubmatch(cpu)
	if bogoMIPS == nil {
		return ""
	}
	const kHzPerBogoMIPS = 500
	speed, _ := strconv.Atoi(string(bogoMIPS[1]))
	return fmt.Sprint(" tsc_early_khz=", speed*kHzPerBogoMIPS)
}
