package cli

import (
	"maps"
	"slices"

	"rdma-preflight/checks"
	"rdma-preflight/report"
)

// replay judges the facts of a saved report again. What the report records of
// probes, changes and notes stays as it is.
func (a *app) replay() (*report.Report, error) {
	r, err := report.Load(a.from)
	if err != nil {
		return nil, inputError{err}
	}
	if r.Facts == nil || r.Facts.Source == "" {
		return nil, badInput("%s: the report holds no facts to judge", a.from)
	}
	if err := a.validateDevices(r.Facts); err != nil {
		return nil, err
	}
	foreign := a.foreignFindings(r)
	if err := a.replayProfile(r); err != nil {
		return nil, err
	}
	if len(a.failOn) > 0 {
		r.FailOn = a.failOn
	}
	if r.Notes == nil {
		r.Notes = a.notes
	}
	maps.Copy(r.Notes, a.notes)
	a.rejudge(r)
	if r.Connection != nil && a.profile == "" && len(a.selection.Only) == 0 { // connect judged nothing else
		r.Findings = nil
	}
	r.Findings = append(r.Findings, foreign...)
	return r, nil
}

// replayProfile keeps the report's profile unless another is named. Even then
// the ports that were chosen on the host stay chosen.
func (a *app) replayProfile(r *report.Report) error {
	saved := r.Profile
	if saved != nil && a.profile == "" {
		return a.narrow(saved)
	}
	profile, err := a.loadProfile()
	if err != nil {
		return err
	}
	if saved != nil && len(profile.Selection.Devices)+len(profile.Devices) == 0 {
		profile.Selection.Devices = saved.Selection.Devices
	}
	r.Profile = profile
	return nil
}

// foreignFindings returns the findings that come from no check in the list: those
// of connect, and of checks that another build plugged in. A failure must not be dropped.
func (a *app) foreignFindings(r *report.Report) []checks.Finding {
	if r.Profile == nil || len(a.selection.Only) > 0 {
		return nil
	}
	known := r.Profile.With(a.checks)
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f checks.Finding) bool {
		return slices.ContainsFunc(known, func(c checks.Check) bool { return c.ID == f.Check })
	})
}
