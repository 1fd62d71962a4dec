package checks

import (
	"cmp"
	"slices"
	"strings"

	"rdma-preflight/host"
	"rdma-preflight/tune"
)

// skip is the whole answer of a check that does not apply.
func skip(why string) []Finding { return []Finding{{Status: Skip, Summary: why}} }

// orSkip returns the findings, or if there are none says why.
func orSkip(findings []Finding, why string) []Finding {
	if len(findings) == 0 {
		return skip(why)
	}
	return findings
}

func skipped(subject, why string) Finding {
	return Finding{Subject: subject, Status: Skip, Summary: why}
}

func pass(subject, observed, expected string) Finding {
	return Finding{Subject: subject, Status: Pass, Summary: observed, Observed: observed, Expected: expected}
}

// unknown says that what could not be read, for the reason in a fact's Why.
func unknown(subject, what, why, expected string) Finding {
	why = cmp.Or(why, "the host does not show it")
	return Finding{
		Subject: subject, Status: Unknown, Summary: "cannot read " + what + ": " + why,
		Observed: "unknown", Expected: expected, Advice: adviceToRead(why),
	}
}

const notInReport = "the report does not hold it"

func adviceToRead(why string) string {
	switch {
	case why == notInReport:
		return "Run on the host itself, with this profile."
	case why == host.NeedsRoot:
		return "Run as root."
	case why == host.NeedsLiveHost || strings.HasPrefix(why, "the tree has no"):
		return "Run on the host itself."
	}
	return "Look at it by hand; nothing is known to be wrong."
}

// subjectSeparator joins the subjects of a finding that several share.
const subjectSeparator = ", "

// oneEach merges findings that warn or fail in the same words, so that a cause
// that several ports share is reported once.
func oneEach(findings []Finding) []Finding {
	var merged []Finding
	first := map[string]int{}
	for _, f := range findings {
		if i, seen := first[f.Summary]; seen && f.Status.wrong() {
			merged[i].Subject += subjectSeparator + f.Subject
			continue
		}
		if f.Status.wrong() {
			first[f.Summary] = len(merged)
		}
		merged = append(merged, f)
	}
	return merged
}

// each judges things one by one.
func each[T any](things []T, judge func(T) Finding) []Finding {
	findings := make([]Finding, len(things))
	for i, thing := range things {
		findings[i] = judge(thing)
	}
	return findings
}

// distinct keeps the first of the things that have one key.
func distinct[T any](things []T, key func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(things), func(thing T) bool {
		repeated := seen[key(thing)]
		seen[key(thing)] = true
		return repeated
	})
}

// holdAll marks changes as held, if there is a reason.
func holdAll(changes []tune.Change, reason string) []tune.Change {
	if reason != "" {
		for i := range changes {
			changes[i] = changes[i].Hold(reason)
		}
	}
	return changes
}
