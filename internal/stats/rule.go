package stats

import (
	"math"
	"slices"
)

// MinRuns is how many separate runs show how runs differ.
const MinRuns = 6

const (
	// significance is the chance of a false alarm that all the figures of one comparison share.
	significance = 0.01
	// drift is the change, in percent, that may lie between two samples of a
	// device that drifts, although the runs of neither show it. In a virtual machine,
	// its speed follows the neighbours' work. In a few seconds it moves by shortDrift.
	drift      = 20.0
	shortDrift = 5.0
	// tailNoise is the change, in percent, that a few interrupts make in a high percentile.
	tailNoise = 50.0
	// maxPercent keeps a change from almost nothing finite.
	maxPercent = 1e6
	rounding   = 1e-9 // so that exactly a limit is within it
)

// A Kind says which way a figure is better, and how steady it is.
type Kind int

// The kinds of figure.
const (
	Rate Kind = iota // more is better
	Time             // less is better
	Tail             // a high percentile of times
)

// A Sample is one figure, as separate runs measured it.
type Sample struct {
	Runs []float64 // in their order: at least one, and none below zero
	// Within is how much the figure varied in a run, as a share of it; 0 if that is not known.
	Within float64
	// Drifts says that runs differ by much more than Within shows, as those of a software device do.
	Drifts bool
}

// A Verdict says which way a figure moved.
type Verdict int

// The verdicts.
const (
	Same Verdict = iota // within the tolerance or the noise
	Slower
	Faster
	CannotTell // there are too few runs to know the noise
)

// A Change is how the median of a figure moved.
type Change struct {
	Verdict  Verdict
	Old, New float64
	Percent  float64
	// Low and High bound the true change, in percent.
	Low, High float64
	// Noise is the change in this direction, in percent, that would not have counted at any tolerance.
	Noise float64
}

// A Rule is the one rule for "slower". A change counts if it is larger than
// both the tolerance and the noise. Separate runs show the noise best. Without
// enough of them it is taken from within a run, unless the device drifts: then
// only a gross change counts. Noise never excuses a gross loss.
type Rule struct {
	Kind      Kind
	Tolerance float64 // in percent
	// Figures is how many figures are compared along with this one. The more
	// there are, the further the unluckiest strays by chance.
	Figures int
	// BackToBack says that one sample was measured right after the other.
	BackToBack bool
}

// Compare judges the change from one sample to another.
func (r Rule) Compare(older, newer Sample) Change {
	c := changeOf(Median(older.Runs), Median(newer.Runs))
	drifts := older.Drifts || newer.Drifts
	switch {
	case min(len(older.Runs), len(newer.Runs)) >= MinRuns:
		return r.compareRuns(c, older.Runs, newer.Runs, drifts)
	case drifts:
		return r.judgeBlind(c)
	}
	return r.judge(c, r.widening()*(older.noise()+newer.noise()))
}

func changeOf(from, to float64) Change {
	return Change{Old: from, New: to, Percent: PercentChange(from, to)}
}

// noise is how far, in percent, one more run may lie from the median.
func (s Sample) noise() float64 {
	between := Spread(Quantile(s.Runs, 0), Median(s.Runs), Quantile(s.Runs, 1))
	if len(s.Runs) >= MinRuns {
		between = QuartileSpread(s.Runs)
	}
	return 100 * max(s.Within, between)
}

// judge decides on a change whose noise, in percent, is the same in both directions.
func (r Rule) judge(c Change, noise float64) Change {
	c.Low = max(c.Percent-noise, -100)
	c.High = c.Percent + noise
	switch {
	case r.Kind == Tail:
		noise += tailNoise
	case r.isLoss(c):
		noise = min(noise, r.gross(c, 1))
	}
	return r.decide(c, noise)
}

// judgeBlind decides on a change whose noise is not known.
func (r Rule) judgeBlind(c Change) Change {
	c = r.decide(c, r.gross(c, r.widening()))
	c.Low = -100
	c.High = maxPercent
	if c.Verdict == Same || r.Kind == Tail { // the tail of a software device moves tenfold
		c.Verdict = CannotTell
	}
	return c
}

func (r Rule) decide(c Change, noise float64) Change {
	c.Noise = min(noise, maxPercent)
	switch {
	case math.Abs(c.Percent) <= max(r.Tolerance, noise)+rounding:
		c.Verdict = Same
	case r.isLoss(c):
		c.Verdict = Slower
	default:
		c.Verdict = Faster
	}
	return c
}

func (r Rule) isLoss(c Change) bool { return (c.Percent < 0) == (r.Kind == Rate) }

// gross is the size, in percent, of so many doublings or halvings in the direction of a change.
func (Rule) gross(c Change, doublings float64) float64 {
	return math.Abs(100 * (math.Exp2(math.Copysign(doublings, c.Percent)) - 1))
}

// alpha is one figure's share of the chance of a false alarm.
func (r Rule) alpha() float64 { return significance / float64(max(r.Figures, 1)) }

// widening is how much further the unluckiest of all figures strays than one
// alone: 1.2 times for 5 figures, and 1.5 times for 100.
func (r Rule) widening() float64 { return deviations(r.alpha()) / deviations(significance) }

// deviations is how many standard deviations a normal value exceeds, either way, with this chance.
func deviations(chance float64) float64 { return math.Sqrt2 * math.Erfcinv(chance) }

// PercentChange is the change from one figure to another. Neither is below zero.
func PercentChange(from, to float64) float64 {
	if from == to {
		return 0
	}
	return max(-maxPercent, min((to-from)/from*100, maxPercent))
}

// minScatters is the fewest standard deviations by which a member must stray.
// A small group gives only a rough idea of its own scatter.
const minScatters = 3.5

// CompareGroup judges each of some like samples against their median, which is
// the Old of every change. The scatter of the group counts as noise, and in a
// large enough group it stands in for separate runs. There is at least one sample.
func (r Rule) CompareGroup(members []Sample) []Change {
	var values, noises []float64
	for _, m := range members {
		values = append(values, Median(m.Runs))
		noises = append(noises, m.noise())
	}
	median := r.betterMedian(values)
	scatter := r.scatter(values, median)
	usualNoise := Median(noises)
	changes := make([]Change, len(members))
	for i, m := range members {
		c := changeOf(median, values[i])
		if m.Drifts && max(len(members), len(m.Runs)) < MinRuns {
			changes[i] = r.judgeBlind(c)
		} else {
			changes[i] = r.judge(c, max(scatter, r.widening()*(usualNoise+noises[i])))
		}
	}
	return changes
}

// betterMedian takes the better of two middle values, so that of two twins the slow one is the outlier.
func (r Rule) betterMedian(values []float64) float64 {
	if r.Kind == Rate {
		return UpperMedian(values)
	}
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}

// scatter is how far, in percent, healthy values may lie from their median. The
// standard deviation comes from the median deviation, so that outliers do not
// hide each other.
func (r Rule) scatter(values []float64, median float64) float64 {
	const deviationsPerMedian = 1.4826 // of a normal distribution
	var distances []float64
	for _, v := range values {
		distances = append(distances, math.Abs(PercentChange(median, v)))
	}
	slices.Sort(distances)
	return max(minScatters, deviations(r.alpha())) * deviationsPerMedian * distances[(len(values)-1)/2]
}

// largeLoss is the share of a rate, for one figure alone, whose loss must not pass for noise unseen.
const largeLoss = 0.2

// maxRuns is the most runs that anyone is told to make.
const maxRuns = 100

// Doubts reports whether a figure lost much, although its runs cannot prove
// that it is slower. Such a comparison has neither passed nor failed.
func (r Rule) Doubts(older, newer Sample) bool {
	c := r.Compare(older, newer)
	if c.Verdict == Slower || r.Kind == Tail || !r.isLoss(c) || math.Abs(c.Percent) <= r.Tolerance+rounding {
		return false
	}
	large := -math.Log(1-largeLoss) * r.widening()
	if r.lossOf(logOf(c.Old), logOf(c.New)) <= large {
		return false
	}
	if min(len(older.Runs), len(newer.Runs)) < MinRuns || !older.Drifts && !newer.Drifts {
		return true
	}
	// A fast period of the older runs moves their median, but not the slow runs. More
	// than a third must be slow for that excuse, or a few disturbed runs would hide any loss.
	from := r.slowestFirst(older.Runs)[len(older.Runs)/3]
	to := r.slowestFirst(newer.Runs)[len(newer.Runs)/3]
	return r.lossOf(logOf(from), logOf(to)) > large
}

// lossOf takes logarithms, and is above zero for a loss of any kind.
func (r Rule) lossOf(from, to float64) float64 {
	if r.Kind == Rate {
		return from - to
	}
	return to - from
}

// RunsToDecide returns how many runs each side needs to settle a doubt. It is 0
// if the runs lie so far apart that more of the same would not.
//
// Too few runs do not show the noise, and MinRuns do. From there on, it tries
// the rule on each side's runs twice over, three times over, and so on.
func (r Rule) RunsToDecide(older, newer Sample) int {
	fewest := min(len(older.Runs), len(newer.Runs))
	if fewest < MinRuns {
		return MinRuns
	}
	for times := 2; times*fewest <= maxRuns; times++ {
		if r.Compare(older.repeated(times), newer.repeated(times)).Verdict == Slower {
			return times * fewest
		}
	}
	return 0
}

func (s Sample) repeated(times int) Sample {
	s.Runs = slices.Repeat(s.Runs, times)
	return s
}
