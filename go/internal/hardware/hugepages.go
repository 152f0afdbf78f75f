package hardware

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	globalPools = "sys/kernel/mm/hugepages"
	numaNodes   = "sys/devices/system/node"

	// headroom is the ordinary memory that hugepages must leave.
	headroom = 128 << 20
	// attempts is how often an allocation is tried, with memory compacted in between.
	attempts = 3
	anyNode  = -1
)

// pool is the hugepages of one size, on one NUMA node or on any.
type pool struct {
	bytes int64
	node  int
}

func (p pool) dir() string {
	name := fmt.Sprintf("hugepages-%dkB", p.bytes>>10)
	if p.node == anyNode {
		return globalPools + "/" + name
	}
	return fmt.Sprintf("%s/node%d/hugepages/%s", numaNodes, p.node, name)
}

func (p pool) String() string {
	if p.node == anyNode {
		return "hugepages of " + pageName(p.bytes)
	}
	return fmt.Sprintf("hugepages of %s on NUMA node %d", pageName(p.bytes), p.node)
}

// pages leaves out surplus pages, which the kernel takes back once they are free.
func (m machine) pages(p pool) int {
	return m.number(p.dir(), "nr_hugepages") - m.number(p.dir(), "surplus_hugepages")
}

func (m machine) pagesInUse(p pool) int {
	return m.number(p.dir(), "nr_hugepages") - m.number(p.dir(), "free_hugepages") + m.number(p.dir(), "resv_hugepages")
}

func (m machine) pageSizes() []int64 {
	var sizes []int64
	for _, name := range m.names("hugepages-", globalPools) {
		kibibytes, _ := strconv.ParseInt(strings.TrimSuffix(name, "kB"), 10, 64)
		sizes = append(sizes, kibibytes<<10)
	}
	slices.Sort(sizes)
	return sizes
}

// memoryNodes returns the NUMA nodes that can hold hugepages.
func (m machine) memoryNodes() []int {
	var nodes []int
	for _, name := range m.names("node", numaNodes) {
		if node, err := strconv.Atoi(name); err == nil && m.exists(numaNodes, "node"+name, "hugepages") {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// capacity describes the hugepages as kubelet would find them.
func (m machine) capacity() string {
	var words []string
	for _, size := range m.pageSizes() {
		for _, node := range append(m.memoryNodes(), anyNode) {
			if pages := m.pages(pool{size, node}); pages > 0 {
				words = append(words, fmt.Sprintf("%d %s", pages, pool{size, node}))
			}
		}
	}
	return strings.Join(words, ", ")
}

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

// resize reads the result back, because the kernel reports a shortfall as success.
func (m machine) resize(ctx context.Context, p pool, want int) error {
	for attempt := 1; ; attempt++ {
		if err := m.write(strconv.Itoa(want), p.dir(), "nr_hugepages"); err != nil {
			return fmt.Errorf("cannot set %s to %d: %w: run as root, or set atBoot for this size and reboot", p, want, err)
		}
		have := m.pages(p)
		if have == want {
			return nil
		}
		if attempt == attempts || ctx.Err() != nil {
			return fmt.Errorf("the kernel gave %d of %d %s: memory is short or fragmented, so declare fewer, or set atBoot for this size and reboot", have, want, p)
		}
		_ = m.write("1", "proc/sys/vm/compact_memory") // Not every kernel can, and the next attempt tells.
	}
}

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
