package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"rdma-preflight/checks"
	"rdma-preflight/host"
	"rdma-preflight/internal/plain"
	"rdma-preflight/tune"
)

// bytesPerGigabit converts a rate to the base unit that Prometheus asks for.
const bytesPerGigabit = 1e9 / 8

// A gauge is a family of series, each named by its rendered labels. One series
// twice would make node_exporter reject the whole file, so they are map keys.
type gauge struct {
	name, help string
	series     map[string]float64
}

// An exposition is a file of gauges, in the order in which they were declared.
type exposition struct{ gauges []gauge }

func (e *exposition) gauge(name, help string) gauge {
	g := gauge{"rdma_preflight_" + name, help, map[string]float64{}}
	e.gauges = append(e.gauges, g)
	return g
}

// set gives a series its value. Labels are names and values in turn.
func (g gauge) set(value float64, labels ...string) { g.series[renderLabels(labels)] = value }

func (g gauge) add(value float64, labels ...string) { g.series[renderLabels(labels)] += value }

func renderLabels(labels []string) string {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		value := strings.ReplaceAll(strings.ReplaceAll(plain.Line(pair[1]), `\`, `\\`), `"`, `\"`)
		pairs = append(pairs, pair[0]+`="`+value+`"`)
	}
	if len(pairs) == 0 {
		return ""
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// writePrometheus writes gauges for node_exporter's textfile collector. No
// label holds a summary or a reading, which would start a new series each run.
func writePrometheus(w io.Writer, r *Report, _ Options) error {
	var out strings.Builder
	for _, g := range gaugesOf(r) {
		if len(g.series) > 0 {
			fmt.Fprintf(&out, "# HELP %s %s\n# TYPE %[1]s gauge\n", g.name, g.help)
		}
		for _, labels := range slices.Sorted(maps.Keys(g.series)) {
			fmt.Fprintln(&out, g.name+labels, strconv.FormatFloat(g.series[labels], 'f', -1, 64))
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func gaugesOf(r *Report) []gauge {
	var e exposition
	e.verdict(r)
	e.findings(r)
	e.ports(r)
	e.probes(r)
	e.tuning(r)
	return e.gauges
}

func (e *exposition) verdict(r *Report) {
	e.gauge("ready", "1 if the host is ready, 0 if it is not or the run was incomplete.").set(oneIf(r.Verdict == Ready))
	verdict := e.gauge("verdict", "1 for the verdict of the report, 0 for the others.")
	for _, v := range []Verdict{Ready, NotReady, Incomplete} {
		verdict.set(oneIf(r.Verdict == v), "verdict", string(v))
	}
	if !r.Time.IsZero() {
		e.gauge("report_timestamp_seconds", "When the report was made.").set(float64(r.Time.Unix()))
	}
	var profile, source, kernel string
	if r.Profile != nil {
		profile = r.Profile.Name
	}
	if r.Facts != nil {
		source, kernel = string(r.Facts.Source), r.Facts.Kernel.Or("")
	}
	e.gauge("info", "What was judged, and by what.").set(1,
		"host", reportedHost(r), "kernel", kernel, "source", source, "profile", profile, "command", r.Command, "version", r.Version)
	notes := e.gauge("note_info", "A note that was given with --note.")
	for key, value := range r.Notes {
		notes.set(1, "key", key, "value", value)
	}
}

func (e *exposition) findings(r *Report) {
	totals := e.gauge("findings", "Number of findings with this status.")
	worst := e.gauge("check_status", "1 for the worst status among the findings of a check, 0 for the others.")
	subjects := e.gauge("subject_findings", "Number of findings that fail, warn or are unknown, by what they are about.")
	waived := e.gauge("waived_findings", "Number of findings that the profile waives.")
	waived.set(0)
	for _, f := range r.Findings {
		totals.add(1, "status", string(f.Status))
		waived.add(oneIf(f.Waived != ""))
		if needsAttention(f.Status) {
			subjects.add(1, "check", f.Check, "subject", f.Subject, "status", string(f.Status))
		}
	}
	byCheck := groupedBy(r.Findings, func(f checks.Finding) string { return plain.Line(f.Check) })
	for _, status := range []checks.Status{checks.Fail, checks.Warn, checks.Unknown, checks.Pass, checks.Skip} {
		totals.add(0, "status", string(status))
		for _, findings := range byCheck {
			f := slices.MinFunc(findings, func(a, b checks.Finding) int { return a.Status.Compare(b.Status) })
			worst.set(oneIf(f.Status == status), "check", f.Check, "status", string(status))
		}
	}
}

func (e *exposition) ports(r *Report) {
	active := e.gauge("port_active", "1 if a port that counts is ACTIVE.")
	rate := e.gauge("port_rate_bytes_per_second", "Signalling rate of the port.")
	ceiling := e.gauge("port_ceiling_bytes_per_second", "The most that the port and its PCIe path can carry.")
	for _, p := range r.Ports {
		labels := []string{"device", p.Device, "port", strconv.Itoa(p.Port)}
		if p.State != "" {
			active.set(oneIf(p.State == host.PortActive), labels...)
		}
		if p.RateGbps > 0 {
			rate.set(p.RateGbps*bytesPerGigabit, labels...)
		}
		if p.CeilingGbps > 0 {
			ceiling.set(p.CeilingGbps*bytesPerGigabit, labels...)
		}
	}
	if f := r.Facts; f != nil {
		devices := e.gauge("device_info", "An RDMA device, with its firmware and driver.")
		for _, d := range f.Devices {
			devices.set(1, "device", d.Name, "product", adapterName(f, d), "board", d.Board, "firmware", d.Firmware.Or(""),
				"driver", d.Driver, "driver_version", f.Software.Modules[d.Driver].Version)
		}
	}
}

func (e *exposition) probes(r *Report) {
	success := e.gauge("probe_success", "1 if the probe ran to its end.")
	verified := e.gauge("probe_verified", "1 if the probe found its payload intact.")
	bandwidth := e.gauge("probe_bandwidth_bytes_per_second", "Median bandwidth of the probe.")
	messages := e.gauge("probe_messages_per_second", "Message rate of the probe.")
	latency := e.gauge("probe_latency_seconds", "Latency of the probe at a percentile.")
	// Runs of one probe are one series, which holds their median.
	for _, runs := range groupedBy(r.Probes, func(p host.Probe) string { return renderLabels(probeLabels(p)) }) {
		labels := probeLabels(runs[0])
		all := func(holds func(host.Probe) bool) float64 {
			return oneIf(!slices.ContainsFunc(runs, func(p host.Probe) bool { return !holds(p) }))
		}
		success.set(all(func(p host.Probe) bool { return p.Failure == nil && !p.Interrupted }), labels...)
		verified.set(all(func(p host.Probe) bool { return p.Verified }), labels...)
		if f, ok := pooledFigures(runs)[Bandwidth]; ok {
			bandwidth.set(f.value*bytesPerGigabit, labels...)
		}
		if mpps := medianOfRuns(runs, func(p host.Probe) float64 { return p.Mpps }); mpps > 0 {
			messages.set(mpps*1e6, labels...)
		}
		for i, percentile := range []string{"50", "99", "99.9", "100"} {
			us := medianOfRuns(runs, func(p host.Probe) float64 {
				l := cmp.Or(p.Latency, &host.Latency{})
				return []float64{l.P50, l.P99, l.P999, l.Max}[i]
			})
			if us > 0 {
				latency.set(us/1e6, append(slices.Clip(labels), "percentile", percentile)...)
			}
		}
	}
}

// medianOfRuns is the median of a figure over the runs that have it, or 0.
func medianOfRuns(runs []host.Probe, figure func(host.Probe) float64) float64 {
	var values []float64
	for _, p := range runs {
		if v := figure(p); v > 0 && p.Failure == nil {
			values = append(values, v)
		}
	}
	if len(values) == 0 {
		return 0
	}
	return quantileOf(values, 0.5)
}

func probeLabels(p host.Probe) []string {
	number := func(n int) string { return ifPositive(n, strconv.Itoa) }
	return []string{
		"phase", string(p.Phase), "device", p.Device, "port", number(p.Port), "peer", p.Peer, "op", p.Op, "size", strconv.Itoa(p.Size),
		"qps", number(p.Parameters.QPs), "threads", number(p.Parameters.Threads), "tx_depth", number(p.Parameters.TxDepth),
		"bidirectional", strconv.FormatBool(isTwoWay(p)),
	}
}

func (e *exposition) tuning(r *Report) {
	changes := e.gauge("changes", "Number of changes with this result.")
	for _, result := range []tune.Result{tune.Planned, tune.Applied, tune.Held, tune.Failed, tune.Undone} {
		changes.set(0, "result", string(result))
	}
	for _, c := range r.Changes {
		changes.add(1, "result", string(c.Result))
	}
	if r.Effect != "" {
		effect := e.gauge("fix_effect", "1 for the measured effect of the fix, 0 for the others.")
		for _, kind := range []Effect{Faster, Slower, NoChange} {
			effect.set(oneIf(r.Effect == kind), "effect", string(kind))
		}
	}
	ratio := e.gauge("fix_bandwidth_ratio", "Bandwidth after the changes of a check, or after all, over that before.")
	for _, step := range append(slices.Clip(r.Steps), Step{Check: "all", EffectSize: r.EffectSize}) {
		if step.EffectSize != nil {
			ratio.set(1+step.EffectSize.Percent/100, "check", step.Check)
		}
	}
	if run := r.Run; run != nil {
		e.gauge("run_exit_code", "Exit status of the command that run started.").set(float64(run.ExitCode))
		e.gauge("run_duration_seconds", "How long that command took.").set(run.Seconds)
		growth := e.gauge("run_port_events", "Growth of an error or congestion counter while that command ran.")
		for port, counters := range run.CounterGrowth {
			for name, n := range counters {
				growth.add(float64(n), "subject", port, "event", name)
			}
		}
	}
}
