package cli

import (
	"context"

	"github.com/spf13/cobra"
)

// checkCommand is what runs when no other command is named.
func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rdma-preflight",
		Short: "Check, tune and measure a Linux RDMA host",
		Long: `Says what stops this host from reaching its line rate, what to change, and
whether the change helped. Without flags it only reads, and sends nothing.

Exit status: 0 ready, 1 not ready, 2 bad input (nothing was changed),
3 incomplete (a change, an undo or a requested probe failed, or time ran out).`,
		Example: `  rdma-preflight --demo                       see a report on a sample host
  rdma-preflight --profile health             gate a production host
  rdma-preflight --fix --dry-run              see what --fix would change
  sudo rdma-preflight --fix --allow network   tune, and measure the effect
  sudo rdma-preflight undo                    put it all back`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.validateProbe(cmd); err != nil {
				return err
			}
			if err := a.validateFix(cmd); err != nil {
				return err
			}
			if a.fix {
				return a.fixCommand(cmd.Context())
			}
			return a.check(cmd.Context())
		},
	}
	cmd.Flags().SortFlags = false
	a.judgeFlags(cmd)
	a.probeFlags(cmd)
	a.fixFlags(cmd)
	a.sourceFlags(cmd)
	a.outputFlags(cmd)
	return cmd
}

func (a *app) check(ctx context.Context) error {
	r, err := a.examine(ctx)
	if err != nil {
		return err
	}
	a.addProbe(ctx, r)
	return a.emit(r)
}
