package cli

import (
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"rdma-preflight/report"
)

func (a *app) diffCommand() *cobra.Command {
	tolerance := float64(report.DefaultTolerance)
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what changed between two JSON reports",
		Long: `Shows what changed in versions, settings, findings and measurements between two
JSON reports, of one host or of twins. Counters, free memory and times are
left out.

Exit status: 0 nothing got worse; 1 a new failure, or less bandwidth or more
latency beyond noise and --tolerance; 2 a report cannot be read.`,
		Example: `  rdma-preflight --probe -o baseline.json
  rdma-preflight --probe -o today.json
  rdma-preflight diff baseline.json today.json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("diff takes two JSON reports: OLD and NEW")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return a.diff(args[0], args[1], tolerance) },
	}
	cmd.Flags().SortFlags = false
	toleranceFlag(cmd, &tolerance)
	cmd.Flags().Var(flagFunc(a.addFailOn), "fail-on", "also count new findings with this `LIST` of\nstatuses as failures: warn, unknown")
	a.formatFlags(cmd, report.DiffFormats())
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "also list the measurements that held steady")
	return cmd
}

func (a *app) diff(oldFile, newFile string, tolerance float64) error {
	if err := a.validateComparison("diff", report.DiffFormats()); err != nil {
		return err
	}
	if a.isOutput(oldFile) || a.isOutput(newFile) {
		return badInput("-o %s would overwrite one of the reports", a.output)
	}
	older, err := report.LoadVerdict(oldFile)
	if err != nil {
		return inputError{err}
	}
	newer, err := report.LoadVerdict(newFile)
	if err != nil {
		return inputError{err}
	}
	newer.FailOn = append(newer.FailOn, a.failOn...)
	d := report.Compare(older, newer, tolerance)
	return a.deliverComparison(d.Write, d.Regressed)
}

func toleranceFlag(cmd *cobra.Command, percent *float64) {
	set := func(text string) error {
		value, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "%")), 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) || value < 0 {
			return errors.New("write a percentage that is not negative, such as 5 or 2.5%")
		}
		*percent = value
		return nil
	}
	cmd.Flags().Var(flagFunc(set), "tolerance", "let measurements differ by this `PERCENT`\n(default "+strconv.Itoa(report.DefaultTolerance)+")")
}

// validateComparison refuses a format that only the name of the -o file asked for.
func (a *app) validateComparison(command string, formats []string) error {
	if !slices.Contains(formats, a.format) {
		return badInput("%s cannot write %s as %s; its formats are %s", command, a.output, a.format, strings.Join(formats, ", "))
	}
	return nil
}

// isOutput reports whether a path is the file that -o names.
func (a *app) isOutput(path string) bool {
	if a.output == "" {
		return false
	}
	output, err1 := os.Stat(a.output)
	other, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && output.Mode().IsRegular() && os.SameFile(output, other)
}

// deliverComparison writes a diff or a fleet, and returns the exit status as an error.
func (a *app) deliverComparison(write func(io.Writer, string, report.Options) error, failsGate bool) error {
	err := a.deliver(a.stdout, func(w io.Writer, format string) error {
		return write(w, format, report.Options{Verbose: a.verbose})
	})
	if err == nil && failsGate {
		return exitStatus(report.NotReady.ExitCode())
	}
	return err
}
