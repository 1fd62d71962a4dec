package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"rdma-preflight/host"
	"rdma-preflight/report"
	"rdma-preflight/tune"
)

// A fixer is one run of a command that changes the host. It holds the lock.
type fixer struct {
	*app
	engine engine
	gauge  *gauge
	r      *report.Report
}

// engine is what a fixer needs of a [tune.Engine].
type engine interface {
	Recover(ctx context.Context) ([]tune.Change, error)
	Apply(ctx context.Context, plan []tune.Change) []tune.Change
	Mark() tune.Mark
	UndoSince(ctx context.Context, mark tune.Mark) ([]tune.Change, error)
	Persist(command []string) tune.Change
	Close()
}

func (a *app) fixCommand(ctx context.Context) error {
	if a.dryRun {
		return a.preview(ctx)
	}
	ctx, stop := signal.NotifyContext(ctx, stopSignals()...)
	defer stop()
	f, plan, err := a.startFixer(ctx, "--fix")
	if err != nil {
		return err
	}
	defer f.engine.Close()
	f.r.Command = "fix"
	p := a.newProber(true)
	defer p.close()
	f.gauge = a.newGauge(p, plan)
	if now := f.tune(ctx, plan); now != nil {
		p.judge(f.r, now.probes(host.After))
	} else if ctx.Err() == nil {
		a.addProbe(ctx, f.r) // if one was asked for, although there was nothing to fix
	}
	if ctx.Err() != nil {
		f.unfinished("interrupted; the changes that were made are still in force")
	}
	if a.persist {
		f.installUnit()
	}
	return a.emit(f.r)
}

// tune is the main job: with the host checked, it probes, fixes, re-checks and
// probes again. It returns the reading of the host as it leaves it.
func (f *fixer) tune(ctx context.Context, plan []tune.Change) reading {
	start := f.checkpoint()
	first := f.probe(ctx, host.Before)
	last := weighing{now: first}
	for _, stage := range stages(plan, f.each) {
		step := f.checkpoint()
		if f.apply(ctx, stage) {
			f.recheck(ctx)
		}
		if !hasResult(f.r.Changes[step.offset:], tune.Applied) {
			continue
		}
		last = f.weigh(ctx, step, last.now, f.probe(ctx, host.After))
		if f.each {
			f.r.Steps = append(f.r.Steps, report.Step{Check: stage[0].Check, Effect: last.effect, EffectSize: last.size})
		}
	}
	if len(f.r.Steps) > 1 && hasResult(f.r.Changes, tune.Applied) {
		last = f.weigh(ctx, start, first, last.now)
	}
	f.conclude(first, last)
	return last.now
}

func (a *app) preview(ctx context.Context) error {
	r, err := a.examine(ctx)
	if err != nil {
		return err
	}
	r.Command, r.Changes = "plan", a.plan(r)
	if a.persist {
		r.Changes = append(r.Changes, a.plannedUnit(r))
	}
	return a.emit(r)
}

// startFixer takes the lock and then checks the host, so that the plan is not
// one that another run has since carried out. Bad input is refused first.
func (a *app) startFixer(ctx context.Context, command string) (*fixer, []tune.Change, error) {
	if _, err := a.loadProfile(); err != nil {
		return nil, nil, err
	}
	if err := a.mayChange(command, nil); err != nil {
		return nil, nil, err
	}
	a.awaitPorts(ctx)
	engine, err := a.openEngine(ctx)
	if err != nil {
		return nil, nil, err
	}
	f := &fixer{app: a, engine: engine}
	plan, err := f.check(ctx, command)
	if err != nil {
		engine.Close()
		return nil, nil, err
	}
	return f, plan, nil
}

func (a *app) openEngine(ctx context.Context) (*tune.Engine, error) {
	// A terminal that has gone away must not end us between two writes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return tune.Open(ctx, a.stateDir, func(news string) { a.say("%s", news) })
}

// check judges the host and plans. What a killed run left half done is put
// back first, or the checks would take half a group for a setting.
func (f *fixer) check(ctx context.Context, command string) (plan []tune.Change, err error) {
	if f.r, err = f.examine(ctx); err != nil {
		return nil, err
	}
	if err := f.mayChange(command, f.plan(f.r)); err != nil {
		return nil, err
	}
	recovered, err := f.engine.Recover(ctx)
	if len(recovered) > 0 {
		f.say("an earlier run was cut short; putting back what it left half done")
		f.recheck(ctx)
		f.r.Changes = slices.DeleteFunc(recovered, func(c tune.Change) bool { return c.Result == tune.Undone })
	}
	if err != nil {
		f.unfinished(err.Error())
		return nil, nil
	}
	return f.plan(f.r), nil
}

// stopSignals returns the signals that ask us to end. Under nohup, a hang-up is not one.
func stopSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// stages splits a plan into what is applied between two measurements. A group
// counts as its first member's check.
func stages(plan []tune.Change, each bool) [][]tune.Change {
	var list [][]tune.Change
	for _, c := range plan {
		at := slices.IndexFunc(list, func(stage []tune.Change) bool {
			return c.Group != "" && slices.ContainsFunc(stage, func(o tune.Change) bool { return o.Group == c.Group })
		})
		if at < 0 {
			at = slices.IndexFunc(list, func(stage []tune.Change) bool { return !each || stage[0].Check == c.Check })
		}
		if at < 0 {
			at, list = len(list), append(list, nil)
		}
		list[at] = append(list[at], c)
	}
	return list
}

func hasResult(changes []tune.Change, result tune.Result) bool {
	return slices.ContainsFunc(changes, func(c tune.Change) bool { return c.Result == result })
}

// apply reports whether the host may have been touched.
func (f *fixer) apply(ctx context.Context, plan []tune.Change) bool {
	changes := f.engine.Apply(ctx, plan)
	f.r.Changes = append(f.r.Changes, changes...)
	return hasResult(changes, tune.Applied) || hasResult(changes, tune.Failed)
}

// A checkpoint is a point in the journal, and in the report's changes, to go back to.
type checkpoint struct {
	mark   tune.Mark
	offset int
}

func (f *fixer) checkpoint() checkpoint { return checkpoint{f.engine.Mark(), len(f.r.Changes)} }

// takeBack undoes what was applied since a checkpoint, and no earlier fix. In
// the report, those changes become Undone for this reason.
func (f *fixer) takeBack(ctx context.Context, since checkpoint, why string) {
	outcomes, err := f.engine.UndoSince(ctx, since.mark)
	if err != nil {
		f.unfinished(err.Error())
	}
	made := f.r.Changes[since.offset:]
	for i := range made {
		if made[i].Result == tune.Applied {
			made[i].Result, made[i].Reason = tune.Undone, why
		}
	}
	var others []tune.Change
	for _, o := range outcomes {
		at := slices.IndexFunc(made, func(c tune.Change) bool { return c.Check == o.Check && c.Setting == o.Setting })
		switch {
		case o.Result == tune.Undone:
		case at < 0:
			others = append(others, o)
		case o.Result == tune.Held:
			made[at].Result, made[at].Reason = tune.Applied, "not undone: "+o.Reason
		default:
			made[at].Result, made[at].Reason = tune.Failed, "not undone: "+o.Reason
		}
	}
	f.r.Changes = append(f.r.Changes, others...)
}

// recheck judges the host as it now stands, also after an interrupt.
func (f *fixer) recheck(ctx context.Context) {
	if err := f.reread(context.WithoutCancel(ctx), f.r); err != nil {
		f.unfinished("the findings are from before the changes: " + err.Error())
	}
}

func (f *fixer) unfinished(what string) {
	if !slices.Contains(f.r.Unfinished, what) {
		f.r.Unfinished = append(f.r.Unfinished, what)
	}
}
