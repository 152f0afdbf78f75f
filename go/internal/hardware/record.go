package hardware

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"slipway/internal/host/atomicfile"
	"slipway/internal/host/textfile"
)

const recordVersion = 1

// record is the state file. It is apart from the departure's, so that neither can damage the other.
type record struct {
	Version int `json:"version"`
	// Reboots has, for each set of required arguments, the boot that was ended for it.
	Reboots map[string]string `json:"reboots,omitempty"`
	// Kubelet describes kubelet's last start, if it ever had one.
	Kubelet *kubeletStart `json:"kubelet,omitempty"`
	Managed managed       `json:"managed,omitzero"`
}

type kubeletStart struct {
	Boot     string `json:"boot"`
	Capacity string `json:"capacity"`
}

// managed is what a declaration has covered in one boot, so that a later one can undo it.
type managed struct {
	Boot      string                  `json:"boot"`
	Hugepages []string                `json:"hugepages,omitempty"`
	Devices   map[string]wantedDevice `json:"devices,omitempty"`
}

// with adds what is about to be managed, and forgets nothing that has yet to be undone.
func (m managed) with(next managed) managed {
	both := managed{Boot: next.Boot, Hugepages: slices.Concat(m.Hugepages, next.Hugepages), Devices: map[string]wantedDevice{}}
	slices.Sort(both.Hugepages)
	both.Hugepages = slices.Compact(both.Hugepages)
	maps.Copy(both.Devices, next.Devices)
	maps.Copy(both.Devices, m.Devices)
	return both
}

func recordPath(dir string) string { return filepath.Join(dir, "hardware.json") }

func loadRecord(dir string) (record, error) {
	text, err := textfile.Read(recordPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return record{Version: recordVersion}, nil
	}
	var loaded record
	if err == nil {
		err = json.Unmarshal([]byte(text), &loaded)
	}
	if err == nil && loaded.Version != recordVersion {
		err = fmt.Errorf("its format is %d, not %d", loaded.Version, recordVersion)
	}
	if err != nil {
		return record{}, fmt.Errorf("cannot use the state file %s (%w): move it aside", recordPath(dir), err)
	}
	return loaded, nil
}

// save writes only what has changed.
func (r record) save(dir string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if old, _ := textfile.Read(recordPath(dir)); old == string(data) {
		return nil
	}
	if err := atomicfile.Write(recordPath(dir), data, 0o644); err != nil {
		return fmt.Errorf("cannot write %s (%w): make room, or make --state-dir writable", recordPath(dir), err)
	}
	return nil
}
