//go:build vm

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rdma-preflight/checks"
	"rdma-preflight/internal/stats"
	"rdma-preflight/internal/testing/guest"
)

func TestGuestDiff(t *testing.T) {
	g := guest.Boot(t)
	g.Must(t, "rdma-preflight -o /tmp/first.json")

	t.Run("an untouched host shows no difference, whatever ran on it", func(t *testing.T) {
		out := g.Must(t, `
			rdma-preflight probe -D 300ms >/dev/null
			rdma-preflight -o /tmp/second.json >/dev/null
			rdma-preflight diff /tmp/first.json /tmp/second.json`)
		if out != "NO DIFFERENCE" {
			t.Errorf("got:\n%s", out)
		}
	})

	t.Run("what standard tools change is shown", func(t *testing.T) {
		out := g.Must(t, `
			dcb pfc set dev eth0 prio-pfc 3:on
			sysctl -q net.core.rmem_max=1048576
			rdma-preflight -o /tmp/third.json >/dev/null
			rdma-preflight diff /tmp/first.json /tmp/third.json`)
		for _, want := range []string{`PFC priorities of eth0 +none -> 3`, `net.core.rmem_max +\d+ -> 1048576`} {
			if !regexp.MustCompile(want).MatchString(out) {
				t.Errorf("%q is missing from:\n%s", want, out)
			}
		}
	})
}

// setMTU also waits for the link, which the change takes down.
func setMTU(b *testing.B, g *guest.Guest, mtu int) {
	g.Must(b, fmt.Sprintf("ip link set eth0 mtu %d; sleep 1; until grep -q 1 /sys/class/net/eth0/carrier; do sleep 0.1; done; sleep 1", mtu))
}

// BenchmarkGuestDiff counts how often diff exits 1 and 3 on two probes of one host:
// with nothing changed, and after the MTU fell from 9000 to 1500.
func BenchmarkGuestDiff(b *testing.B) {
	const runs = 12
	g := guest.Boot(b)
	probes := func(name string) string {
		return fmt.Sprintf("for i in $(seq %d); do rdma-preflight probe -o /out/%s$i.json >/dev/null; done", runs, name)
	}
	g.Must(b, probes("small"))
	setMTU(b, g, 9000)
	g.Must(b, probes("large"))
	file := func(name string, i int) string { return filepath.Join(g.Out, fmt.Sprintf("%s%d.json", name, i+1)) }
	alarms := func(verdict, older, newer string) float64 {
		n := 0
		for i := range runs {
			for j := range runs {
				out, _ := outputOf(b, "diff", file(older, i), file(newer, j))
				if i != j && strings.HasPrefix(out, verdict) {
					n++
				}
			}
		}
		return 100 * float64(n) / (runs * (runs - 1))
	}
	b.ReportMetric(0, "ns/op")
	for exit, verdict := range map[string]string{"1": "REGRESSED", "3": "CANNOT TELL   bandwidth"} {
		b.ReportMetric(alarms(verdict, "small", "small"), "%exit-"+exit+"-unchanged")
		b.ReportMetric(alarms(verdict, "large", "small"), "%exit-"+exit+"-mtu-fell")
	}
}

// BenchmarkGuestBaseline counts how often the quick plan exits 1 and 3 against
// one baseline. An iteration is two runs with nothing changed, one beside a busy
// program, and one after the MTU fell from 9000 to 1500, so that all kinds see
// the same drift. One baseline may be lucky, so diff then takes each unchanged
// report as the baseline of all others. With -artifacts, the reports are kept.
func BenchmarkGuestBaseline(b *testing.B) {
	g := guest.Boot(b)
	var seconds []float64
	exits := map[string]float64{}
	run := func(kind, before string) {
		name := fmt.Sprintf("%02d-%s.json", len(seconds), kind)
		r := g.Run(b, before+"rdma-preflight bench --baseline /out/reports/baseline.json -o /out/reports/"+name)
		if r.Exit == 2 || r.Exit > 3 {
			b.Fatal(r)
		}
		seconds = append(seconds, r.Elapsed.Seconds())
		exits[fmt.Sprintf("exit-%d-%s", r.Exit, kind)]++
	}
	setMTU(b, g, 9000)
	g.Must(b, "mkdir /out/reports; rdma-preflight bench -o /out/reports/baseline.json")
	for b.Loop() {
		run("unchanged", "")
		run("unchanged", "")
		run("busy", `(while :; do :; done) >/dev/null 2>&1 & trap "kill $!" EXIT; `)
		setMTU(b, g, 1500)
		run("mtu-fell", "")
		setMTU(b, g, 9000)
	}
	if err := os.CopyFS(b.ArtifactDir(), os.DirFS(filepath.Join(g.Out, "reports"))); err != nil {
		b.Fatal(err)
	}
	reports := func(kind string) []string {
		files, _ := filepath.Glob(filepath.Join(g.Out, "reports", "*-"+kind+".json"))
		return files
	}
	for _, kind := range []string{"unchanged", "busy", "mtu-fell"} {
		for _, older := range reports("unchanged") {
			for _, newer := range reports(kind) {
				if older != newer {
					_, exit := outputOf(b, "diff", older, newer)
					exits[fmt.Sprintf("pairs-exit-%d-%s", exit, kind)]++
				}
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for kind, count := range exits {
		b.ReportMetric(count, kind)
	}
	b.ReportMetric(stats.Median(seconds), "median-s")
	b.ReportMetric(slices.Max(seconds), "max-s")
}

func outputOf(b *testing.B, args ...string) (output string, exit int) {
	var stdout, stderr strings.Builder
	a := &app{checks: checks.Builtin(), stdout: &stdout, stderr: &stderr}
	exit = a.main(b.Context(), args)
	if exit == 2 {
		b.Fatalf("exit status %d: %s", exit, &stderr)
	}
	return stdout.String(), exit
}
