package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rdma-preflight/host"
)

func sampleProbed(name string, probes ...host.Probe) *Report {
	r := sampleReport(name)
	r.Probes = probes
	return r
}

func shiftsOf(d *Diff) string {
	var words []string
	for _, m := range d.Measurements {
		words = append(words, string(m.Change))
	}
	for _, p := range d.NotComparable {
		words = append(words, p.Reason)
	}
	return strings.Join(words, "; ")
}

func TestDiffOfProbes(t *testing.T) {
	at := func(gbps float64, changes ...func(*host.Probe)) host.Probe {
		p := sampleProbe(host.Single, 65536, gbps)
		for _, change := range changes {
			change(&p)
		}
		return p
	}
	noisy := func(p *host.Probe) {
		p.WindowsGbps = []float64{p.Gbps * 0.8, p.Gbps * 0.9, p.Gbps, p.Gbps * 1.1, p.Gbps * 1.2}
	}
	erratic := func(p *host.Probe) { p.WindowsGbps = []float64{0, 0, p.Gbps, p.Gbps * 2, p.Gbps * 3} }
	tail := func(factor float64) host.Probe {
		p := sampleLatency(2)
		p.Latency.P99 *= factor
		return p
	}
	fewSamples := tail(3)
	fewSamples.Latency.Samples = 200
	for name, c := range map[string]struct {
		older, newer host.Probe
		want         string
	}{
		"within tolerance":      {at(100), at(96), "steady"},
		"exactly tolerance":     {at(100), at(95), "steady"},
		"beyond tolerance":      {at(100), at(94), "worse"},
		"faster":                {at(100), at(110), "better"},
		"nothing arrives":       {at(100), at(0), "worse"},
		"within noise":          {at(100, noisy), at(85, noisy), "steady"},
		"beyond noise":          {at(100, noisy), at(75, noisy), "worse"},
		"beyond any noise":      {at(100, erratic), at(40, erratic), "worse"},
		"only gbps is edited":   {at(100), at(100, func(p *host.Probe) { p.Gbps = 85 }), "worse"},
		"failed":                {at(100), at(0, func(p *host.Probe) { p.Failure = &host.Failure{Stage: "connect"} }), "worse"},
		"latency rises":         {sampleLatency(2), sampleLatency(2.3), "worse; steady"},
		"latency falls":         {sampleLatency(2), sampleLatency(1.7), "better; steady"},
		"the tail wobbles":      {tail(1), tail(1.4), "steady; steady"},
		"the tail doubles":      {tail(1), tail(2), "steady; worse"},
		"a tail of few samples": {tail(1), fewSamples, "steady"},
		"another kind":          {at(100), sampleLatency(2), "one measures latency and the other bandwidth"},
		"other size":            {at(100), at(5, func(p *host.Probe) { p.Size = 64 }), "size was 65536 B, is 64 B"},
		"other operation":       {at(100), at(50, func(p *host.Probe) { p.Op = "read" }), "operation was write, is read"},
		"other queue pairs":     {at(100), at(50, func(p *host.Probe) { p.Parameters.QPs = 4 }), "queue pairs was 1, is 4"},
		"other route":           {at(100), at(50, func(p *host.Probe) { p.Peer = "node2" }), "route was loopback, is to node2"},
		"other port":            {at(100), at(50, func(p *host.Probe) { p.Port = 2 }), "port was mlx5_0:1, is mlx5_0:2"},
		"an MTU by hand":        {at(100), at(50, func(p *host.Probe) { p.Parameters.MTU = 256 }), "MTU was 4096, is 256"},
		"far CPUs by hand":      {at(100), at(50, func(p *host.Probe) { p.Parameters.CPUs = host.CPUs(7) }), "CPUs was 1, is 7"},
		"another near CPU":      {at(100), at(50, func(p *host.Probe) { p.Parameters.CPUs = host.CPUs(2) }), "worse"},
		"no parameters": {at(100), at(50, func(p *host.Probe) {
			p.Parameters = host.Parameters{}
			p.Port = 0
		}), "worse"},
	} {
		d := Compare(sampleProbed("node1", c.older), sampleProbed("node1", c.newer), DefaultTolerance)
		if got := shiftsOf(d); got != c.want || d.Regressed != strings.Contains(c.want, "worse") {
			t.Errorf("%s: got %q, regressed %t; want %q", name, got, d.Regressed, c.want)
		}
		if len(d.NotComparable) > 0 {
			label := "side by side: "
			if name == "another kind" {
				label = "not comparable: "
			}
			mustContain(t, rendered(t, d, "text"), label+c.want)
		}
	}
}

func TestDiffShowsSweepsThatDifferInOneParameterSideBySide(t *testing.T) {
	older := sampleProbed("node1", sampleProbe(host.Single, 64, 4), sampleProbe(host.Single, 65536, 80))
	newer := sampleProbed("node1", sampleProbe(host.Single, 65536, 40), sampleProbe(host.Single, 64, 12))
	for i := range newer.Probes {
		newer.Probes[i].Parameters.QPs = 4
	}
	d := Compare(older, newer, DefaultTolerance)
	if d.Regressed || len(d.NotComparable) != 2 {
		t.Errorf("got %+v", d)
	}
	for _, format := range []string{"text", "markdown", "html", "junit"} {
		mustContain(t, rendered(t, d, format), "queue pairs was 1, is 4", "80 Gb/s", "-50.0%", "200.0%")
	}
	mustLack(t, strings.ToLower(rendered(t, d, "text")), "not comparable")

	newer.Probes[0].Op = "read"
	mustContain(t, rendered(t, Compare(older, newer, DefaultTolerance), "text"), "not comparable: operation was write, is read")
}

func TestDiffBlamesTheHostForItsOwnMTU(t *testing.T) {
	newer := sampleProbed("node1", sampleProbe(host.Single, 65536, 80))
	newer.Ports[0].MTU = 1024
	newer.Probes[0].Parameters.MTU = 1024
	if got := shiftsOf(Compare(sampleProbed("node1", sampleProbe(host.Single, 65536, 92)), newer, DefaultTolerance)); got != "worse" {
		t.Errorf("got %q", got)
	}
}

func softwareRuns(gbps ...float64) *Report {
	r := sampleProbed("node1")
	for _, figure := range gbps {
		p := sampleProbe(host.Single, 65536, figure)
		p.Software = true
		r.Probes = append(r.Probes, p)
	}
	return r
}

func TestDiffCannotTellFromSingleRunsOfASoftwareDevice(t *testing.T) {
	d := Compare(softwareRuns(0.5), softwareRuns(0.3), DefaultTolerance)
	if m := d.Measurements[0]; d.Regressed || !m.CannotTell || m.Change != Steady {
		t.Errorf("got %+v", d)
	}
	if d.ExitCode() != 3 || d.Measurements[0].RunsToDecide != MinRuns {
		t.Errorf("a large loss exits %d: %+v", d.ExitCode(), d)
	}
	mustContain(t, rendered(t, d, "text"), "CANNOT TELL", "-40.0%; 6 runs would decide", "drifts", "rdma-preflight bench")
	mustContain(t, rendered(t, d, "junit"), "<error")
	mustContain(t, rendered(t, d, "prometheus"), "diff_undecided 1")
	small := Compare(softwareRuns(0.5), softwareRuns(0.45), DefaultTolerance)
	if small.ExitCode() != 0 {
		t.Errorf("a small loss exits %d", small.ExitCode())
	}
	mustContain(t, rendered(t, small, "junit"), "<skipped")
	mustContain(t, rendered(t, Compare(softwareRuns(0.5), softwareRuns(0.2), DefaultTolerance), "text"), "REGRESSED")
	mustContain(t, rendered(t, Compare(softwareRuns(0.5), softwareRuns(0.5), DefaultTolerance), "text"), "NO DIFFERENCE")
}

func TestDiffJudgesRepeatedRuns(t *testing.T) {
	baseline := softwareRuns(0.50, 0.52, 0.49, 0.51, 0.48, 0.53)
	d := Compare(baseline, softwareRuns(0.33, 0.34, 0.32, 0.35, 0.31, 0.33), DefaultTolerance)
	if m := d.Measurements[0]; !d.Regressed || m.CannotTell || m.OldRuns != 6 || m.NewRuns != 6 {
		t.Errorf("got %+v", d)
	}
	d = Compare(baseline, softwareRuns(0.39, 0.40, 0.38, 0.41, 0.37, 0.39), DefaultTolerance)
	mustContain(t, rendered(t, d, "text"), "CANNOT TELL", "-22.8%, but a software device varies")
	d = Compare(baseline, softwareRuns(0.47, 0.52, 0.44, 0.45, 0.46, 0.50), DefaultTolerance)
	mustContain(t, rendered(t, d, "text"), "NO DIFFERENCE")

	failsAtLast := softwareRuns(0.50, 0.52, 0.49, 0)
	failsAtLast.Probes[3].Failure = &host.Failure{Stage: "transfer", Cause: "retries exceeded"}
	mustContain(t, rendered(t, Compare(baseline, failsAtLast, DefaultTolerance), "text"), "REGRESSED", "retries exceeded")
}

func TestDiffOfTwinsThatProbedEachOther(t *testing.T) {
	fast := sampleProbe(host.Single, 65536, 92)
	slow := sampleProbe(host.Single, 65536, 37)
	fast.Peer = "node2"
	slow.Peer = "node1"
	slow.Device = "rocep25s0"
	twin := sampleProbed("node2", slow)
	twin.Ports[0].Device = slow.Device
	if got := shiftsOf(Compare(sampleProbed("node1", fast), twin, DefaultTolerance)); got != "worse" {
		t.Errorf("got %q", got)
	}
}

func TestDiffTakesAFixedHostAsItNowStands(t *testing.T) {
	fixed := sampleFix() // from 37 to 55.5
	plain := sampleProbed("node17", sampleProbe(host.Single, 65536, 55))
	if got := shiftsOf(Compare(fixed, plain, DefaultTolerance)); got != "steady" {
		t.Errorf("against the fix: %q", got)
	}
	fixed.Effect = Slower // and so taken back
	if got := shiftsOf(Compare(fixed, plain, DefaultTolerance)); got != "better" {
		t.Errorf("against a fix that was undone: %q", got)
	}
}

func TestDiffOfBareProbes(t *testing.T) {
	bare := func(gbps, p50 float64) *Report {
		return sampleBare(t, fmt.Sprintf(`{"phase": "single", "device": "mlx5_0", "op": "write", "size": 65536,
			"gbps": %g, "mpps": 0.1, "latency_us": {"p50": %g, "p99": 1.9}, "verified": true}`, gbps, p50))
	}
	for _, c := range []struct {
		gbps, p50, tolerance float64
		want                 string
	}{
		{98, 1.22, 5, "steady; steady; steady"},
		{85, 1.2, 5, "worse; steady; steady"},
		{85, 1.2, 20, "steady; steady; steady"},
		{100, 1.4, 5, "steady; worse; steady"},
	} {
		if got := shiftsOf(Compare(bare(100, 1.2), bare(c.gbps, c.p50), c.tolerance)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestDiffMatchesASweepInAnyOrder(t *testing.T) {
	newer := sampleSweep()
	newer.Probes[5].Gbps /= 2
	newer.Probes = slices.Delete(newer.Probes, 0, 1)
	slices.Reverse(newer.Probes)
	d := Compare(sampleSweep(), newer, DefaultTolerance)
	if moved := d.moved(); len(moved) != 1 || moved[0].Probe != "mlx5_0:1 write 64 B, depth 128, loopback" {
		t.Errorf("moved: %+v", moved)
	}
	mustContain(t, rendered(t, d, "text"), "40 figures within noise or 5%", "only in the old report")
}
