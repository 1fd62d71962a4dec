package host

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// irqs reads a function's interrupts from /proc/irq, and never from
// /proc/interrupts, which runs to megabytes on a large host.
func (t *tree) irqs(functionFolder string, local CPUSet) Fact[[]IRQ] {
	numbers := t.numbered(functionFolder+"/msi_irqs", "")
	if legacy := t.count(functionFolder + "/irq").Or(0); len(numbers) == 0 && legacy > 0 {
		numbers = []int{legacy}
	}
	if len(numbers) == 0 {
		return Fact[[]IRQ]{}
	}
	if _, _, err := t.resolve("/proc/irq"); err != nil {
		return Unreadable[[]IRQ](cmp.Or(failed[int](t, "/proc/irq", err).Why(), "there is no /proc/irq"))
	}
	irqs := []IRQ{}
	for _, number := range numbers {
		folder := fmt.Sprint("/proc/irq/", number)
		irq := IRQ{Number: number, CPUs: t.cpus(folder+"/smp_affinity_list", folder+"/smp_affinity")}
		if irq.CPUs.IsZero() { // allocated, but never given a handler
			continue
		}
		allowed := irq.CPUs.Or(CPUSet{})
		if allowed.Len() > 1 {
			irq.Effective = value(t, folder+"/effective_affinity_list", ParseCPUs).Or(CPUSet{})
		}
		if len(irqs) == 0 || !allowed.Without(local).IsZero() {
			irq.Name = t.handler(folder)
		}
		_, mode, err := t.resolve(folder + "/smp_affinity_list")
		irq.Managed = err == nil && mode&unix.S_IWUSR == 0
		irqs = append(irqs, irq)
	}
	return Known(irqs)
}

// handler returns the one entry of an interrupt's folder that is not the kernel's own.
func (t *tree) handler(folder string) string {
	names := slices.DeleteFunc(t.names(folder), func(name string) bool {
		return strings.Contains(name, "affinity") || name == "node" || name == "spurious"
	})
	return clean(strings.Join(names, ","))
}
