package report

import (
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

const (
	// EffectRuns is how many separate runs [EffectOf] wants on each side.
	EffectRuns = 6

	significance = 0.01
	confidence   = 0.95
	// leastEffect is the smallest change that matters, in percent.
	leastEffect = 2.0
)

// EffectOf compares the bandwidths of separate runs, in Gb/s, before and after
// a change. The size is nil if there are too few runs to say.
//
// Runs that follow each other are not independent, since a host drifts, and a
// rank test alone takes drift for an effect. So the interval is a cautious one:
// from the low end of one median's interval against the high end of the other's,
// to the reverse. An effect must pass the test, and its whole interval must lie
// beyond the least effect.
func EffectOf(before, after []float64) (Effect, *EffectSize) {
	sample := func(runs []float64) *benchmath.Sample {
		return benchmath.NewSample(slices.Clone(runs), &benchmath.Thresholds{CompareAlpha: significance})
	}
	unusable := func(gbps float64) bool { return !(gbps > 0) || math.IsInf(gbps, 0) }
	if min(len(before), len(after)) < EffectRuns || slices.ContainsFunc(slices.Concat(before, after), unusable) {
		return "", nil
	}
	was, is := sample(before), sample(after)
	old, now := benchmath.AssumeNothing.Summary(was, confidence), benchmath.AssumeNothing.Summary(is, confidence)
	percent := func(from, to float64) float64 { return 100 * (to/from - 1) }
	size := &EffectSize{
		BeforeGbps: old.Center, AfterGbps: now.Center, Percent: percent(old.Center, now.Center),
		LowPercent: percent(old.Hi, now.Lo), HighPercent: percent(old.Lo, now.Hi),
	}
	switch differ := benchmath.AssumeNothing.Compare(was, is).P < significance; {
	case differ && size.LowPercent > leastEffect:
		return Faster, size
	case differ && size.HighPercent < -leastEffect:
		return Slower, size
	}
	return NoChange, size
}
