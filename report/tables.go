package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"rdma-preflight/checks"
	"rdma-preflight/host"
	"rdma-preflight/internal/plain"
	"rdma-preflight/tune"
)

// A table is a part of a report in words. Markdown, HTML and JUnit all print
// the same tables, and each makes the cells harmless in its own way.
type table struct {
	Title string
	Head  []string
	Rows  [][]string
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

// trimmed returns the table without the columns that hold nothing.
func (t *table) trimmed() table {
	out := table{Title: t.Title, Rows: make([][]string, len(t.Rows))}
	for column, head := range t.Head {
		if slices.ContainsFunc(t.Rows, func(row []string) bool { return row[column] != "" }) {
			out.Head = append(out.Head, head)
			for i, row := range t.Rows {
				out.Rows[i] = append(out.Rows[i], row[column])
			}
		}
	}
	return out
}

func nonEmptyTables(tables ...table) []table {
	return slices.DeleteFunc(tables, func(t table) bool { return len(t.Rows) == 0 })
}

type namedValue struct{ Name, Value string }

func sortedPairs(m map[string]string) []namedValue {
	var pairs []namedValue
	for _, name := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, namedValue{name, m[name]})
	}
	return pairs
}

const stampLayout = "2006-01-02 15:04:05 UTC"

// verdictInWords is the verdict as a heading gives it.
func verdictInWords(r *Report) string {
	switch {
	case r.Verdict == Incomplete:
		return "Incomplete"
	case r.Verdict != Ready:
		return "Not ready"
	case slices.ContainsFunc(r.Findings, func(f checks.Finding) bool { return f.Status == checks.Warn }):
		return "Ready, untuned"
	}
	return "Ready"
}

// circumstances says when and how a report was made, and ends in the notes.
func circumstances(r *Report) []namedValue {
	var pairs []namedValue
	add := func(name, value string) {
		if value != "" {
			pairs = append(pairs, namedValue{name, value})
		}
	}
	if !r.Time.IsZero() {
		add("Date", r.Time.UTC().Format(stampLayout))
	}
	add("Command", r.Command)
	if r.Profile != nil {
		add("Profile", r.Profile.Name)
	}
	for _, status := range r.FailOn {
		add("Also fails on", string(status))
	}
	if f := r.Facts; f != nil {
		add("Source", map[host.Source]string{host.Tree: "a copy of /sys and /proc", host.Sample: "a made-up sample host"}[f.Source])
		if f.Peer != nil {
			add("Peer", strings.TrimSpace(f.Peer.Hostname+" ("+f.Peer.Address+")"))
		}
	}
	add("rdma-preflight", r.Version)
	return append(pairs, sortedPairs(r.Notes)...)
}

func portName(p checks.Port) string { return fmt.Sprintf("%s:%d", p.Device, p.Port) }

func portsTable(r *Report) table {
	t := table{Title: "Ports", Head: []string{"Port", "Adapter", "Fabric", "State", "Rate", "Ceiling", "Limited by", "NUMA node", "RDMA MTU"}}
	for _, p := range r.Ports {
		node := ""
		if p.NUMANode >= 0 {
			node = strconv.Itoa(p.NUMANode)
		}
		t.add(portName(p), p.Product, string(p.Fabric), string(p.State), ifPositive(p.RateGbps, plain.Gbps),
			ifPositive(p.CeilingGbps, plain.Gbps), narrowestPart(p), node, ifPositive(p.MTU, strconv.Itoa))
	}
	return t.trimmed()
}

// narrowestPart names what sets a port's ceiling.
func narrowestPart(p checks.Port) string {
	for _, hop := range p.Path {
		if hop.Address == p.LimitedBy && hop.Link != (host.Link{}) {
			return fmt.Sprintf("PCIe %s at %s", hop.Link, hop.Address)
		}
	}
	if p.LimitedBy == checks.ByPort {
		return "the wire"
	}
	return p.LimitedBy
}

// ifPositive words a figure, or returns nothing for one that was not recorded.
func ifPositive[T int | uint64 | float64](v T, show func(T) string) string {
	if v > 0 {
		return show(v)
	}
	return ""
}

func changesTable(r *Report) table {
	t := table{Title: "Changes", Head: []string{"Check", "Setting", "Before", "After", "Result", "Remark"}}
	// A fix of 256 CPUs is one row.
	for _, alike := range groupedBy(r.Changes, func(c tune.Change) [7]string {
		return [7]string{c.Check, withoutNumbers(c.Setting), c.From, c.To, string(c.Result), c.Reason, c.Warning}
	}) {
		c := alike[0]
		var settings []string
		for _, other := range alike {
			settings = append(settings, other.Setting)
		}
		remarks := []string{c.Reason, c.Warning}
		if c.DropsLink {
			remarks = append(remarks, "May drop the link")
		}
		t.add(c.Check, plain.List(settings, 3), c.From, c.To, string(c.Result), sentences(remarks...))
	}
	return t.trimmed()
}

func withoutNumbers(s string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r >= '0' && r <= '9' }), "#")
}

// sentences joins what is not empty, with a full stop after each.
func sentences(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, strings.TrimSuffix(part, ".")+".")
		}
	}
	return strings.Join(kept, " ")
}

// effectTable has the effect of a whole fix, and that of each of its steps.
func effectTable(r *Report) table {
	t := table{Title: "Effect", Head: []string{"Changes", "Effect", "Before", "After", "Change", "Interval"}}
	add := func(what string, effect Effect, size *EffectSize) {
		word := cmp.Or(string(effect), "not measured")
		if size == nil {
			t.add(what, word, "", "", "", "")
			return
		}
		t.add(what, word, plain.Gbps(size.BeforeGbps), plain.Gbps(size.AfterGbps), percentWithSign(size.Percent),
			percentWithSign(size.LowPercent)+" to "+percentWithSign(size.HighPercent))
	}
	for _, step := range r.Steps {
		add(step.Check, step.Effect, step.EffectSize)
	}
	switch {
	case r.Effect != "":
		add("all", r.Effect, r.EffectSize)
	case r.NotMeasured != "":
		add("all", Effect("not measured: "+r.NotMeasured), nil)
	}
	return t.trimmed()
}

func percentWithSign(percent float64) string { return fmt.Sprintf("%+.1f%%", percent) }

func runTable(r *Report) table {
	t := table{Title: "Command", Head: []string{"Command", "Exit status", "Time", "Counters that grew"}}
	if run := r.Run; run != nil {
		var grown []string
		for _, port := range slices.Sorted(maps.Keys(run.CounterGrowth)) {
			grown = append(grown, port+": "+growthInWords(run.CounterGrowth[port]))
		}
		t.add(commandInWords(run.Command), strconv.Itoa(run.ExitCode), threeDigits(run.Seconds)+" s",
			cmp.Or(strings.Join(grown, "; "), absent))
	}
	return t
}

// commandInWords quotes the arguments that a shell would otherwise take apart.
func commandInWords(args []string) string {
	words := slices.Clone(args)
	for i, arg := range words {
		if arg == "" || strings.ContainsAny(arg, " \t\n'\"\\$`&|;<>()*?[]{}#~!") {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func growthInWords(growth map[string]uint64) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(growth)) {
		words = append(words, fmt.Sprintf("%s +%d", name, growth[name]))
	}
	return strings.Join(words, ", ")
}

// inventoryTables has a table for each section. Subjects that agree share a row.
func inventoryTables(r *Report) []table {
	items := slices.DeleteFunc(inventory(r), func(it item) bool { return it.lacking })
	rows := groupedBy(items, func(it item) [3]string { return [3]string{string(it.section), it.name, it.value} })
	var tables []table
	for _, section := range []Section{Hardware, Versions, Settings} {
		t := table{Title: section.title(), Head: []string{"Name", "Value", "Applies to"}}
		for _, alike := range rows {
			if alike[0].section != section {
				continue
			}
			var subjects []string
			for _, it := range alike {
				subjects = append(subjects, it.subject)
			}
			t.add(alike[0].name, alike[0].value, strings.Join(subjects, ", "))
		}
		tables = append(tables, t.trimmed())
	}
	return nonEmptyTables(tables...)
}
