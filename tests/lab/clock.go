package lab

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Clock is a wall clock for chosen programs alone. No namespace isolates the real one, and a static program
// takes no preloaded library, so each gets a clock_gettime of ours in its own copy of the vDSO.
type Clock struct {
	mutex   sync.Mutex
	seconds int64
	offsets []offset
}

// offset is where a program keeps the seconds that it adds.
type offset struct {
	memory  *os.File
	address int64
}

// CanSetClock reports whether a Clock works on this architecture.
const CanSetClock = runtime.GOARCH == "amd64"

var shiftedGettime = []byte{
	0xb8, 0xe4, 0, 0, 0, // mov $SYS_clock_gettime, %eax
	0x0f, 0x05, // syscall
	0x85, 0xff, // test %edi, %edi: is it CLOCK_REALTIME?
	0x75, 0x0a, // jnz to the ret
	0x48, 0x8b, 0x0d, 0x06, 0, 0, 0, // mov the offset, %rcx
	0x48, 0x01, 0x0e, // add %rcx, (%rsi)
	0xc3, 0, 0, // ret
	0, 0, 0, 0, 0, 0, 0, 0, // the offset
}

// Set puts the clock ahead of the real one, or behind it, for the programs that run and for later ones.
func (c *Clock) Set(ahead time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.seconds = int64(ahead / time.Second)
	for _, offset := range c.offsets {
		_ = offset.write(c.seconds) // A program that has ended has no memory.
	}
}

func (o offset) write(seconds int64) error {
	_, err := o.memory.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(seconds)), o.address)
	return err
}

// Start starts a program that reads this clock.
func (c *Clock) Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	if !CanSetClock {
		return Start(t, cmd)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	runtime.LockOSThread() // Only the thread that started it can let it go.
	defer runtime.UnlockOSThread()
	return start(t, cmd, func(pid int) {
		require.NoError(t, unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED, nil))
		c.plant(t, pid)
		require.NoError(t, unix.PtraceDetach(pid))
	})
}

// plant puts our code at the vDSO's unused end, and a jump to it at the start of the kernel's.
func (c *Clock) plant(t testing.TB, pid int) {
	t.Helper()
	bounds := regexp.MustCompile(`(?m)^(\w+)-(\w+) .*\[vdso\]$`).FindStringSubmatch(ReadFile(t, fmt.Sprintf("/proc/%d/maps", pid)).Text)
	require.NotNil(t, bounds, "the program has no vDSO")
	base, _ := strconv.ParseInt(bounds[1], 16, 64)
	end, _ := strconv.ParseInt(bounds[2], 16, 64)
	memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = memory.Close() })

	image := make([]byte, end-base)
	_, err = memory.ReadAt(image, base)
	require.NoError(t, err)
	library, err := elf.NewFile(bytes.NewReader(image))
	require.NoError(t, err)
	symbols, err := library.DynamicSymbols()
	require.NoError(t, err)
	theirs := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "__vdso_clock_gettime" })].Value
	ours := uint64(len(image) - len(shiftedGettime))
	require.Equal(t, make([]byte, len(shiftedGettime)), image[ours:], "the vDSO has no room")
	copy(image[ours:], shiftedGettime)
	copy(image[theirs:], binary.LittleEndian.AppendUint32([]byte{0xe9}, uint32(ours-theirs-5)))
	_, err = memory.WriteAt(image, base)
	require.NoError(t, err)

	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.offsets = append(c.offsets, offset{memory, end - 8})
	require.NoError(t, c.offsets[len(c.offsets)-1].write(c.seconds))
}
