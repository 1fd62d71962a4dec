package host

import (
	"context"
	"time"
)

// Options says what to read.
type Options struct {
	// Root is a folder that holds sys/. If it is empty, the running machine is read.
	Root string
	// Files and Sysctls are read into the facts besides those that are anyway.
	Files, Sysctls []string
}

// Read gathers a host's facts.
func Read(context.Context, Options) (*Facts, error) {
	return &Facts{Source: Live, Time: time.Now()}, nil
}
