package guard

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	first  = "nameserver 192.0.2.1\n"
	second = "nameserver 192.0.2.2\n"
	line   = "nameserver 10.96.0.10\n"
)

// rig steps a guard over real files, by a clock of its own.
type rig struct {
	*Guard
	t   *testing.T
	now time.Time
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	guard, err := New(Options{File: filepath.Join(dir, "resolv.conf"), UpstreamFile: filepath.Join(dir, "upstream"), Nameserver: ours})
	require.NoError(t, err)
	return &rig{Guard: guard, t: t, now: time.Now()}
}

func (r *rig) pass(duration time.Duration) {
	for range duration / interval {
		r.now = r.now.Add(interval)
		r.step(r.now)
	}
}

func (r *rig) write(path, text string) { require.NoError(r.t, os.WriteFile(path, []byte(text), 0o644)) }

func (r *rig) text(path string) string {
	text, err := os.ReadFile(path)
	require.NoError(r.t, err)
	return string(text)
}

func (r *rig) link(target string) {
	require.NoError(r.t, os.Symlink(target, r.File+".new"))
	require.NoError(r.t, os.Rename(r.File+".new", r.File))
}

func (r *rig) requireRepaired(provider string) {
	r.t.Helper()
	r.pass(time.Second)
	require.Equal(r.t, line+provider, directives(r.text(r.File)))
	require.Equal(r.t, provider, r.text(r.UpstreamFile))
}

func TestEachKindOfChangeIsRepairedWithinASecond(t *testing.T) {
	r := newRig(t)
	a, b := r.File+".a", r.File+".b"
	r.write(r.File, first)
	r.requireRepaired(first)
	r.write(a, second)
	require.NoError(t, os.Rename(a, r.File))
	r.requireRepaired(second)

	r.write(a, first)
	r.link(a)
	r.requireRepaired(first)
	r.write(b, second)
	r.link(filepath.Base(b))
	r.requireRepaired(second)
	require.Equal(t, first, r.text(a), "the former target is restored")
	r.write(b, first+"search a.test\n")
	r.requireRepaired(first + "search a.test\n")

	require.NoError(t, r.restore())
	require.Equal(t, first+"search a.test\n", r.text(b))
	target, err := os.Readlink(r.File)
	require.NoError(t, err)
	require.Equal(t, filepath.Base(b), target)
}

func TestNothingIsWrittenWithoutAChange(t *testing.T) {
	r := newRig(t)
	r.write(r.File, first)
	r.requireRepaired(first)
	past := time.Unix(1e9, 0)
	for _, path := range []string{r.File, r.UpstreamFile} {
		require.NoError(t, os.Chtimes(path, past, past))
		r.pass(time.Minute)
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.True(t, info.ModTime().Equal(past), path)
	}
}

func TestAMissingFileIsAwaitedAndTheLastUpstreamsAreKept(t *testing.T) {
	r := newRig(t)
	r.pass(time.Second)
	require.NoFileExists(t, r.File)
	r.write(r.File, first)
	r.requireRepaired(first)
	require.NoError(t, os.Remove(r.File))
	r.pass(time.Second)
	require.NoError(t, r.restore())
	require.NoFileExists(t, r.File)
	require.Equal(t, first, r.text(r.UpstreamFile))
}

func TestAFileMadeFromTheFallbackIsRemovedAgain(t *testing.T) {
	r := newRig(t)
	r.Fallback = []netip.Addr{netip.MustParseAddr("192.0.2.2")}
	r.requireRepaired(second)
	require.NoError(t, r.restore())
	require.NoFileExists(t, r.File)
}

func TestALocalServerIsNoUpstreamForPods(t *testing.T) {
	r := newRig(t)
	r.write(r.File, "nameserver 127.0.0.53\n"+first)
	r.pass(time.Second)
	require.Equal(t, line+"nameserver 127.0.0.53\n"+first, directives(r.text(r.File)))
	require.Equal(t, first, r.text(r.UpstreamFile))
}

func TestASlowWriterMayFinish(t *testing.T) {
	r := newRig(t)
	file, err := os.Create(r.File)
	require.NoError(t, err)
	for _, part := range []string{first, second} {
		_, err = file.WriteString(part)
		require.NoError(t, err)
		r.pass(2 * time.Second)
	}
	require.NoError(t, file.Close())
	r.requireRepaired(first + second)
}

func TestAWriteThatLostTheRaceChangesNothing(t *testing.T) {
	r := newRig(t)
	r.write(r.File, second)
	require.ErrorIs(t, replace(r.File, content{first, true}, content{line + first, true}), errChanged)
	require.Equal(t, second, r.text(r.File))
}

func TestAnAgentThatUndoesEveryWriteIsNotFought(t *testing.T) {
	r := newRig(t)
	r.write(r.File, first)
	writes := 0
	for range 10 * time.Minute / interval {
		if r.pass(interval); r.text(r.File) != first {
			writes++
			r.write(r.File, first)
		}
	}
	require.InDelta(t, 21, writes, 1, "six at once, six ever slower, then one a minute")

	r.write(r.File, second)
	r.requireRepaired(second)
}

func TestAnAgentThatResetsEverySecondIsRepairedEachTime(t *testing.T) {
	r := newRig(t)
	for range 30 {
		r.write(r.File, first)
		r.requireRepaired(first)
	}
}

func TestBadAddressesAreRefused(t *testing.T) {
	for _, text := range []string{"", "dns.test", "10.96.0.10:53", "10.96.0", "0.0.0.0", "ff02::1", "fe80::1%a\nsearch b", "::1 ::2"} {
		_, err := ParseAddress(text)
		require.ErrorContains(t, err, "is not a nameserver's address", text)
	}
	address, err := ParseAddress("fe80::1%eth0")
	require.NoError(t, err)
	require.Equal(t, "eth0", address.Zone())
}
