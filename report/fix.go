package report

import (
	"math"
	"slices"

	"rdma-preflight/host"
	"rdma-preflight/internal/stats"
)

// Effect says what a fix did to the measured bandwidth.
type Effect string

// The effects of a fix.
const (
	Faster   Effect = "faster"
	Slower   Effect = "slower"
	NoChange Effect = "no measurable change"
)

// Tuning is the part of a report that only --fix and run fill in.
type Tuning struct {
	Effect      Effect      `json:"effect,omitempty"`
	EffectSize  *EffectSize `json:"effect_size,omitempty"`
	NotMeasured string      `json:"effect_not_measured,omitempty"` // why there is no effect
	Steps       []Step      `json:"steps,omitempty"`               // with --each
	StateDir    string      `json:"state_dir,omitempty"`           // the journal's folder, if it is not the usual one
	Run         *Run        `json:"run,omitempty"`
}

// EffectSize is a change in bandwidth, with its interval.
type EffectSize struct {
	BeforeGbps  float64 `json:"before_gbps"`
	AfterGbps   float64 `json:"after_gbps"`
	Percent     float64 `json:"percent"`
	LowPercent  float64 `json:"low_percent"`
	HighPercent float64 `json:"high_percent"`
	// Undecided says that the bandwidth fell by much, and that its runs vary too much to prove it.
	Undecided bool            `json:"undecided,omitempty"`
	Memory    host.MemoryKind `json:"memory,omitempty"` // set only for a GPU's
}

// A Step is the effect of one check's changes.
type Step struct {
	Check      string      `json:"check"`
	Effect     Effect      `json:"effect,omitempty"`
	EffectSize *EffectSize `json:"effect_size,omitempty"`
}

// Run records a command that ran on the tuned host.
type Run struct {
	Command  []string `json:"command"`
	ExitCode int      `json:"exit_code"`
	Seconds  float64  `json:"seconds"`
	// CPUs and Nodes are what it was bound to; empty if it was not.
	CPUs  host.CPUSet `json:"cpus,omitzero"`
	Nodes []int       `json:"numa_nodes,omitempty"`
	// CounterGrowth holds, by "device:port", the counters that grew meanwhile.
	CounterGrowth map[string]map[string]uint64 `json:"counter_growth,omitempty"`
}

const (
	// MinRuns is how many separate runs [EffectOf] needs on each side.
	MinRuns = stats.MinRuns
)

// EffectOf compares the bandwidths of separate runs, in Gb/s, before and after
// a change, by the same rule as [Compare]. The size is nil if there are too few
// runs to say.
func EffectOf(before, after []float64) (Effect, *EffectSize) {
	unusable := func(gbps float64) bool { return !(gbps > 0) || math.IsInf(gbps, 0) }
	if min(len(before), len(after)) < MinRuns || slices.ContainsFunc(slices.Concat(before, after), unusable) {
		return "", nil
	}
	// A fix measures for only seconds, and acts on the result, so allow for drift on any device.
	rule := stats.Rule{Kind: stats.Rate, Tolerance: DefaultTolerance, Figures: 1, BackToBack: true}
	older := stats.Sample{Runs: before, Drifts: true}
	newer := stats.Sample{Runs: after, Drifts: true}
	c := rule.Compare(older, newer)
	size := &EffectSize{BeforeGbps: c.Old, AfterGbps: c.New, Percent: c.Percent, LowPercent: c.Low, HighPercent: c.High}
	size.Undecided = rule.Doubts(older, newer)
	switch c.Verdict {
	case stats.Faster:
		return Faster, size
	case stats.Slower:
		return Slower, size
	default:
		return NoChange, size
	}
}
