package hardware

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// headroom is the ordinary memory that hugepages must leave.
const headroom = 128 << 20

func mebibytes(bytes int64) string { return fmt.Sprintf("%d MiB", bytes>>20) }

// wantedPages returns the size that each managed pool is to have.
func (p *plan) wantedPages() map[pool]int {
	wanted := map[pool]int{}
	sizes, nodes := p.pageSizes(), p.memoryNodes()
	for _, name := range p.before.Hugepages {
		if _, declared := p.config.Hugepages[name]; !declared {
			wanted[pool{pageBytes(name), anyNode}] = 0
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.config.Hugepages)) {
		declared, size := p.config.Hugepages[name], pageBytes(name)
		if !slices.Contains(sizes, size) {
			var names []string
			for _, size := range sizes {
				names = append(names, pageName(size))
			}
			p.add(Invalid, fmt.Sprintf("use one of %v", names), "this machine has no hugepages of %s", name)
			continue
		}
		p.after.Hugepages = append(p.after.Hugepages, name)
		if declared.Count != nil {
			wanted[pool{size, anyNode}] = *declared.Count
			continue
		}
		for _, node := range slices.Sorted(maps.Keys(declared.PerNode)) {
			if !slices.Contains(nodes, node) {
				p.add(Invalid, fmt.Sprintf("use one of %v", nodes), "this machine has no NUMA node %d with memory", node)
			}
		}
		for _, node := range nodes {
			wanted[pool{size, node}] = declared.PerNode[node]
		}
	}
	return wanted
}

// checkMemory refuses more pages than the machine, or one of its NUMA nodes, has memory.
func (p *plan) checkMemory(wanted map[pool]int) {
	needed := map[int]int64{}
	for pool, count := range wanted {
		needed[anyNode] += int64(count) * pool.bytes
		if pool.node != anyNode {
			needed[pool.node] += int64(count) * pool.bytes
		}
	}
	for _, node := range slices.Sorted(maps.Keys(needed)) {
		owner, total := "the machine", p.memory("MemTotal", "proc/meminfo")-headroom
		if node != anyNode {
			owner, total = fmt.Sprint("NUMA node ", node), p.memory("MemTotal", numaNodes, fmt.Sprint("node", node), "meminfo")
		}
		if needed[node] > total {
			p.add(Invalid, "declare fewer pages", "the hugepages take %s, but %s has only %s for them", mebibytes(needed[node]), owner, mebibytes(total))
		}
	}
}

func (p *plan) planHugepages() {
	wanted := p.wantedPages()
	p.checkMemory(wanted)
	if len(p.of(Invalid)) > 0 {
		return
	}

	// Shrinking comes first, and large pages before small ones break memory up.
	grows := func(pool pool) int { return cmp.Compare(wanted[pool], p.pages(pool)) }
	var growth int64
	for _, pool := range slices.SortedFunc(maps.Keys(wanted), func(a, b pool) int {
		return cmp.Or(grows(a)-grows(b), cmp.Compare(b.bytes, a.bytes), a.node-b.node)
	}) {
		have, want := p.pages(pool), wanted[pool]
		if have == want {
			continue
		}
		if used := p.pagesInUse(pool); want < have && used > want {
			p.add(Refused, "stop what uses them, or reboot", "%d %s are declared, but %d are in use", want, pool, used)
			continue
		}
		p.growth[pool.bytes] += int64(want-have) * pool.bytes
		growth += int64(want-have) * pool.bytes
		p.change(fmt.Sprintf("there are %d %s, not %d", have, pool, want), fmt.Sprintf("set %s from %d to %d", pool, have, want),
			func(ctx context.Context) error { return p.resize(ctx, pool, want) })
	}
	if available := max(0, p.memory("MemAvailable", "proc/meminfo")-headroom); growth > available {
		p.add(Refused, "declare fewer pages, or free memory", "the hugepages need %s more, but only %s can be spared", mebibytes(growth), mebibytes(available))
	}
	p.planMounts()
}
