package lab

import (
	"slices"
	"testing"
)

// Samples are one figure from each round of a benchmark.
type Samples []float64

// Report gives their median, which of an even number is the higher, and their range.
func (s Samples) Report(b *testing.B, unit string) {
	s = slices.Sorted(slices.Values(s))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(s[len(s)/2], unit)
	b.Logf("%s: median %.3g, from %.3g to %.3g in %d rounds", unit, s[len(s)/2], s[0], s[len(s)-1], len(s))
}

// Over returns the ratio to another figure in each round.
func (s Samples) Over(other Samples) (ratios Samples) {
	for i := range s {
		ratios = append(ratios, s[i]/other[i])
	}
	return ratios
}
