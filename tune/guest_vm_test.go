//go:build vm

package tune_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rdma-preflight/internal/testing/guest"
	"rdma-preflight/internal/testing/testtool"
	"rdma-preflight/report"
	"rdma-preflight/tune"
)

// settings shows everything that a fix may change in the guest, with standard tools.
const settings = `
nic=$(ls /sys/bus/pci/devices/0000:81:00.0/net)
until [ "$(</sys/class/net/$nic/carrier)" = 1 ]; do sleep 0.1; done
grep . /sys/devices/system/cpu/cpufreq/policy*/scaling_governor \
	/sys/devices/system/node/node*/hugepages/hugepages-2048kB/nr_hugepages \
	/proc/sys/net/core/[rw]mem_max /proc/sys/net/ipv4/tcp_[rw]mem /proc/sys/kernel/numa_balancing
for irq in /sys/bus/pci/devices/0000:81:00.0/msi_irqs/*; do echo "irq on $(</proc/irq/${irq##*/}/smp_affinity_list)"; done
echo "mtu $(</sys/class/net/$nic/mtu)"
ethtool -c $nic | grep -v '^Coalesce'; ethtool -a $nic | grep -v '^Pause\|negotiated'
dcb pfc show dev $nic; dcb ets show dev $nic; dcb app show dev $nic
cd /sys/kernel/config/rdma_cm; echo "folders:" *
if mkdir rxe0 2>/dev/null; then made=rxe0; fi
echo "tos $(<rxe0/ports/1/default_roce_tos)"; [ -z "${made-}" ] || rmdir rxe0
echo "acs $(setpci -s 80:00.0 ECAP_ACS+6.w)"
`

// A lab is a guest, and its settings as they were at boot.
type lab struct {
	*guest.Guest
	untuned string
}

func boot(tb testing.TB, options ...string) lab {
	tb.Helper()
	g := guest.Boot(tb, options...)
	return lab{g, g.Must(tb, settings)}
}

// report runs the program, and wants this exit status and a JSON report.
func (l lab) report(tb testing.TB, exit int, args string) *report.Report {
	tb.Helper()
	result := l.Run(tb, "rdma-preflight "+args+" --format json")
	var r report.Report
	err := json.Unmarshal([]byte(result.Stdout), &r)
	if err != nil || result.Exit != exit {
		tb.Fatalf("%s: exit %d, want %d; %v\n%s\nunfinished: %q\nchanges: %+v",
			args, result.Exit, exit, err, result.Stderr, r.Unfinished, r.Changes)
	}
	return &r
}

func (l lab) wantUntuned(tb testing.TB) {
	tb.Helper()
	if now := l.Must(tb, settings); now != l.untuned {
		tb.Fatalf("the guest shows\n%s\nand at first showed\n%s", now, l.untuned)
	}
}

func (l lab) undo(tb testing.TB) {
	tb.Helper()
	l.report(tb, 0, "undo")
	l.wantUntuned(tb)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	words := strings.Join(strings.Fields(text), " ") + " "
	for _, part := range parts {
		if !strings.Contains(words, part+" ") {
			t.Errorf("no %q in\n%s", part, text)
		}
	}
}

func checksWith(r *report.Report, result tune.Result) []string {
	var ids []string
	for _, c := range r.Changes {
		if c.Result == result {
			ids = append(ids, c.Check)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

const onlyPriority3 = "prio-pfc 0:off 1:off 2:off 3:on 4:off 5:off 6:off 7:off"

func wantTuned(t *testing.T, l lab) {
	t.Helper()
	now := l.Must(t, settings)
	wantText(t, now+"\n"+l.Must(t, "ibv_devinfo | grep active_mtu"),
		"policy0/scaling_governor:performance", "policy1/scaling_governor:performance",
		"rmem_max:134217728", "wmem_max:134217728", "node0/hugepages/hugepages-2048kB/nr_hugepages:0", "irq on 1",
		onlyPriority3, "dscp-prio AF31:3", "tos 106", "RX: off TX: off", "Adaptive RX: off", "active_mtu: 4096")
	if strings.Contains(now, "irq on 0") || strings.Contains(now, "node1/hugepages/hugepages-2048kB/nr_hugepages:0") {
		t.Errorf("interrupts or huge pages are not on node 1:\n%s", now)
	}
}

func TestGuestTuning(t *testing.T) {
	pcifix := t.TempDir() + "/pcifix"
	testtool.Output(t, exec.Command("go", "build", "-o", pcifix, "./testdata/pcifix"))
	l := boot(t, "--bin", pcifix)
	for _, step := range []struct {
		name string
		test func(*testing.T, lab)
	}{
		{"check and dry run", checkAndDryRun},
		{"fix and undo", fixAndUndo},
		{"each", eachCheck},
		{"refused PFC", refusedPFC},
		{"smb-direct", smbDirect},
		{"default route", defaultRoute},
		{"a driver that reopens", reopeningDriver},
		{"other namespaces", otherNamespaces},
		{"by hand", commandsByHand},
		{"pci", pciBits},
		{"state folder", stateFolder},
		{"two at once", twoAtOnce},
		{"harmless signals", harmlessSignals},
		{"run", runCommand},
		{"kill -9", killedFixes},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.test(t, l) }) {
			return // the guest is in no known state
		}
	}
	t.Run("persist", func(t *testing.T) { persist(t, l) })
}

func checkAndDryRun(t *testing.T, l lab) {
	r := l.report(t, 0, "--fix --dry-run")
	wantText(t, strings.Join(checksWith(r, tune.Planned), " "), "cpu.governor memory.hugepages numa.irq sysctl.buffers")
	wantText(t, strings.Join(checksWith(r, tune.Held), " "), "nic.coalescing roce.mtu roce.pfc")
	l.report(t, 0, "")
	got := l.Run(t, "setpriv --reuid 65534 --regid 65534 --clear-groups rdma-preflight --fix")
	if got.Exit != 2 || strings.Count(got.Stderr, "\n") != 1 || got.Stdout != "" {
		t.Errorf("without root: %v", got)
	}
	l.Must(t, "for f in "+strings.Join(report.Formats(), " ")+"; do rdma-preflight undo --format $f; done; test ! -e /var/lib/rdma-preflight")
	l.wantUntuned(t)
}

func fixAndUndo(t *testing.T, l lab) {
	r := l.report(t, 0, "--fix --allow network")
	if len(r.Probes) != 2 || r.Effect == "" {
		t.Fatalf("effect %q (%s), probes %+v", r.Effect, r.NotMeasured, r.Probes)
	}
	for i, phase := range []string{"before", "after"} {
		if p := r.Probes[i]; string(p.Phase) != phase || !p.Verified || p.Gbps <= 0 {
			t.Errorf("%s: %+v", phase, p)
		}
	}
	wantTuned(t, l)
	again := l.report(t, 0, "--fix --allow network --fail-on warn --only cpu.governor,memory,numa.irq,sysctl,roce,nic,port")
	if len(again.Changes) > 0 {
		t.Errorf("a second fix: %+v", again.Changes)
	}
	l.undo(t)
}

// eachCheck runs --each on two checks, since each measurement takes about eight
// seconds. Noise can make a step look slower, so a change may be applied or
// undone. The guest must agree with the report either way.
func eachCheck(t *testing.T, l lab) {
	if testing.Short() {
		t.Skip("it measures for half a minute")
	}
	r := l.report(t, 0, "--fix --each --only cpu.governor,sysctl.buffers")
	effects := map[string]report.Effect{}
	for _, s := range r.Steps {
		effects[s.Check] = s.Effect
	}
	if len(r.Steps) != 2 || effects["cpu.governor"] == "" || effects["sysctl.buffers"] == "" {
		t.Errorf("want one measured step for each check, got %+v", r.Steps)
	}
	if len(r.Changes) != 6 {
		t.Errorf("want two governors and four buffer limits, got %+v", r.Changes)
	}
	for _, c := range r.Changes {
		want := c.From
		if c.Result == tune.Applied && effects[c.Check] != report.Slower {
			want = c.To
		} else if c.Result != tune.Undone {
			t.Errorf("%s is %s (%s) after the effect %q", c.Setting, c.Result, c.Reason, effects[c.Check])
		}
		got := l.Must(t, "tr '\\t' ' ' <"+c.Target.Path)
		if got != want {
			t.Errorf("%s is %s, but the guest shows %q, not %q", c.Setting, c.Result, got, want)
		}
	}
	l.undo(t)
}

func refusedPFC(t *testing.T, l lab) {
	for _, fault := range []string{"refuse", "ignore"} {
		l.Must(t, "echo 1 >/sys/module/labhw/parameters/"+fault)
		r := l.report(t, 3, "--fix --no-probe --allow network --only roce.pfc")
		l.Must(t, "echo 0 >/sys/module/labhw/parameters/"+fault)
		if failed := checksWith(r, tune.Failed); !slices.Equal(failed, []string{"roce.pfc"}) {
			t.Errorf("%s: failed %v", fault, failed)
		}
		l.wantUntuned(t)
	}
}

// withSamba keeps the profile smb-direct from failing the guest, whose kernel has no SMB Direct.
const withSamba = "mkdir -p /etc/samba; echo '[global]' >/etc/samba/smb.conf"

func smbDirect(t *testing.T, l lab) {
	l.Must(t, withSamba)
	l.report(t, 0, "--profile smb-direct --fix --no-probe --allow network --fail-on warn")
	wantText(t, l.Must(t, settings), onlyPriority3, "port-prio 445:3",
		"prio-tc 0:0 1:0 2:0 3:1 4:0 5:0 6:0 7:0", "tc-bw 0:70 1:30", "tc-tsa 0:ets 1:ets")
	l.undo(t)
}

// defaultRoute also renames the interface before the undo.
func defaultRoute(t *testing.T, l lab) {
	const fix = "--fix --no-probe --allow network --only nic.coalescing"
	l.Must(t, "ip route add default dev eth0")
	r := l.report(t, 0, fix)
	if len(r.Changes) != 1 || !strings.Contains(r.Changes[0].Reason, "--device eth0") {
		t.Errorf("%+v", r.Changes)
	}
	r = l.report(t, 0, fix+" -d rxe0")
	if len(checksWith(r, tune.Applied)) != 1 {
		t.Errorf("%+v", r.Changes)
	}
	l.Must(t, "ip route del default; ip link set eth0 name fabric0")
	l.undo(t)
	l.Must(t, "ip link set fabric0 name eth0")
}

// pciBits meets a root port that takes ACS writes, and a NIC that ignores MaxReadReq.
func pciBits(t *testing.T, l lab) {
	const acs = "setpci -s 80:00.0 ECAP_ACS+6.w"
	was := l.Must(t, acs+"; "+acs+"=001d")
	got := l.Run(t, "pcifix --fix --no-probe --allow pci --only test")
	wantText(t, got.Stdout, "1 failed, 1 applied", "it did not take:")
	if got.Exit != 3 {
		t.Errorf("%v", got)
	}
	bits := l.Must(t, acs+"; rdma-preflight undo >&2; "+acs+"; "+acs+"="+was)
	if bits != "0011\n001d" {
		t.Errorf("ACS control after the fix, and after the undo:\n%s", bits)
	}
}

func stateFolder(t *testing.T, l lab) {
	const state = " --state-dir /mnt"
	l.Must(t, "mount -t tmpfs -o size=16k,ro tmpfs /mnt")
	l.report(t, 3, "--fix --no-probe"+state)
	l.Must(t, "mount -o remount,rw /mnt; ! cat /dev/zero >/mnt/filler")
	l.report(t, 3, "--fix --no-probe"+state)
	l.wantUntuned(t)
	l.Must(t, "rm /mnt/filler; rdma-preflight --fix --no-probe --only cpu"+state+"; ! cat /dev/zero >/mnt/filler")
	l.report(t, 0, "undo"+state)
	l.wantUntuned(t)
	l.Must(t, "umount /mnt")
}

func twoAtOnce(t *testing.T, l lab) {
	applied := l.Must(t, `
		for n in 1 2; do rdma-preflight --fix --no-probe --format json >/tmp/$n.json & done; wait
		jq '.changes | any(.result == "applied")' /tmp/[12].json | sort`)
	if applied != "false\ntrue" {
		t.Errorf("which of them applied changes:\n%s", applied)
	}
	l.undo(t)
}

func harmlessSignals(t *testing.T, l lab) {
	for _, signal := range []string{"URG", "WINCH"} {
		result := l.Must(t, `
			rdma-preflight --fix --no-probe --only memory.hugepages --format json >/tmp/fix.json &
			while [ -d /proc/$! ]; do
				for thread in /proc/$!/task/*; do kill -`+signal+` ${thread##*/} 2>/dev/null || true; done
			done
			jq -r '.changes[].result' /tmp/fix.json`)
		if result != "applied" {
			t.Errorf("under SIG%s, the change of huge pages is %q", signal, result)
		}
		l.undo(t)
	}
}

func runCommand(t *testing.T, l lab) {
	got := l.Run(t, `rdma-preflight run -o /tmp/run.json -- sh -c '
		cat /sys/devices/system/cpu/cpufreq/policy1/scaling_governor
		grep Cpus_allowed_list /proc/self/status | cut -f2
		head -n1 /proc/self/numa_maps | cut -d" " -f2
		od -An -tu4 /dev/cpu_dma_latency | tr -d " "
		exit 7'`)
	if got.Exit != 7 || got.Stdout != "performance\n1\nbind:1\n0\n" {
		t.Errorf("%v", got)
	}
	wantText(t, l.Must(t, `jq -r '.run.command[0], .run.exit_code, ([.changes[].result] | unique[])' /tmp/run.json`), "sh 7 held undone")
	l.wantUntuned(t)

	step := l.Start(`exec rdma-preflight run -- sh -c 'echo started; exec sleep 100'`)
	step.Await(t, "started")
	step.Signal(syscall.SIGTERM)
	if got := step.Wait(t); got.Exit != 128+int(syscall.SIGTERM) {
		t.Errorf("%v", got)
	}
	got = l.Run(t, "rdma-preflight run --fail-on warn -- echo started")
	if got.Exit != 1 || got.Stdout != "" {
		t.Errorf("with a finding that fails the gate: %v", got)
	}
	l.wantUntuned(t)
}

// killedFixes aims at each check's changes in turn, and a little later in each round.
// Kills at even times would nearly all fall in the waits for the link, when
// nothing is written. -short makes one round.
func killedFixes(t *testing.T, l lab) {
	const fix = "--fix --no-probe --allow network"
	checks := checksWith(l.report(t, 0, fix+" --dry-run"), tune.Planned)
	kills := 20
	if testing.Short() {
		kills = len(checks)
	}
	for i := range kills {
		check := checks[i%len(checks)]
		round := i / len(checks)
		journal := l.Must(t, fmt.Sprintf(`
			journal=/var/lib/rdma-preflight/journal.json
			rdma-preflight %s >/dev/null &
			fix=$!
			exec {never}<> <(:)
			nap() { read -rt "$1" -u $never || true; } # sleep(1) takes too long to start
			until [[ -e $journal && $(<$journal) == *'"check": "%s"'* ]]; do kill -0 $fix; nap 0.001; done
			nap 0.%03d; kill -9 $fix
			wait $fix && exit 1 || [ $? = 137 ]
			cat $journal`, fix, check, 10*round*round))
		t.Logf("killed at %s: %d changes confirmed, %d begun", check,
			strings.Count(journal, `"confirmed": true`), strings.Count(journal, `"confirmed": false`))
		l.undo(t)
	}
}
