"""What the reports wait for, and what they are told. Both may depend on which points of the grids win."""

from mosformer.stages.reports import ReportJob, RunsJob


def wait_for_grids(scope):
    """Have Snakemake ask again for a job's inputs and parameters, once the runs of its targets are known."""
    if workflow.is_main_process and scope in grids.stage.pending:
        checkpoints.best_points.get(id=scope)
        for grid in grids.stage.pending[scope]:
            grid.is_trusted = True


def after_grids(scope, list_files):
    """Return an input whose files depend on the points that win."""

    def files(wildcards):
        wait_for_grids(scope)
        return list_files(wildcards)

    return files


def origin_of(scope):
    """Return the input that makes a report again when its rows, its settings or its code have changed."""
    return after_grids(scope, lambda _: [TABLES / f"origins/{scope}.origin.json"])


def scores_of_grids(_wildcards):
    with exit_on_bad_input():
        if not plan.grids("tables"):
            raise InputError("tuning: no variant that is run has a `grid`; see docs/tuning.md")
    return [grid.scores for grid in plan.grids("tables")]


def runs_job(all_ablations=False, **more):
    return RunsJob(comparison=plan.comparison(all_ablations), stale=plan.stale_policy, **more).to_json()


def report_job(all_ablations=False, metrics=TABLES / "metrics.parquet", **more):
    looks = {"bootstrap": settings.bootstrap, "gains": settings.gains, "latex": settings.latex, "figure": settings.figure2}
    return ReportJob(comparison=plan.comparison(all_ablations), metrics=metrics, **looks, **more).to_json()


def shown(original):
    """Return the path at which users look for a table or a figure."""
    return original if settings.experiment else Path(original.parts[0], original.name)


def origin_of_copies(_wildcards):
    with exit_on_bad_input():
        if settings.experiment:
            raise InputError(
                f"the files at the top of results/ and reports/ are the main comparison's. Those of the experiment "
                f"{settings.experiment} are in {TABLES}/ and {REPORTS}/: ask for one of those, or for `all`"
            )
    return ["results/copies.origin.json"]
