package stats

import (
	"math"
	"math/rand/v2"
	"testing"
)

// A device is a model of how runs differ. All its sizes are of logarithms.
type device struct {
	scatter    float64 // the standard deviation of runs
	drift      float64 // that of whole samples
	fastPeriod float64 // what a period of up to half of a sample's runs gains
	disturbed  float64 // the chance that a run loses up to a half
	drifts     bool
}

var (
	adapter     = device{scatter: 0.01, drift: 0.005, disturbed: 0.02}
	softAdapter = device{scatter: 0.08, drift: 0.04, fastPeriod: 0.4, disturbed: 0.02, drifts: true}
)

func (d device) sample(random *rand.Rand, kind Kind, speed float64, runs int) Sample {
	s := Sample{Drifts: d.drifts, Within: d.scatter}
	level := math.Log(speed) + d.drift*random.NormFloat64()
	fast := random.IntN(runs/2 + 2)
	for i := range runs {
		run := level + d.scatter*random.NormFloat64()
		if i < fast {
			run += d.fastPeriod
		}
		if random.Float64() < d.disturbed {
			run -= math.Ln2 * random.Float64()
		}
		if kind != Rate {
			run = -run
		}
		s.Runs = append(s.Runs, math.Exp(run))
	}
	return s
}

// An experiment compares reports of some figures, the first of which changes its speed.
type experiment struct {
	device        device
	figures, runs int
	speed         float64
}

// alarms is the share of comparisons that call any figure slower.
func (e experiment) alarms(kind Kind) float64 {
	const trials = 200
	random := rand.New(rand.NewPCG(1, 2))
	rule := Rule{Kind: kind, Tolerance: 5, Figures: e.figures}
	alarms := 0.0
	for range trials {
		speed := e.speed
		for range e.figures {
			older := e.device.sample(random, kind, 1, e.runs)
			newer := e.device.sample(random, kind, speed, e.runs)
			speed = 1
			if rule.Compare(older, newer).Verdict == Slower {
				alarms++
				break
			}
		}
	}
	return alarms / trials
}

func TestFalseAlarmsAreRareHoweverManyFiguresThereAre(t *testing.T) {
	for _, e := range []experiment{
		{adapter, 4, 12, 1}, {adapter, 60, 6, 1}, {adapter, 60, 8, 1},
		{softAdapter, 1, 19, 1}, {softAdapter, 4, 12, 1}, {softAdapter, 60, 8, 1},
		{softAdapter, 1, 1, 1}, {softAdapter, 23, 1, 1},
	} {
		for _, kind := range []Kind{Rate, Time} {
			got := e.alarms(kind)
			t.Logf("%d figures of %d runs, drifts %t: %.1f%%", e.figures, e.runs, e.device.drifts, 100*got)
			if got > 0.05 {
				t.Errorf("%+v, kind %d: %.1f%% false alarms", e, kind, 100*got)
			}
		}
	}
}

func TestOneSlowerFigureIsFound(t *testing.T) {
	for _, e := range []experiment{
		{adapter, 1, 1, 0.9}, {adapter, 4, 12, 0.9}, {adapter, 60, 8, 0.85},
		{softAdapter, 1, 19, 0.6}, {softAdapter, 4, 12, 0.55}, {softAdapter, 1, 1, 0.25},
	} {
		for _, kind := range []Kind{Rate, Time} {
			got := e.alarms(kind)
			t.Logf("%d figures of %d runs, drifts %t, speed %g: %.1f%%", e.figures, e.runs, e.device.drifts, e.speed, 100*got)
			if got < 0.9 {
				t.Errorf("%+v, kind %d: found in %.1f%%", e, kind, 100*got)
			}
		}
	}
}

func TestVerdictFollowsFromToleranceAndNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		rule := Rule{Kind: Kind(random.IntN(3)), Tolerance: 20 * random.Float64(), Figures: random.IntN(100)}
		d := []device{adapter, softAdapter}[random.IntN(2)]
		older := d.sample(random, rule.Kind, 1, 1+random.IntN(12))
		newer := d.sample(random, rule.Kind, math.Exp(random.NormFloat64()/2), 1+random.IntN(12))
		if random.IntN(10) == 0 {
			newer.Runs[0] = 0
		}
		c := rule.Compare(older, newer)
		moved := c.Verdict == Slower || c.Verdict == Faster
		beyond := math.Abs(c.Percent) > max(rule.Tolerance, c.Noise)+rounding
		if moved != beyond && c.Verdict != CannotTell || !(c.Low <= c.Percent && c.Percent <= c.High && c.High <= 2*maxPercent) {
			t.Fatalf("%+v of %v and %v gives %+v", rule, older, newer, c)
		}
		if same := rule.Compare(older, older).Verdict; same == Slower || same == Faster {
			t.Fatalf("%v differs from itself", older)
		}
	}
}

func TestRule(t *testing.T) {
	runs := func(values ...float64) Sample { return Sample{Runs: values} }
	soft := func(values ...float64) Sample { return Sample{Runs: values, Drifts: true} }
	noisy := func(value float64) Sample { return Sample{Runs: []float64{value}, Within: 0.05} }
	steady := runs(100, 101, 99, 100, 102, 98, 100, 101)
	for name, c := range map[string]struct {
		rule         Rule
		older, newer Sample
		want         Verdict
	}{
		"beyond the noise of one figure": {Rule{Figures: 1}, noisy(100), noisy(88), Slower},
		"but not that of many":           {Rule{Figures: 50}, noisy(100), noisy(88), Same},
		"few runs that disagree":         {Rule{}, runs(100, 80, 120), runs(85), Same},
		"one run of software":            {Rule{}, soft(100), soft(60), CannotTell},
		"many runs against one":          {Rule{}, steady, soft(60), CannotTell},
		"a gross loss":                   {Rule{}, soft(100), soft(45), Slower},
		"which one of a sweep may have":  {Rule{Figures: 23}, soft(100), soft(45), CannotTell},
		"a gross time":                   {Rule{Kind: Time}, soft(10), soft(21), Slower},
		"the tail of software":           {Rule{Kind: Tail}, soft(10), soft(90), CannotTell},
		"a disturbed run hides nothing":  {Rule{}, steady, runs(85, 86, 84, 85, 40, 87, 83, 85), Slower},
		"nor do stalled runs":            {Rule{}, steady, runs(30, 0, 31, 0, 29, 0, 30, 32), Slower},
		"a small, sure loss":             {Rule{Tolerance: 1}, runs(100, 100, 100, 100, 100, 100), runs(98, 98, 98, 98, 98, 98), Slower},
		"a fifth of an adapter's rate":   {Rule{}, steady, runs(80, 81, 79, 80, 82, 78), Slower},
		"is drift for software":          {Rule{Figures: 4}, steady, soft(80, 81, 79, 80, 82, 78), Same},
		"but not within seconds":         {Rule{Figures: 4, BackToBack: true}, steady, soft(80, 81, 79, 80, 82, 78), Slower},
		"and a third is never drift":     {Rule{Figures: 4}, steady, soft(66, 67, 65, 66, 68, 64), Slower},
		"a small loss may be drift":      {Rule{Tolerance: 1}, soft(100, 100, 100, 100, 100, 100), soft(98, 98, 98, 98, 98, 98), Same},
	} {
		if got := c.rule.Compare(c.older, c.newer); got.Verdict != c.want {
			t.Errorf("%s: got %+v, want verdict %d", name, got, c.want)
		}
	}
}

func TestGroupOfAnySizeHasOnlyItsTrueOutlier(t *testing.T) {
	const trials = 40
	random := rand.New(rand.NewPCG(5, 6))
	ports := device{scatter: 0.002, drift: 0.02}
	for _, size := range []int{64, 2000} {
		falseAlarms := 0
		for range trials {
			members := []Sample{ports.sample(random, Rate, 0.8, 1)}
			for len(members) < size {
				members = append(members, ports.sample(random, Rate, 1, 1))
			}
			changes := Rule{Tolerance: 5, Figures: size}.CompareGroup(members)
			if changes[0].Verdict != Slower {
				t.Errorf("of %d, the slow one is %+v", size, changes[0])
			}
			for _, c := range changes[1:] {
				if c.Verdict == Slower {
					falseAlarms++
				}
			}
		}
		if falseAlarms > trials/20 {
			t.Errorf("%d false alarms in %d groups of %d", falseAlarms, trials, size)
		}
	}
}

func TestSmallGroupOfSoftwareDevices(t *testing.T) {
	var members []Sample
	for _, gbps := range []float64{1, 1, 1, 0.7, 0.2} {
		members = append(members, Sample{Runs: []float64{gbps}, Drifts: true})
	}
	changes := Rule{Tolerance: 5, Figures: len(members)}.CompareGroup(members)
	if changes[3].Verdict != CannotTell || changes[4].Verdict != Slower {
		t.Errorf("got %+v", changes)
	}
}

func TestDoubts(t *testing.T) {
	runs := func(values ...float64) Sample { return Sample{Runs: values} }
	soft := func(values ...float64) Sample { return Sample{Runs: values, Drifts: true} }
	steady := runs(100, 101, 99, 100, 102, 98)
	for name, c := range map[string]struct {
		rule         Rule
		older, newer Sample
		doubts       bool
		runs         int
	}{
		"three runs of software":  {Rule{Figures: 3}, soft(100, 99, 101), soft(60, 61, 60), true, MinRuns},
		"three noisy runs":        {Rule{}, runs(100, 50, 140), runs(60, 61, 60), true, MinRuns},
		"a time":                  {Rule{Kind: Time}, soft(10), soft(16), true, MinRuns},
		"one stalled run in six":  {Rule{}, runs(100, 101, 99, 100, 102, 50), runs(70, 71, 69, 70, 72, 68), true, 0},
		"runs that overlap a bit": {Rule{}, runs(100, 101, 99, 100, 102, 98), runs(70, 71, 69, 70, 72, 103), true, 2 * MinRuns},
		"a small loss":            {Rule{}, soft(100), soft(85), false, 0},
		"a gain":                  {Rule{}, soft(100), soft(160), false, 0},
		"within the tolerance":    {Rule{Tolerance: 45}, soft(100), soft(60), false, 0},
		"a tail":                  {Rule{Kind: Tail}, soft(10), soft(90), false, 0},
		"a loss that is proven":   {Rule{}, steady, runs(60, 61, 60, 59, 60, 62), false, 0},
		"two slow runs are no period": {
			Rule{Figures: 4}, soft(101, 100, 92, 107, 101, 99, 106, 100, 102, 103, 65, 58), soft(71, 67, 67, 69, 69, 70, 67, 69, 69, 69, 72, 71), true, 0,
		},
		"nor are three of a time": {
			Rule{Kind: Time, Figures: 4}, soft(20, 21, 32, 31, 33, 20, 19, 20, 21, 20, 20, 19), soft(30, 31, 30, 29, 30, 32, 30, 31, 29, 30, 30, 31), true, 0,
		},
		"a fast period has passed": {Rule{}, soft(150, 151, 149, 150, 100, 100, 101, 99, 150), soft(100, 101, 99, 100, 102, 98, 100, 101), false, 0},
	} {
		if got := c.rule.Doubts(c.older, c.newer); got != c.doubts {
			t.Errorf("%s: doubts is %t", name, got)
		}
		if got := c.rule.RunsToDecide(c.older, c.newer); c.doubts && got != c.runs {
			t.Errorf("%s: %d runs would decide, want %d", name, got, c.runs)
		}
	}
}

// passes is the share of comparisons in which no figure is slower or in doubt.
func (e experiment) passes() float64 {
	const trials = 200
	random := rand.New(rand.NewPCG(1, 2))
	rule := Rule{Tolerance: 5, Figures: e.figures}
	passes := float64(trials)
	for range trials {
		speed := e.speed
		for range e.figures {
			older := e.device.sample(random, Rate, 1, e.runs)
			newer := e.device.sample(random, Rate, speed, e.runs)
			speed = 1
			if rule.Compare(older, newer).Verdict == Slower || rule.Doubts(older, newer) {
				passes--
				break
			}
		}
	}
	return passes / trials
}

func TestDoubtsAreRareUnlessMuchIsLost(t *testing.T) {
	for e, want := range map[experiment]struct{ least, most float64 }{
		{adapter, 4, 3, 1}: {0.99, 1}, {adapter, 60, 8, 1}: {0.99, 1},
		{softAdapter, 1, 19, 1}: {0.95, 1}, {softAdapter, 4, 12, 1}: {0.95, 1}, {softAdapter, 60, 8, 1}: {0.8, 1},
		{softAdapter, 3, 3, 1}: {0.5, 1}, // so few runs of such a device often cannot be judged
		{adapter, 4, 3, 0.6}:   {0, 0}, {softAdapter, 4, 12, 0.6}: {0, 0.1}, {softAdapter, 3, 3, 0.6}: {0, 0.15},
	} {
		got := e.passes()
		if got < want.least || got > want.most {
			t.Errorf("%+v: %.1f%% pass", e, 100*got)
		}
		t.Logf("%d figures of %d runs, drifts %t, speed %g: %.1f%% pass", e.figures, e.runs, e.device.drifts, e.speed, 100*got)
	}
}
