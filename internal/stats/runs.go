package stats

import (
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// marginSpreads is half the width of one figure's interval, in standard deviations.
const marginSpreads = 2.0

// compareRuns judges a change by the separate runs of both sides.
//
// A rank test alone takes drift for an effect, since runs that follow each other
// are not independent. A host has fast periods of many runs, as when the other
// thread of a core falls idle, and those move the median but hardly the slow
// runs. So the interval spans the change of the median and that of the slow
// third, plus or minus twice their spread, and more runs do not narrow it. It
// includes zero unless the rank test finds the change.
func (r Rule) compareRuns(c Change, older, newer []float64, drifts bool) Change {
	was := r.undisturbed(older)
	is := r.undisturbed(newer)
	from, fromSpread := slowThird(was)
	to, toSpread := slowThird(is)
	// A few runs may lie close by chance, so take no less than half of the spread of all.
	fromSpread = max(fromSpread, stepSpread(older)/2)
	toSpread = max(toSpread, stepSpread(newer)/2)
	margin := marginSpreads * r.widening() * math.Hypot(fromSpread, toSpread)
	c.Low = min(c.Percent, 100*math.Expm1(to-from-margin))
	c.High = max(c.Percent, min(100*math.Expm1(to-from+margin), maxPercent))
	// With many figures and few runs, no ranks at all could pass the test.
	ranksDiffer := areApart(was, is) || r.passesRankTest(older, newer)
	if !ranksDiffer {
		c.Low = min(c.Low, 0)
		c.High = max(c.High, 0)
	}
	allowance := 0.0
	switch {
	case drifts && r.BackToBack:
		allowance = shortDrift * r.widening()
	case drifts:
		allowance = drift * r.widening()
	}
	if r.Kind == Tail {
		allowance += tailNoise
	}
	noise := noiseOf(c, allowance)
	if ranksDiffer && r.isLoss(c) && r.Kind != Tail {
		noise = min(noise, r.gross(c, r.widening()))
	}
	return r.decide(c, noise)
}

// noiseOf is the size of the change, in the same direction, whose interval would end just an allowance from zero.
func noiseOf(c Change, allowance float64) float64 {
	nearEnd := c.Low
	if c.Percent < 0 {
		nearEnd = c.High
		allowance = -allowance
	}
	if nearEnd == c.Percent { // also where nothing is left, which cannot be divided by
		return math.Abs(allowance)
	}
	return math.Abs((100+allowance)*(100+c.Percent)/(100+nearEnd) - 100)
}

// undisturbed returns the runs, slowest first. It leaves out the slowest one in
// eight, so that a run which another program disturbed does not hide a change.
func (r Rule) undisturbed(runs []float64) []float64 { return r.slowestFirst(runs)[len(runs)/8:] }

func (r Rule) slowestFirst(runs []float64) []float64 {
	sorted := slices.Sorted(slices.Values(runs))
	if r.Kind != Rate {
		slices.Reverse(sorted)
	}
	return sorted
}

// slowThird returns the mean and standard deviation of the logarithms of the first runs.
func slowThird(runs []float64) (mean, spread float64) {
	var slow []float64
	for _, run := range runs[:max(3, (len(runs)+2)/3)] {
		slow = append(slow, logOf(run))
	}
	n := float64(len(slow))
	for _, v := range slow {
		mean += v / n
	}
	for _, v := range slow {
		spread += (v - mean) * (v - mean) / (n - 1)
	}
	return mean, math.Sqrt(spread)
}

// stepSpread estimates the standard deviation of the logarithms of runs from
// the usual step from one to the next, which a fast period does not widen.
func stepSpread(runs []float64) float64 {
	var steps []float64
	for i, run := range runs[1:] {
		steps = append(steps, math.Abs(logOf(run)-logOf(runs[i])))
	}
	return Median(steps)
}

func logOf(run float64) float64 {
	const almostNothing = 1e-12
	return math.Log(max(run, almostNothing))
}

func areApart(a, b []float64) bool {
	return slices.Max(a) < slices.Min(b) || slices.Max(b) < slices.Min(a)
}

// passesRankTest is the Mann-Whitney test.
func (r Rule) passesRankTest(a, b []float64) bool {
	thresholds := &benchmath.Thresholds{CompareAlpha: r.alpha()}
	first := benchmath.NewSample(slices.Clone(a), thresholds)
	second := benchmath.NewSample(slices.Clone(b), thresholds)
	return benchmath.AssumeNothing.Compare(first, second).P < r.alpha()
}
