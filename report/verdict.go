package report

import (
	"slices"

	"rdma-preflight/checks"
	"rdma-preflight/tune"
)

// Decide sets the verdict from the rest of the report.
func (r *Report) Decide() {
	failed := func(c tune.Change) bool { return c.Result == tune.Failed }
	switch {
	case len(r.Unfinished) > 0 || slices.ContainsFunc(r.Changes, failed):
		r.Verdict = Incomplete
	case slices.ContainsFunc(r.Findings, r.FailsGate):
		r.Verdict = NotReady
	default:
		r.Verdict = Ready
	}
}

// FailsGate reports whether this finding makes the host not ready.
func (r *Report) FailsGate(f checks.Finding) bool {
	return f.Status == checks.Fail || slices.Contains(r.FailOn, f.Status)
}

// ExitCode returns the status that the program exits with for this verdict.
func (v Verdict) ExitCode() int {
	switch v {
	case Ready:
		return 0
	case NotReady:
		return 1
	default:
		return 3
	}
}
