// Package checks judges a host. Each check is a pure function from facts and
// a profile to findings, and a finding carries its fix as data.
package checks

import (
	"slices"

	"rdma-preflight/host"
	"rdma-preflight/tune"
)

// A Check judges one aspect of a host.
type Check struct {
	ID string // family.name, such as "cpu.governor"

	// Doc says why the check matters. Its first sentence is its title.
	Doc string
	// Reads, Expects and Changes complete the help that explain prints.
	Reads, Expects, Changes string

	// Files and Sysctls name what must be read into the facts for Run, beyond
	// what package host reads anyway.
	Files, Sysctls []string

	// Run returns one finding for each cause, or one that passes or skips.
	Run func(h *host.Facts, p *Profile) []Finding
}

// Status is the outcome of a check for one subject.
type Status string

// The statuses, worst first.
const (
	Fail    Status = "fail"    // RDMA will not work, or cannot reach what is expected of it
	Warn    Status = "warn"    // may cost performance, or is a sign of trouble
	Unknown Status = "unknown" // applies, but could not be read
	Pass    Status = "pass"
	Skip    Status = "skip" // does not apply
)

// Compare orders statuses worst first.
func (s Status) Compare(t Status) int {
	order := []Status{Fail, Warn, Unknown, Pass, Skip}
	return slices.Index(order, s) - slices.Index(order, t)
}

// A Finding is what a check says about one subject.
type Finding struct {
	Check    string `json:"check"` // filled in by Judge
	Subject  string `json:"subject"`
	Status   Status `json:"status"`
	Summary  string `json:"summary"`
	Observed string `json:"observed"`
	Expected string `json:"expected"`
	Why      string `json:"why,omitempty"` // why it matters; Judge fills it in from the check's Doc
	Advice   string `json:"advice"`
	Waived   string `json:"waived,omitempty"` // the profile's reason and last day; the status is then Skip

	Changes []tune.Change `json:"fix,omitempty"`
}
