package verbs

// #include "library.h"
import "C"

import (
	"net/netip"
	"runtime"
	"time"
	"unsafe"

	"rdma-preflight/internal/kernel/affinity"
)

// An ID is one end of a connection, or a listener.
type ID struct{ id *C.struct_abi_rdma_cm_id }

// NewID returns an id for a reliable connection.
func (c Channel) NewID() (ID, error) {
	id := new(*C.struct_abi_rdma_cm_id)
	result, errno := C.call_rdma_create_id(c.c, id, nil, C.ABI_RDMA_PS_TCP)
	return ID{*id}, status(result, errno)
}

// Close destroys an id whose queue pair is closed.
func (i ID) Close() { C.call_rdma_destroy_id(i.id) }

// SetTrafficClass must come before the route is resolved, or before Listen.
func (i ID) SetTrafficClass(class int) error {
	value := unsafe.Pointer(new(C.uint8_t(class)))
	result, errno := C.call_rdma_set_option(i.id, C.ABI_RDMA_OPTION_ID, C.ABI_RDMA_OPTION_ID_TOS, value, 1)
	return status(result, errno)
}

// Bind ties the id to a local address, and so to the device that holds it.
func (i ID) Bind(address netip.AddrPort) error {
	result, errno := C.call_rdma_bind_addr(i.id, unsafe.Pointer(toSockaddr(address)))
	return status(result, errno)
}

// Listen makes a bound id receive requests.
func (i ID) Listen(backlog int) error {
	result, errno := C.call_rdma_listen(i.id, C.int(backlog))
	return status(result, errno)
}

// ResolveAddress starts to find the device and the neighbour that lead to an
// address. A zero from leaves the choice to the routing table.
func (i ID) ResolveAddress(from netip.Addr, to netip.AddrPort, limit time.Duration) error {
	var source *sockaddr
	if from.IsValid() {
		source = toSockaddr(netip.AddrPortFrom(from, 0))
	}
	destination := toSockaddr(to)
	timeoutMS := C.int(limit.Milliseconds())
	result, errno := C.call_rdma_resolve_addr(i.id, unsafe.Pointer(source), unsafe.Pointer(destination), timeoutMS)
	return status(result, errno)
}

// ResolveRoute starts to find a path through the fabric.
func (i ID) ResolveRoute(limit time.Duration) error {
	result, errno := C.call_rdma_resolve_route(i.id, C.int(limit.Milliseconds()))
	return status(result, errno)
}

// Device returns the device and port that the id is tied to, if it is. The
// device belongs to librdmacm and must not be closed.
func (i ID) Device() (d Device, port int, ok bool) {
	return Device{i.id.verbs}, int(i.id.port_num), i.id.verbs != nil
}

// Local returns the id's own address.
func (i ID) Local() netip.AddrPort { return (*sockaddr)(unsafe.Pointer(&i.id.source)).address() }

// Remote returns the address of the other end.
func (i ID) Remote() netip.AddrPort { return (*sockaddr)(unsafe.Pointer(&i.id.destination)).address() }

// NewQP creates the id's queue pair, which rdma_cm then takes through its states.
func (i ID) NewQP(d Domain, cq CQ, c Capacity) (QP, error) {
	a := c.attributes(cq)
	result, errno := C.call_rdma_create_qp(i.id, d.pd, a)
	return QP{qp: i.id.qp, id: i.id, Inline: int(a.cap.max_inline_data)}, status(result, errno)
}

// ConnParams are what one end asks of a connection.
type ConnParams struct {
	ReadsOut, ReadsIn int
	Private           []byte // at most 56 bytes
}

// toC pins the private data, which C reaches through the result.
func (p ConnParams) toC(pinner *runtime.Pinner) *C.struct_abi_rdma_conn_param {
	c := &C.struct_abi_rdma_conn_param{
		initiator_depth:     C.uint8_t(p.ReadsOut),
		responder_resources: C.uint8_t(p.ReadsIn),
		retry_count:         retries,
		rnr_retry_count:     retries,
	}
	if len(p.Private) > 0 {
		pinner.Pin(&p.Private[0])
		c.private_data = unsafe.Pointer(&p.Private[0])
		c.private_data_len = C.uint8_t(len(p.Private))
	}
	return c
}

// Connect sends a request.
func (i ID) Connect(p ConnParams) error {
	// At a signal, Soft-iWARP drops the TCP connection that it is opening, and that can end the peer's listener.
	release := affinity.HoldSignals()
	defer release()
	var pinner runtime.Pinner
	defer pinner.Unpin()
	result, errno := C.call_rdma_connect(i.id, p.toC(&pinner))
	return status(result, errno)
}

// Accept grants a request.
func (i ID) Accept(p ConnParams) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	result, errno := C.call_rdma_accept(i.id, p.toC(&pinner))
	return status(result, errno)
}

// Reject refuses a request and closes its id.
func (i ID) Reject() {
	C.call_rdma_reject(i.id, nil, 0)
	i.Close()
}

// Disconnect ends a connection, or agrees to its end.
func (i ID) Disconnect() error {
	result, errno := C.call_rdma_disconnect(i.id)
	return status(result, errno)
}
