package hardware

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	globalPools = "sys/kernel/mm/hugepages"
	numaNodes   = "sys/devices/system/node"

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
