package checks

import "cmp"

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
