//go:build cgo

package rdma

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"rdma-preflight/host"
	"rdma-preflight/rdma/internal/verbs"
)

// A plan is all that an end needs to know to open.
type plan struct {
	side     side
	spec     Spec
	seed     uint64
	port     Port
	choices  Choices
	peerCPUs host.CPUSet // that the other end spins on, if it is on this host
}

// An end is one side of one measurement: a device, memory, queue pairs and their threads.
type end struct {
	plan
	layout
	made stack

	device   verbs.Device
	state    verbs.Port
	limits   verbs.Limits
	gid      [16]byte
	capacity verbs.Capacity
	mtu      int // of the path, once it is known
	cpus     []int

	domain verbs.Domain
	memory buffer
	region verbs.Region
	cqs    []verbs.CQ // one for each thread
	qps    []verbs.QP
	psn    uint32

	channel verbs.Channel // with rdma_cm
	anchor  verbs.ID      // ties us to the device; the server listens on it

	lanes    []verbs.Lane
	running  sync.WaitGroup
	expected pattern
	glances  int
}

// openEnd makes everything that does not depend on the other end. It does so
// on the first thread's CPU, so that the driver's queues land on its node.
func openEnd(p plan) (*end, error) {
	e := &end{plan: p, layout: p.spec.layout(p.side), psn: rand.Uint32N(1 << 24), expected: newPattern(p.seed, !p.side)}
	allowed := p.choices.CPUs
	if allowed.IsZero() {
		var err error
		if allowed, err = allowedCPUs(); err != nil {
			return nil, fail(stageOpen, "Name some with --cpus.", "cannot learn which CPUs to use: %w", err)
		}
	}
	e.cpus = placeThreads(p.spec.Threads, allowed, p.port.NearCPUs, p.peerCPUs)
	err := onCPU(e.cpus[0], func() error {
		return inTurn(e.openDevice, e.checkPort, e.fitDevice, e.openMemory, e.openQueues)
	})
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (e *end) close() {
	e.stop()
	e.made.unwind()
}

func (e *end) name() string { return fmt.Sprintf("%s:%d", e.port.Device, e.port.Port) }

func (e *end) usesCM() bool { return e.spec.RDMACM || e.port.Fabric == iwarp }

func (e *end) trafficClass() int { return valueOr(e.spec.TrafficClass, e.port.TrafficClass) }

func (e *end) openDevice() (err error) {
	if e.port.Fabric == "EFA" {
		return e.unsupported()
	}
	if e.usesCM() {
		return e.openThroughCM()
	}
	if e.device, err = openDevice(e.port.Device); err == nil {
		e.made.push(e.device.Close)
	}
	return err
}

func (e *end) unsupported() error {
	return fail(stageOpen, "Measure it with its maker's tools; for EFA, libfabric's fi_pingpong.",
		"not supported: %s has no reliably connected (RC) queue pairs", e.port.Device)
}

func (e *end) checkPort() (err error) {
	if e.state, err = e.device.Port(e.port.Port); err != nil {
		return fail(stageOpen, "", "cannot query %s: %w", e.name(), err)
	}
	switch {
	case !e.state.Active:
		return fail(stageOpen, "Run `rdma-preflight --only port.state`: it says why.", "%s is not active", e.name())
	case e.spec.MTU > e.state.MTU:
		return fail(stageOpen, "Ask for less, or raise the interface's MTU.", "the RDMA MTU of %s is %d, less than %d", e.name(), e.state.MTU, e.spec.MTU)
	case e.state.MaxMessage > 0 && e.spec.Size > e.state.MaxMessage:
		return fail(stageOpen, "Ask for less.", "%s takes messages of at most %d bytes", e.name(), e.state.MaxMessage)
	case e.usesCM():
		return nil
	case e.port.pkeyIndex >= max(e.state.PKeys, 1) || len(e.port.PKeys) > 0 && e.port.PKey == 0:
		return fail(stageOpen, "Leave --pkey-index out, and the probe chooses.", "%s has no partition key at index %d", e.name(), e.port.pkeyIndex)
	}
	e.gid, err = e.device.GID(e.port.Port, max(e.port.GIDIndex, 0))
	if (err != nil || e.gid == [16]byte{}) && e.needsGIDs() {
		return fail(stageOpen, "Leave --gid-index out, and the probe chooses. If the port has no GID at all, give its interface an address.",
			"%s has no GID at index %d", e.name(), max(e.port.GIDIndex, 0))
	}
	return nil
}

// needsGIDs is false on plain InfiniBand, where LIDs are enough.
func (e *end) needsGIDs() bool { return e.state.NeedsGRH || e.choices.GIDIndex != nil }

func (e *end) queuesPerLane() int { return (e.spec.QPs + e.spec.Threads - 1) / e.spec.Threads }

// fitDevice sizes the queues. It shrinks a default to what the device can do, but never what was asked for.
func (e *end) fitDevice() (err error) {
	if e.limits, err = e.device.Limits(); err != nil {
		return fail(stageOpen, "", "cannot query %s: %w", e.port.Device, err)
	}
	room := e.limits.Completions / e.queuesPerLane()
	if e.spec.receives(e.side) {
		room /= 2
		e.capacity.Receives = min(4*max(e.spec.TxDepth, defaultDepth), e.limits.Depth, room)
	}
	deepest := min(e.limits.Depth, room)
	switch {
	case e.spec.QPs > e.limits.QPs || deepest < 1:
		return fail(stageOpen, "Ask for fewer.", "%s cannot drive %d queue pairs", e.port.Device, e.spec.QPs)
	case e.spec.Op == Read && e.reads() < 1:
		return fail(stageOpen, "Use --op write or --op send.", "not supported: %s has no RDMA READ", e.port.Device)
	case !e.spec.posts(e.side):
		e.capacity.Sends = 1
	case e.spec.TxDepth > deepest:
		return fail(stageOpen, "Ask for less.", "%s allows a depth of at most %d here, not %d", e.port.Device, deepest, e.spec.TxDepth)
	default:
		e.capacity.Sends = cmp.Or(e.spec.TxDepth, min(defaultDepth, deepest))
		e.capacity.Inline = valueOr(e.spec.Inline, e.defaultInline())
	}
	return nil
}

// defaultInline follows perftest, which sends inline only to measure latency.
func (e *end) defaultInline() int {
	if e.spec.Latency && e.spec.Size <= map[Op]int{Write: 220, Send: 236}[e.spec.Op] {
		return e.spec.Size
	}
	return 0
}

// reads returns how many RDMA READs a queue pair may have outstanding, either way.
func (e *end) reads() int { return min(e.limits.ReadsIn, e.limits.ReadsOut, 16) }

func (e *end) openMemory() (err error) {
	if e.domain, err = e.device.NewDomain(); err != nil {
		return refused(stageOpen, "allocate a protection domain", err)
	}
	e.made.push(e.domain.Close)
	if e.memory, err = allocate(e.total, e.port.Node); err != nil {
		return fail(stageRegister, "Ask for less.", "cannot allocate %d bytes: %w", e.total, err)
	}
	e.made.push(e.memory.free)
	if e.source > 0 {
		sent := newPattern(e.seed, e.side)
		for queue := range e.spec.QPs {
			for slot := range e.slots {
				sent.fill(e.memory.bytes[e.sourceAt(queue)+slot*e.stride:][:e.spec.Size], queue)
			}
		}
	}
	// A last byte announces a whole message only if the writes stay in order.
	relaxed := !e.spec.StrictOrdering && !e.spec.marked()
	if e.region, err = register(stageRegister, e.domain, e.memory.bytes[:e.total], relaxed); err == nil {
		e.made.push(e.region.Close)
	}
	return err
}

func (e *end) openQueues() error {
	for range e.spec.Threads {
		cq, err := e.device.NewCQ(e.queuesPerLane() * (e.capacity.Sends + e.capacity.Receives))
		if err != nil {
			return refused(stageOpen, "create a completion queue", err)
		}
		e.cqs = append(e.cqs, cq)
		e.made.push(cq.Close)
	}
	for !e.usesCM() && len(e.qps) < e.spec.QPs {
		if err := e.addQP(e.domain.NewQP); err != nil {
			return err
		}
		if err := e.qps[len(e.qps)-1].Init(e.port.Port, e.port.pkeyIndex); err != nil {
			return fail(stageOpen, "See what the driver says in dmesg.", "cannot tie a queue pair to %s: %w", e.name(), err)
		}
	}
	return nil
}

// addQP creates the next queue pair. Only a refusal tells how much a device takes inline.
func (e *end) addQP(create func(verbs.CQ, verbs.Capacity) (verbs.QP, error)) error {
	cq := e.cqs[len(e.qps)%len(e.cqs)]
	qp, err := create(cq, e.capacity)
	if err != nil && e.capacity.Inline > 0 && e.spec.Inline == nil {
		e.capacity.Inline = 0
		qp, err = create(cq, e.capacity)
	}
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return e.unsupported()
	case err != nil && e.capacity.Inline > 0:
		return fail(stageOpen, "Ask for less with --inline.", "%s refuses a queue pair with %d bytes inline: %w", e.port.Device, e.capacity.Inline, err)
	case err != nil:
		return refused(stageOpen, "create a queue pair", err)
	}
	e.qps = append(e.qps, qp)
	e.made.push(qp.Close)
	return nil
}

func (e *end) offer() offer {
	o := offer{
		LID: e.state.LID, GID: netip.AddrFrom16(e.gid), Global: e.needsGIDs(), MTU: e.state.MTU, Reads: e.reads(),
		Key: e.region.RemoteKey(), Doormat: e.region.Address(0), Queues: make([]queueOffer, e.spec.QPs),
	}
	for i := range o.Queues {
		target := e.sinkAt(i)
		if e.spec.Op == Read {
			target = e.sourceAt(i)
		}
		o.Queues[i] = queueOffer{PSN: e.psn, Address: e.region.Address(target)}
		if !e.usesCM() {
			o.Queues[i].Number = e.qps[i].Number()
		}
	}
	if e.usesCM() {
		o.CM = e.anchor.Local()
	}
	if e.spins() {
		o.BusyCPUs = host.CPUs(e.cpus...)
	}
	return o
}

// spins reports whether this end needs threads; the target of writes and reads has none.
func (e *end) spins() bool { return e.spec.posts(e.side) || e.spec.receives(e.side) }

// parameters returns the choices that were made.
func (e *end) parameters() host.Parameters {
	return host.Parameters{
		QPs: e.spec.QPs, Threads: e.spec.Threads, TxDepth: e.capacity.Sends, Inline: e.capacity.Inline,
		Bidirectional: e.spec.Bidirectional, MTU: cmp.Or(e.mtu, e.state.MTU), GIDIndex: max(e.port.GIDIndex, 0),
		TrafficClass: e.trafficClass(), PKeyIndex: e.port.pkeyIndex, CPUs: host.CPUs(e.cpus...),
		HugePages: e.memory.huge, RelaxedOrdering: e.region.Relaxed, RDMACM: e.usesCM(),
	}
}
