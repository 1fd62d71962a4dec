//go:build !cgo

package rdma

import (
	"context"
	"net/netip"

	"rdma-preflight/host"
)

// Available says why this program cannot use verbs at all, if it cannot.
func Available() error {
	return fail(stageLoad, "Use a packaged binary, or build with CGO_ENABLED=1 and a C compiler.",
		"this binary was built without cgo, so it cannot call libibverbs")
}

// Opens says why libibverbs cannot open a device, if it cannot.
func Opens(string) error { return Available() }

func (*Session) measure(context.Context, []Port, Spec, *host.Probe) {}

func answer(context.Context, *wire, hello, []Port, Choices) (string, error) { return "", Available() }

// Dial runs the test against a listener.
func (ConnectTest) Dial(context.Context, netip.AddrPort) host.Connection {
	return host.Connection{Failure: describe(Available(), stageLoad)}
}

// Listen waits at an address, which may be unspecified, for the test's other end.
func (t ConnectTest) Listen(ctx context.Context, at netip.AddrPort) host.Connection {
	return t.Dial(ctx, at)
}
