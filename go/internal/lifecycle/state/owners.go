package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// owners shows who runs by a file each. The kernel drops its lock when the owner dies. Its modification time
// is the owner's last heartbeat as an uptime, which takes neither room nor a sync.
type owners struct {
	dir string
	// ours has the heartbeats of this process, which hold where the directory cannot be written.
	ours sync.Map
}

func (o *owners) path(owner string) string { return filepath.Join(o.dir, filepath.Base(owner)) }

// Own implements Medium. Where it fails the state cannot be written either, which is reported.
func (o *owners) Own(owner string, now time.Duration) (release func()) {
	o.sweep()
	_ = os.MkdirAll(o.dir, 0o755)
	file := flock.New(o.path(owner), flock.SetPermissions(0o600))
	_ = file.Lock() // Only a sweep can hold it, for a moment.
	o.Beat(owner, now)
	return func() {
		o.ours.Delete(owner)
		_ = os.Remove(o.path(owner))
		_ = file.Close()
	}
}

// sweep removes the files of owners that were killed. One that has no heartbeat yet may be about to be locked.
func (o *owners) sweep() {
	const longestUptime = 20 * 365 * 24 * time.Hour
	entries, _ := os.ReadDir(o.dir)
	for _, entry := range entries {
		if beat, owned := o.LastBeat(entry.Name()); !owned && beat < longestUptime {
			_ = os.Remove(o.path(entry.Name()))
		}
	}
}

// Beat implements Medium.
func (o *owners) Beat(owner string, now time.Duration) {
	o.ours.Store(owner, now)
	_ = os.Chtimes(o.path(owner), time.Time{}, time.Unix(0, int64(now)))
}

// LastBeat implements Medium. A user who may not try the lock goes by the heartbeat alone.
func (o *owners) LastBeat(owner string) (time.Duration, bool) {
	if beat, ours := o.ours.Load(owner); ours {
		return beat.(time.Duration), true
	}
	info, err := os.Stat(o.path(owner))
	if err != nil {
		return 0, false
	}
	file := flock.New(o.path(owner), flock.SetFlag(os.O_RDONLY))
	defer file.Close()
	free, err := file.TryRLock()
	return time.Duration(info.ModTime().UnixNano()), !free && !errors.Is(err, fs.ErrNotExist)
}
