// Command pcifix is rdma-preflight with a check that asks for PCI changes which
// the built-in checks never want of the test guest's hardware.
package main

import (
	"os"

	"rdma-preflight/checks"
	"rdma-preflight/cli"
	"rdma-preflight/host"
	"rdma-preflight/tune"
)

func main() {
	os.Exit(cli.Main(checks.Check{
		ID: "test.pci",
		Run: func(*host.Facts, *checks.Profile) []checks.Finding {
			return []checks.Finding{{Status: checks.Warn, Changes: []tune.Change{
				tune.ACSRedirectOff("0000:80:00.0", host.ACSRedirect),
				tune.MaxReadRequest("0000:81:00.0", 128, 4096),
			}}}
		},
	}))
}
