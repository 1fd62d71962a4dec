package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unique"

	"rdma-preflight/host"
)

// A Group is the hosts of a fleet that have like hardware.
type Group struct {
	Hardware     string             `json:"hardware"`
	Hosts        []string           `json:"hosts"`
	Drift        []Drift            `json:"drift"`
	Measurements []GroupMeasurement `json:"measurements"`
}

// A Drift is a version or setting on which the hosts of a group disagree.
type Drift struct {
	Section Section   `json:"section"`
	Name    string    `json:"name"`
	Values  []Holders `json:"values"` // the commonest first
}

// Holders are the hosts that have one value.
type Holders struct {
	Value string   `json:"value"`
	Hosts []string `json:"hosts"`
}

// A GroupMeasurement is one figure of one probe across a group.
type GroupMeasurement struct {
	Probe    string    `json:"probe"`
	Metric   Metric    `json:"metric"`
	Ports    int       `json:"ports"` // how many were measured
	Median   float64   `json:"median"`
	Min      float64   `json:"min"`
	Max      float64   `json:"max"`
	Outliers []Outlier `json:"outliers"` // the worst first

	values []float64 // in rising order, for the drawing
}

// An Outlier is a port whose figure stands apart from its group's.
type Outlier struct {
	Host    string  `json:"host"`
	Port    string  `json:"port"`
	Value   float64 `json:"value"`
	Percent float64 `json:"percent"` // from the median
	Change  Shift   `json:"change"`
}

// A hardwareKind is what makes hosts alike. Its key holds PCI ids in place of
// product names, which depend on the software that a host has installed.
type hardwareKind struct{ key, name string }

func hardwareOf(r *Report) hardwareKind {
	var machine, ids, products []string
	if f := r.Facts; hasFacts(r) {
		machine = slices.DeleteFunc([]string{machineName(f.Machine), f.CPU.Model}, func(s string) bool { return s == "" })
		for _, d := range f.Devices {
			fn := f.PCI[d.PCI]
			if fn.PhysFn != "" {
				continue // virtual functions come and go
			}
			products = append(products, adapterName(f, d))
			ids = append(ids, adapterID(d, fn))
		}
	} else {
		for _, p := range r.Ports {
			products = append(products, cmp.Or(p.Product, "port"))
		}
		ids = slices.Clone(products)
	}
	slices.Sort(ids)
	slices.Sort(products)
	words := slices.Clone(machine)
	for _, alike := range groupedBy(products, printed) {
		words = append(words, fmt.Sprintf("%d × %s", len(alike), alike[0]))
	}
	if len(products) == 0 {
		words = append(words, "no RDMA device")
	}
	return hardwareKind{strings.Join(append(machine, ids...), "\x00"), strings.Join(words, ", ")}
}

func adapterID(d host.Device, fn host.PCIFunction) string {
	if fn.Vendor == 0 {
		return d.Driver + " " + d.Model
	}
	return fmt.Sprintf("%04x:%04x %t", fn.Vendor, fn.Device, d.Software)
}

// A trait is an item of the inventory, over all of a host's like adapters.
// Most hosts have the same traits, so they share one copy of each.
type trait = unique.Handle[traitValue]

type traitValue struct {
	traitKey
	value string
}

type traitKey struct {
	section Section
	name    string
}

func traitsOf(r *Report) []trait {
	items := comparedItems(r)
	qualify := hasUnlikeAdapters(r)
	keyOf := func(it item) traitKey {
		if qualify && it.adapter != "" {
			return traitKey{it.section, it.name + " of " + it.adapter}
		}
		return traitKey{it.section, it.name}
	}
	var traits []trait
	for _, alike := range groupedBy(items, keyOf) {
		values := make([]string, len(alike))
		for i, it := range alike {
			values[i] = it.shared
		}
		// A host that could not read a value neither agrees nor differs.
		if !slices.Contains(values, "") {
			traits = append(traits, unique.Make(traitValue{keyOf(alike[0]), mixture(values)}))
		}
	}
	return traits
}

func hasUnlikeAdapters(r *Report) bool {
	f := r.Facts
	return f != nil && slices.ContainsFunc(f.Devices, func(d host.Device) bool {
		return adapterName(f, d) != adapterName(f, f.Devices[0])
	})
}

func newGroup(members []*member, tolerance float64) Group {
	g := Group{Hardware: members[0].hardware.name, Drift: driftAmong(members), Measurements: []GroupMeasurement{}}
	var samples []fleetSample
	for _, m := range members {
		g.Hosts = append(g.Hosts, m.Name)
		for _, s := range m.samples {
			s.host = m.Name
			samples = append(samples, s)
		}
	}
	for _, alike := range groupedBy(samples, func(s fleetSample) unique.Handle[experiment] { return s.experiment }) {
		g.Measurements = append(g.Measurements, measureGroup(alike, tolerance))
	}
	return g
}

func driftAmong(members []*member) []Drift {
	var distinct []trait
	holders := map[trait][]string{}
	for _, m := range members {
		for _, t := range m.traits {
			if holders[t] == nil {
				distinct = append(distinct, t)
			}
			holders[t] = append(holders[t], m.Name)
		}
	}
	drift := []Drift{}
	for _, rivals := range groupedBy(distinct, func(t trait) traitKey { return t.Value().traitKey }) {
		if len(rivals) == 1 {
			continue
		}
		d := Drift{Section: rivals[0].Value().section, Name: rivals[0].Value().name}
		for _, t := range rivals {
			d.Values = append(d.Values, Holders{t.Value().value, holders[t]})
		}
		slices.SortStableFunc(d.Values, func(a, b Holders) int { return len(b.Hosts) - len(a.Hosts) })
		drift = append(drift, d)
	}
	slices.SortStableFunc(drift, func(a, b Drift) int { return a.Section.compare(b.Section) })
	return drift
}

// A fleetSample is one figure that one port measured.
type fleetSample struct {
	experiment unique.Handle[experiment]
	host, port string
	figure
}

// An experiment is what the probes of different hosts must share to be compared.
type experiment struct {
	title  string
	metric Metric
}

func samplesOf(r *Report) []fleetSample {
	var samples []fleetSample
	for _, m := range measurements(r) {
		title := probeWork(m.Probe) + ", loopback"
		if m.Peer != "" {
			title = probeWork(m.Probe) + ", to a peer"
		}
		if p := m.Parameters; p.MTU != 0 && m.port.MTU != 0 && p.MTU != m.port.MTU {
			title += fmt.Sprintf(", MTU %d", p.MTU)
		}
		if hasUnlikeAdapters(r) && m.port.Product != "" {
			title += ", on " + m.port.Product
		}
		for _, metric := range []Metric{Bandwidth, LatencyP50} {
			if f, ok := m.figures[metric]; ok {
				samples = append(samples, fleetSample{unique.Make(experiment{title, metric}), "", probeSubject(m.Probe), f})
			}
		}
	}
	return samples
}

// measureGroup finds the ports that stand apart: further from the median than
// the tolerance, than their own noise, and than the group's scatter explains.
func measureGroup(samples []fleetSample, tolerance float64) GroupMeasurement {
	e := samples[0].experiment.Value()
	g := GroupMeasurement{Probe: e.title, Metric: e.metric, Ports: len(samples), Outliers: []Outlier{}}
	for _, s := range samples {
		g.values = append(g.values, s.value)
	}
	slices.Sort(g.values)
	g.Min, g.Max = g.values[0], g.values[len(samples)-1]
	// Of two middle values take the better, so that of two twins the slow one stands apart.
	g.Median = g.values[(len(samples)-1)/2]
	if e.metric == Bandwidth {
		g.Median = g.values[len(samples)/2]
	}
	limit := max(tolerance, scatterPercent(g.values, g.Median))
	for _, s := range samples {
		percent := percentChange(g.Median, s.value)
		if shift := shiftOf(e.metric, percent, max(limit, noiseLimit(e.metric, s.noise, s.noise))); shift != Steady {
			g.Outliers = append(g.Outliers, Outlier{s.host, s.port, s.value, percent, shift})
		}
	}
	slices.SortStableFunc(g.Outliers, func(a, b Outlier) int {
		if e.metric == Bandwidth {
			return cmp.Compare(a.Value, b.Value)
		}
		return cmp.Compare(b.Value, a.Value)
	})
	return g
}

// scatterPercent is how far from their median healthy values may lie: 3.5
// standard deviations, estimated from the median deviation so that outliers
// do not hide each other. Half of the median is too far, whatever the scatter.
func scatterPercent(values []float64, median float64) float64 {
	deviations := make([]float64, len(values))
	for i, v := range values {
		deviations[i] = math.Abs(percentChange(median, v))
	}
	slices.Sort(deviations)
	const deviationsPerMedian = 1.4826 // of a normal distribution
	return min(3.5*deviationsPerMedian*deviations[(len(values)-1)/2], 50)
}
