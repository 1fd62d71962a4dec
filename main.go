// Command rdma-preflight checks, tunes and measures a Linux RDMA host.
package main

import (
	"os"

	"rdma-preflight/cli"
)

func main() { os.Exit(cli.Main()) }
