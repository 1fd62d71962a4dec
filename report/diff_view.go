package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"rdma-preflight/checks"
	"rdma-preflight/host"
	"rdma-preflight/internal/lists"
	"rdma-preflight/internal/text"
	"rdma-preflight/report/internal/view"
)

// Write renders the comparison in the named format.
func (d *Diff) Write(w io.Writer, name string, o Options) error {
	return write(w, diffView{d}, name, o)
}

type diffView struct{ *Diff }

func (d diffView) Data() any { return d.Diff }

func (d diffView) Page(m view.Medium) view.Page {
	page := view.Page{
		Title: d.title(), Time: d.New.Time, Verdict: d.verdict(), Causes: d.causes(), Sections: d.sections(m),
		Properties: []view.Property{
			{Name: "Old", Value: d.Old.summary()},
			{Name: "New", Value: d.New.summary()},
			{Name: "Tolerance", Value: fmt.Sprintf("%g%%", d.Tolerance)},
		},
	}
	if page.Verdict != noDifference {
		page.Notices = []view.Block{notDoneNotices(d.New.Unfinished, m)}
	}
	if !m.IsScreen() {
		return page
	}
	if page.Verdict != noDifference {
		page.Notices = slices.Insert(page.Notices, 0, view.Block(view.Properties{Rows: page.Properties[:2]}))
	}
	for i, s := range page.Sections { // a terminal shows no title of a section
		page.Sections[i].Blocks = []view.Block{view.Card{Title: s.Title, Blocks: s.Blocks}}
	}
	return page
}

func (d diffView) sections(m view.Medium) []view.Section {
	var lost []ValueDiff
	for _, p := range d.LostPorts {
		name := p.Port + text.If(p.PCI != "", " at "+p.PCI) // another card may have its name now
		lost = append(lost, ValueDiff{Name: name, Old: string(host.PortActive), New: p.State})
	}
	measured := d.shiftTables()
	switch {
	case m.IsScreen():
		measured = d.shiftLists(m)
	case m == view.Web:
		measured = append(d.bars(), measured...)
	}
	sections := []view.Section{
		view.NewSection("Lost ports", edits(lost, m)),
		view.NewSection("Measurements", append(measured, d.caveats())...),
		view.NewSection("Findings", d.findings()),
	}
	for _, values := range lists.GroupBy(d.Values, func(v ValueDiff) Section { return v.Section }) {
		sections = append(sections, view.NewSection(view.Capitalized(string(values[0].Section)), edits(values, m)))
	}
	unread := text.If(d.Unread > 0, "Not compared: "+text.Count(d.Unread, "value")+" that only one of the two runs could read.")
	return append(sections, view.NewSection("", view.Asides(unread)))
}

// causes has the figures that fell. Without any, the failed cases say why.
func (d diffView) causes() []view.Cause {
	if d.Undecided {
		return []view.Cause{{Summary: d.whyUndecided()}}
	}
	if len(d.LostPorts) > 0 || d.newlyIncomplete() { // they matter more
		return nil
	}
	var causes []view.Cause
	for _, m := range d.losses() {
		causes = append(causes, view.Cause{Subject: m.Probe, Summary: m.summary(d.Tolerance)})
	}
	return causes
}

// losses returns the figures that got worse, the largest loss first.
func (d *Diff) losses() []MeasurementDiff {
	worse := lists.Where(d.Measurements, func(m MeasurementDiff) bool { return m.Change == Worse })
	slices.SortStableFunc(worse, func(a, b MeasurementDiff) int { return cmp.Compare(b.factor(), a.factor()) })
	return worse
}

func (o Origin) name() string { return cmp.Or(o.Host, "no host name") }

func (o Origin) summary() string {
	return o.name() + ", " + o.hostVerdict().words() + text.If(!o.Time.IsZero(), ", "+o.Time.UTC().Format(timeLayout))
}

func (d diffView) title() string {
	if d.Old.Host == d.New.Host {
		return "Diff of " + d.New.name()
	}
	return "Diff of " + d.Old.name() + " and " + d.New.name()
}

// moved returns the measurements that are not Steady.
func (d *Diff) moved() []MeasurementDiff {
	return lists.Where(d.Measurements, func(m MeasurementDiff) bool { return m.Change != Steady })
}

// isUntold is false of the very same figure, as when a report is compared with itself.
func (m MeasurementDiff) isUntold() bool { return m.CannotTell && m.Old != m.New }

// whyUndecided names the figure that fell most, and says what would decide.
func (d *Diff) whyUndecided() string {
	all := d.undecided()
	if len(all) == 0 { // a saved report may say anything
		return "a figure fell, and cannot be judged"
	}
	worst := slices.MaxFunc(all, func(a, b MeasurementDiff) int { return cmp.Compare(a.factor(), b.factor()) })
	moved := string(worst.Metric) + " " + view.Percent(worst.Percent)
	switch {
	case worst.OtherWork != "":
		return moved + ", but " + worst.OtherWork + "; measure again without it"
	case worst.RunsToDecide == 0 && worst.Software:
		return moved + ", but a software device varies too much for any number of runs to decide; measure again on a quiet machine"
	case worst.RunsToDecide == 0:
		return moved + ", but the runs vary too much for any number of them to decide; find what disturbs them"
	}
	runs := slices.Max(lists.Map(all, func(m MeasurementDiff) int { return m.RunsToDecide }))
	which := "both reports"
	switch {
	case worst.OldRuns >= runs:
		which = "the new report"
	case worst.NewRuns >= runs:
		which = "the baseline"
	}
	return fmt.Sprintf("%s; %d runs would decide: make %s with bench --repeat %[2]d", moved, runs, which)
}

// factor is how many times worse a figure got.
func (m MeasurementDiff) factor() float64 { return max(m.Old/m.New, m.New/m.Old) }

// tally is empty if nothing changed.
func (d diffView) tally() string {
	var counts []string
	add := func(n int, noun string) {
		if n > 0 {
			counts = append(counts, text.Count(n, noun))
		}
	}
	add(len(d.moved()), "measurement")
	add(len(d.Findings), "finding")
	add(len(d.Values), "value")
	return text.If(len(counts) > 0, text.List(counts, len(counts))+" changed")
}

var noDifference = view.Verdict{Code: "no-difference", Words: "No difference", Tone: view.Pass}

func (d diffView) verdict() view.Verdict {
	var worst string
	if losses := d.losses(); len(losses) > 0 {
		worst = string(losses[0].Metric) + " " + cmp.Or(text.If(losses[0].Failure != "", "failed"), view.Percent(losses[0].Percent))
	}
	lost := text.If(len(d.LostPorts) > 0, text.Count(len(d.LostPorts), "port")+" lost")
	tally := view.Join("; ", text.If(d.newlyIncomplete(), "the new report is incomplete"), lost, worst, d.tally())
	switch {
	case d.Regressed:
		return view.Verdict{Code: "regressed", Words: "Regressed", Tone: view.Fail, Tally: tally}
	case d.Undecided:
		return view.Verdict{Code: "cannot-tell", Words: "Cannot tell", Tone: view.Fail, Tally: d.whyUndecided()}
	case tally != "" || d.Old.Verdict != d.New.Verdict:
		return view.Verdict{Code: "changed", Words: "Changed", Tone: view.Warn, Tally: tally}
	case slices.ContainsFunc(d.Measurements, MeasurementDiff.isUntold):
		return view.Verdict{Code: "cannot-tell", Words: "Cannot tell", Tone: view.Unknown, Tally: "too few runs of a software device; nothing else differs"}
	case len(d.SideBySide) > 0 && len(d.refused()) == 0:
		return view.Verdict{Code: "side-by-side", Words: "Side by side", Tone: view.Warn, Tally: "the probes differ in one parameter, and nothing else does"}
	case len(d.NotComparable) > 0:
		return view.Verdict{Code: "not-comparable", Words: "Not comparable", Tone: view.Warn, Tally: "the probes differ, and nothing else does"}
	}
	return noDifference
}

var shiftTones = map[Shift]view.Tone{Worse: view.Fail, Better: view.Pass, Steady: view.Skip}

// result returns the word for how a figure moved, and its tone.
func (m MeasurementDiff) result() (string, view.Tone) {
	word := cmp.Or(text.If(m.isUntold(), "unsure"), string(m.Change))
	switch {
	case m.Undecided:
		return word, view.Warn
	case m.isUntold():
		return word, view.Unknown
	}
	return word, shiftTones[m.Change]
}

func (m MeasurementDiff) hasFewRuns() bool { return m.Software && min(m.OldRuns, m.NewRuns) < MinRuns }

// noise is 0 if it is not known.
func (m MeasurementDiff) noise() float64 {
	if m.CannotTell && m.hasFewRuns() {
		return 0
	}
	return m.Noise
}

// summary returns "bandwidth 92 Gb/s -> 78.2 Gb/s, -15.0%", and the noise if it is above the tolerance.
func (m MeasurementDiff) summary(tolerance float64) string {
	from := string(m.Metric) + " " + view.Amount(m.Old, m.Metric.unit()) + " -> "
	if m.Failure != "" {
		return from + m.Failure
	}
	noise := text.If(m.noise() > tolerance, fmt.Sprintf(" (noise %.0f%%)", m.noise()))
	return view.Join("; ", from+view.Amount(m.New, m.Metric.unit())+", "+view.Percent(m.Percent)+noise, cmp.Or(m.OtherWork, m.Cause))
}

func (s SideBySide) asDiff() MeasurementDiff {
	return MeasurementDiff{Change: "side by side", Probe: s.Probe, Metric: s.Metric, Old: s.Old, New: s.New, Percent: s.Percent}
}

// shiftLists is for a terminal. Of many figures, it lists those that moved or fell, and counts the others.
func (d diffView) shiftLists(medium view.Medium) []view.Block {
	const (
		few       = 3
		mostMoved = 6
	)
	moved := view.Entries{Most: mostMoved}
	folded := map[view.Tone]int{}
	others := lists.Where(d.Measurements, func(m MeasurementDiff) bool { return m.Change != Worse })
	for _, m := range append(d.losses(), others...) {
		word, tone := m.result()
		if medium == view.Screen && len(d.Measurements) > few && (tone == view.Skip || tone == view.Unknown) {
			folded[tone]++
		} else {
			moved.Add(view.Entry{Tone: tone, Label: word, About: m.summary(d.Tolerance), Body: []view.Block{view.Asides(m.Probe)}})
		}
	}
	var rest view.Entries
	if n := folded[view.Unknown]; n > 0 {
		rest.Add(view.Entry{Tone: view.Unknown, Label: "unsure", About: text.Count(n, "figure") + " with too few runs (-v lists them)"})
	}
	if n := folded[view.Skip]; n > 0 {
		rest.Add(view.Entry{Tone: view.Skip, Label: "steady", About: fmt.Sprintf("%s within noise or %g%% (-v lists them)", text.Count(n, "figure"), d.Tolerance)})
	}
	blocks := []view.Block{moved, rest}
	for _, alike := range lists.GroupBy(d.SideBySide, func(s SideBySide) string { return s.Difference }) {
		list := view.Properties{Title: "side by side: " + alike[0].Difference}
		for _, s := range alike {
			list.Rows = append(list.Rows, view.Property{Value: s.asDiff().summary(0), Note: s.Probe})
		}
		blocks = append(blocks, list)
	}
	for _, alike := range lists.GroupBy(d.refused(), func(p UnmatchedProbe) string { return p.Reason }) {
		rows := lists.Map(alike, func(p UnmatchedProbe) view.Property { return view.Property{Value: p.Probe, Tone: view.Skip} })
		blocks = append(blocks, view.Properties{Title: "not comparable: " + alike[0].Reason, Rows: rows, Most: few})
	}
	return blocks
}

func (d diffView) shiftTables() []view.Block {
	shifts := view.Table{Head: []string{"Result", "Probe", "Metric", "Old", "New", "Change", "Noise", "Runs", "Cause"}}
	add := func(m MeasurementDiff, cause string) {
		word, _ := m.result()
		now := cmp.Or(m.Failure, view.Amount(m.New, m.Metric.unit()))
		noise := text.If(m.noise() > 0, fmt.Sprintf("%.1f%%", m.noise()))
		runs := text.If(m.Failure == "" && max(m.OldRuns, m.NewRuns) > 1, fmt.Sprintf("%d and %d", m.OldRuns, m.NewRuns))
		shifts.Add(word, m.Probe, string(m.Metric), view.Amount(m.Old, m.Metric.unit()), now, text.If(m.Failure == "", view.Percent(m.Percent)), noise, runs, cause)
	}
	for _, m := range d.Measurements {
		add(m, cmp.Or(m.OtherWork, m.Cause))
	}
	for _, s := range d.SideBySide {
		add(s.asDiff(), s.Difference)
	}
	refused := view.Table{Title: "Not comparable", Head: []string{"Probe", "Reason"}}
	for _, p := range d.refused() {
		refused.Add(p.Probe, p.Reason)
	}
	return []view.Block{shifts, refused}
}

func (d diffView) caveats() view.Notes {
	var notes []string
	if slices.ContainsFunc(d.Measurements, func(m MeasurementDiff) bool { return m.isUntold() && m.hasFewRuns() }) {
		notes = append(notes, fmt.Sprintf("Cannot tell: a software device drifts between runs by more than one run shows, so only a gross loss is sure. "+
			"To see a smaller one, make both reports with rdma-preflight bench and %d or more runs.", MinRuns))
	}
	if d.OldOtherWork != "" {
		notes = append(notes, view.Sentences("During the old runs, "+d.OldOtherWork, "That may hide a loss, so make a new baseline"))
	}
	return view.Asides(notes...)
}

// bars draws the figures that moved, the worse first, and those that stand side by side.
func (d diffView) bars() []view.Block {
	const maxCharts = 4 // the table has them all
	var charts []view.Block
	add := func(m MeasurementDiff, about string) {
		charts = append(charts, view.Bars{
			Title: view.Capitalized(string(m.Metric)) + ", " + about, About: m.Probe, Unit: m.Metric.unit(),
			Bars: []view.Bar{
				{Label: "old", Value: m.Old, Faded: true},
				{Label: "new" + text.If(m.Failure == "", ", "+view.Percent(m.Percent)), Value: m.New, Missing: text.If(m.Failure != "", "failed")},
			},
		})
	}
	for _, m := range append(d.losses(), lists.Where(d.Measurements, func(m MeasurementDiff) bool { return m.Change == Better })...) {
		add(m, string(m.Change))
	}
	for _, s := range d.SideBySide {
		add(s.asDiff(), "where "+s.Difference)
	}
	return charts[:min(len(charts), maxCharts)]
}

// findings folds those that differ only in their subject.
func (d diffView) findings() view.Entries {
	withoutSubject := func(f FindingDiff) FindingDiff {
		f.Subject = ""
		return f
	}
	list := view.Entries{Kind: "Check"}
	for _, alike := range lists.GroupBy(d.Findings, withoutSubject) {
		f := alike[0]
		subjects := lists.Distinct(alike, func(f FindingDiff) string { return f.Subject })
		list.Add(f.entry(about(subjects, len(subjects))))
	}
	return list
}

func (f FindingDiff) entry(subjects string) view.Entry {
	was := cmp.Or(text.If(f.Old == "", "(new)"), "(was "+string(f.Old)+")")
	return view.Entry{
		Tone: cmp.Or(view.Tone(f.New), view.Skip), Label: text.If(f.New == "", "gone"), Name: f.Check,
		About: view.Join(" ", subjects, was), Text: f.Summary, Advice: text.If(f.Regressed, f.Advice),
	}
}

// edits folds the values that differ only in their subject.
func edits(values []ValueDiff, m view.Medium) view.Block {
	var list view.Properties
	t := view.Table{Head: []string{"Name", "Old", "New", "Applies to"}}
	for _, alike := range lists.GroupBy(values, func(v ValueDiff) ValueDiff { return ValueDiff{Name: v.Name, Old: v.Old, New: v.New} }) {
		v := alike[0]
		subjects := allNames(lists.Distinct(alike, func(v ValueDiff) string { return v.Subject }))
		t.Add(v.Name, v.Old, v.New, subjects)
		from, to := changedWords(v.Old, v.New)
		list.Add(view.Join(" of ", v.Name, subjects), from+" -> "+to)
	}
	if m.IsScreen() {
		return list
	}
	return t
}

// changedWords cuts the words that two long values share, as two kernel command lines do.
func changedWords(from, to string) (string, string) {
	const long = 80
	shared, onlyOld, onlyNew := lists.Pairs(strings.Fields(from), strings.Fields(to), lists.Self)
	isLongList := len(from)+len(to) > long && strings.Contains(from, "=")
	if !isLongList || len(shared) < 3 || len(onlyOld)+len(onlyNew) == 0 {
		return from, to
	}
	shortened := func(words []string) string { return strings.Join(append([]string{"..."}, words...), " ") }
	return shortened(onlyOld), shortened(onlyNew)
}

// Cases has one for each measurement and each changed finding. The first says
// whether the new report is complete, so that there is always a case.
func (d diffView) Cases() []view.Case {
	const name = "not newly incomplete"
	cases := []view.Case{{Class: program, Name: name}}
	if d.newlyIncomplete() {
		cases[0] = incompleteCase(program, name, strings.Join(d.New.Unfinished, "; "))
	}
	for _, p := range d.LostPorts {
		cases = append(cases, regressionCase(view.Case{Class: "lost port", Name: p.Port, Message: "was ACTIVE, is " + p.State}, true))
	}
	for _, m := range d.Measurements {
		c := view.Case{Class: string(m.Metric), Name: m.Probe, Message: m.summary(d.Tolerance)}
		c = regressionCase(c, m.Change == Worse)
		switch {
		case m.Undecided && d.Undecided:
			c = incompleteCase(c.Class, c.Name, c.Message+". Cannot tell: "+d.whyUndecided())
		case m.Undecided:
			c.Outcome = view.Skipped
		case m.isUntold(): // never shown as a pass
			c.Outcome = view.Skipped
			c.Message = "cannot tell from so few runs of a software device: " + c.Message
		}
		cases = append(cases, c)
	}
	for _, p := range d.NotComparable {
		cases = append(cases, view.Case{Class: "not comparable", Name: p.Probe, Outcome: view.Skipped, Message: p.Reason})
	}
	for _, f := range d.Findings {
		message := fmt.Sprintf("%s, was %s: %s", cmp.Or(f.New, "gone"), cmp.Or(f.Old, "absent"), f.Summary)
		c := regressionCase(view.Case{Class: f.Check, Name: f.Check + " " + f.Subject, Message: message}, f.Regressed)
		c.Details = append(c.Details, view.Property{Name: "Next step", Value: f.Advice})
		if f.New == checks.Unknown && !f.Regressed { // never shown as a pass
			c.Outcome = view.Skipped
		}
		cases = append(cases, c)
	}
	return cases
}

func regressionCase(c view.Case, regressed bool) view.Case {
	c.Details = []view.Property{{Name: "Result", Value: c.Message}}
	if regressed {
		c.Outcome = view.Failed
		c.Kind = "regression"
	}
	return c
}

func diffVerdictMetrics(regressed, undecided bool) view.Metrics {
	var m view.Metrics
	m.Gauge("diff_regressed", "1 if the new report is worse than the old one.").PutBool(regressed)
	m.Gauge("diff_undecided", "1 if a figure fell too far to pass, and cannot be judged.").PutBool(undecided)
	return m
}

func (d diffView) Metrics() view.Metrics {
	m := diffVerdictMetrics(d.Regressed, d.Undecided)
	m.Gauge("diff_info", "The hosts of the two reports.").Put(1, "old_host", d.Old.Host, "new_host", d.New.Host)

	m.Gauge("diff_lost_ports", "Number of ports that were active, and are now down or gone.").Put(float64(len(d.LostPorts)))

	shifts := m.Sum("diff_measurements", "Number of figures that moved this way.")
	for shift := range shiftTones {
		shifts.Put(0, "change", string(shift))
	}
	ratio := m.Gauge("diff_measurement_ratio", "A figure of the new report over that of the old one.")
	for _, figure := range d.Measurements {
		shifts.Put(1, "change", string(figure.Change))
		if figure.Failure == "" {
			ratio.Put(1+figure.Percent/100, "probe", figure.Probe, "metric", string(figure.Metric))
		}
	}
	untold := lists.Where(d.Measurements, MeasurementDiff.isUntold)
	m.Gauge("diff_cannot_tell_measurements", "Number of steady figures that cannot be judged.").Put(float64(len(untold)))
	m.Gauge("diff_not_comparable_probes", "Number of probes without a match.").Put(float64(len(d.NotComparable)))

	regressed := lists.Where(d.Findings, func(f FindingDiff) bool { return f.Regressed })
	m.Gauge("diff_changed_findings", "Number of findings whose status changed.").Put(float64(len(d.Findings)))
	m.Gauge("diff_regressed_findings", "Number of findings that got worse and fail the gate.").Put(float64(len(regressed)))

	values := m.Sum("diff_changed_values", "Number of values in this section that changed.")
	for _, section := range []Section{Hardware, Versions, Settings} {
		values.Put(0, "section", string(section))
	}
	for _, v := range d.Values {
		values.Put(1, "section", string(v.Section))
	}
	return m
}

// Rows has one for each figure, and one for each probe that has no match.
func (d diffView) Rows() []view.Row {
	var rows []view.Row
	for _, m := range d.Measurements {
		rows = append(rows, d.figureRow(m, cmp.Or(m.Failure, m.OtherWork, m.Cause)))
	}
	for _, s := range d.SideBySide {
		rows = append(rows, d.figureRow(s.asDiff(), s.Difference))
	}
	for _, p := range d.refused() {
		rows = append(rows, d.figureRow(MeasurementDiff{Probe: p.Probe, Change: "not comparable"}, p.Reason))
	}
	if len(rows) == 0 {
		return []view.Row{d.figureRow(MeasurementDiff{Change: "not measured"}, "these reports have no probes")}
	}
	return rows
}

func (d diffView) figureRow(m MeasurementDiff, note string) view.Row {
	hasBoth := m.Metric != "" && m.Failure == ""
	result, _ := m.result()
	var row view.Row
	row.Text("old_host", d.Old.Host)
	row.Text("new_host", d.New.Host)
	row.Text("probe", m.Probe)
	row.Text("metric", string(m.Metric))
	row.Text("unit", text.If(m.Metric != "", strings.ReplaceAll(m.Metric.unit(), "µ", "u"))) // a spreadsheet may not take the file for UTF-8
	row.Number("old", m.Old, m.Metric != "")
	row.Number("new", m.New, hasBoth)
	row.Number("percent", m.Percent, hasBoth)
	row.Number("noise_percent", m.noise(), m.noise() > 0)
	row.Number("old_runs", float64(m.OldRuns), m.OldRuns > 0)
	row.Number("new_runs", float64(m.NewRuns), m.NewRuns > 0)
	row.Text("result", result)
	row.Text("note", note)
	return row
}
