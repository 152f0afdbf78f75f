package hardware

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (p *plan) planMounts() {
	for _, name := range slices.Sorted(maps.Keys(p.config.Hugepages)) {
		point := p.config.Hugepages[name].MountPoint
		if point == "" {
			continue
		}
		size := pageBytes(name)
		options := []string{fmt.Sprintf("pagesize=%dK", size>>10), fmt.Sprintf("pagesize=%dM", size>>20)}
		mounted := false
		for line := range strings.Lines(p.text("proc/self/mounts")) {
			if fields := strings.Fields(line); len(fields) > 3 && fields[1] == point {
				mounted = fields[2] == "hugetlbfs" &&
					slices.ContainsFunc(strings.Split(fields[3], ","), func(option string) bool { return slices.Contains(options, option) })
			}
		}
		if !mounted {
			p.change(fmt.Sprintf("hugepages of %s are not mounted at %s", name, point), "mount "+point,
				func(ctx context.Context) error { return p.mount(ctx, point) })
		}
	}
}
